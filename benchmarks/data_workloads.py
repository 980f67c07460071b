"""Workloads that read data, as ordinary MXNet programs. They run on Glueball and on the real MXNet.

A step of `image_records_*` is one epoch of `IMAGES` JPEG files of ImageNet's usual size.
"""

import io
import os
import tempfile

import numpy as np
from workloads import finish, to_numpy  # noqa: F401  (for the worker)

import mxnet as mx

IMAGES = 512
DISTINCT_PICTURES = 8
FOLDER = tempfile.TemporaryDirectory()


def as_jpeg(picture):
    """The real MXNet's Python may have Pillow and no OpenCV. Both encode with libjpeg-turbo."""
    try:
        import cv2
    except ImportError:
        from PIL import Image

        file = io.BytesIO()
        Image.fromarray(picture).save(file, "JPEG", quality=95, subsampling="4:2:0")
        return file.getvalue()
    return cv2.imencode(".jpg", picture[:, :, ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def photographs():
    """Waves with noise, which take about as many bytes as photographs do."""
    rows, columns, channels = np.indices((256, 341, 3))
    noise, pictures = np.random.RandomState(0), []
    for number in range(DISTINCT_PICTURES):
        waves = 128 + 90 * np.sin(rows / (9 + number) + columns / (7 + 3 * channels))
        pictures.append(as_jpeg((waves + noise.normal(0, 5, rows.shape)).clip(0, 255).astype(np.uint8)))
    files = {"path_imgidx": os.path.join(FOLDER.name, "set.idx"), "path_imgrec": os.path.join(FOLDER.name, "set.rec")}
    writer = mx.recordio.MXIndexedRecordIO(*files.values(), "w")
    for key in range(IMAGES):
        writer.write_idx(key, mx.recordio.pack((0, key, key, 0), pictures[key % DISTINCT_PICTURES]))
    writer.close()
    return files


def epoch(result, **options):
    threads = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))
    means = {"mean_r": 123.68, "mean_g": 116.28, "mean_b": 103.53, "std_r": 58.4, "std_g": 57.1, "std_b": 57.4}
    # With ctx="cpu" MXNet decodes on all cores. Otherwise it keeps to half of them, whatever preprocess_threads says.
    settings = {"data_shape": (3, 224, 224), "batch_size": 32, "preprocess_threads": threads, "ctx": "cpu"}
    iterator = mx.io.ImageRecordIter(**photographs(), **settings, **means, **options, verbose=False)

    def step():
        iterator.reset()
        return mx.nd.array([result(batch) for batch in iterator]).sum(axis=0)

    return step


def image_records_validation():
    return epoch(lambda batch: batch.data[0][:1].asnumpy()[0, :, :8, :8])


def image_records_training():
    """The two sides draw different crops, so the labels are compared."""
    crops = {"random_resized_crop": True, "min_random_area": 0.08, "min_aspect_ratio": 0.75, "max_aspect_ratio": 1.33}
    colours = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "pca_noise": 0.1}
    return epoch(lambda batch: [batch.label[0].asnumpy().sum()], shuffle=True, rand_mirror=True, **crops, **colours)


def load_parameters():
    path = os.path.join(FOLDER.name, "gigabyte.params")
    mx.nd.save(path, {f"weight{index}": mx.nd.full((2500, 1000), index) for index in range(100)})
    return lambda: mx.nd.load(path)["weight7"][:2]
