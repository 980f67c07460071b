"""Small programs that read data. They run on the real MXNet too, whose results are in tests/data/fixtures."""

import random
from pathlib import Path

import numpy as np

import mxnet as mx

FIXTURES = Path(__file__).parents[1] / "data" / "fixtures"
MAGIC = bytes.fromhex("0a23d7ce")
PAYLOADS = [b"", b"a", b"four", MAGIC, MAGIC * 2 + b"x", b"odd" + MAGIC, b"head" + MAGIC + b"body" + MAGIC + b"tail!"]
CASES = {}


def path(name):
    return str(FIXTURES / name)


def epochs(iterator, count=1):
    """All data, labels and pads, each as one array."""
    batches = []
    for _ in range(count):
        batches += [(batch.data[0].asnumpy(), batch.label[0].asnumpy(), batch.pad) for batch in iterator]
        iterator.reset()
    return [np.stack(column) for column in zip(*batches)]


def records(name, count=1, kind="ImageRecordIter", file="images.rec", **options):
    settings = {"data_shape": (3, 8, 10), "batch_size": 5, "verbose": False, "preprocess_threads": 1} | options
    CASES[name] = lambda: epochs(getattr(mx.io, kind)(path_imgrec=path(file), **settings), count)


records("center")
records("oriented", file="oriented.rec", batch_size=1)
records("rounded epochs", 3, batch_size=4, data_shape=(3, 2, 2))
records("enlarged", data_shape=(3, 19, 27))
records("gray", data_shape=(1, 8, 10), mean_r=3)
records("normalized", mean_r=120, mean_g=110, mean_b=100, std_r=50, std_g=60, std_b=70, scale=2, mirror=True)
records("mean image", mean_img=path("mean.params"), mirror=True, scale=0.5)
records("uint8", kind="ImageRecordUInt8Iter")
records("int8", kind="ImageRecordInt8Iter", mean_r=30.5, mean_g=200.2)
records("listed labels", path_imglist=path("labels.lst"), label_width=2, data_shape=(3, 2, 2))
records("padded", pad=4, fill_value=9, resize=6, data_shape=(3, 12, 12))
records("fixed crop size", min_crop_size=12, max_crop_size=12)
records("warp: turned", rotate=30)
records("warp: stretched", min_random_scale=1.5, max_random_scale=1.5, min_aspect_ratio=1.2, max_aspect_ratio=1.2)
records("warp: limited", rotate_list="90", max_img_size=12)
for method in (0, 1, 2, 3, 4, 9):
    records(f"resized by method {method}", resize=11, inter_method=method)
for part in range(2):
    parts = {"num_parts": 2, "part_index": part, "batch_size": 1, "data_shape": (3, 2, 2)}
    records(f"part {part}", **parts)
    records(f"indexed part {part}", path_imgidx=path("images.idx"), **parts)
DETECTION = {"kind": "ImageDetRecordIter", "file": "objects.rec"}
records("objects", **DETECTION, mean_r=10, mean_g=20, mean_b=30, std_g=2, scale=0.5)
records("mirrored objects", **DETECTION, rand_mirror_prob=1, label_pad_width=25, label_pad_value=-2, resize=12)


def seeded(function):
    def run():
        random.seed(1)
        np.random.seed(1)
        return function()

    return run


def images(name, count=1, kind="ImageIter", file="images", batch_size=5, shape=(3, 8, 10), **options):
    files = {"path_imgrec": path(f"{file}.rec"), "path_imgidx": path(f"{file}.idx")}
    CASES[name] = seeded(lambda: epochs(getattr(mx.image, kind)(batch_size, shape, **files, **options), count))


images("image: cropped", resize=12, rand_crop=True, rand_mirror=True, shuffle=True, mean=True, std=True)
images("image: sized crops", rand_crop=True, rand_resize=True, inter_method=1)
images("image: colours", brightness=0.3, contrast=0.3, saturation=0.3, hue=0.2, pca_noise=0.1, rand_gray=0.3)
images("image: objects", kind="ImageDetIter", file="objects", rand_mirror=True, inter_method=1)
for handling in ("pad", "discard", "roll_over"):
    images(f"image: {handling}", 3, batch_size=3, shape=(3, 2, 2), last_batch_handle=handling)
    for shuffle in (False, True):
        CASES[f"arrays: {handling}, shuffle={shuffle}"] = seeded(
            lambda handling=handling, shuffle=shuffle: epochs(
                mx.io.NDArrayIter(np.arange(14).reshape(7, 2), np.arange(7), 3, shuffle, handling), 4
            )
        )

CASES["csv"] = lambda: epochs(
    mx.io.CSVIter(data_csv=path("table.csv"), data_shape=(2, 2), label_csv=path("labels.csv"), batch_size=3), 3
)
CASES["libsvm"] = lambda: epochs(mx.io.LibSVMIter(data_libsvm=path("rows.libsvm"), data_shape=(4,), batch_size=3), 3)
CASES["mnist"] = lambda: epochs(
    mx.io.MNISTIter(image=path("digits.ubyte"), label=path("classes.ubyte"), batch_size=2, shuffle=False, silent=True)
)


def photo(**options):
    return mx.image.imread(path("photo.jpg"), **options)


def arrays(name, function):
    CASES[name] = lambda: [array.asnumpy() for array in function()]


arrays("decoded", lambda: [photo(), photo(flag=0), photo(to_rgb=False)])
arrays(
    "decoded with orientation",
    lambda: [
        mx.image.imdecode(mx.recordio.unpack(record)[1])
        for record in iter(mx.recordio.MXRecordIO(path("oriented.rec"), "r").read, None)
    ],
)
arrays("borders", lambda: [mx.image.copyMakeBorder(photo()[:3, :4], 1, 5, 3, 0, kind, 7) for kind in range(5)])
arrays(
    "rotated",
    lambda: [
        mx.image.imrotate(photo(flag=0).transpose((2, 0, 1)).astype("float32"), -25, *zoom)
        for zoom in [(False, False), (True, False), (False, True)]
    ],
)
