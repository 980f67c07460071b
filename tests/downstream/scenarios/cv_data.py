"""GluonCV's transforms, batchify functions, data sets and loaders."""

from pathlib import Path

import gluoncv as gcv
import numpy as np
from gluoncv.data import batchify
from gluoncv.data.transforms import experimental, presets, video
from gluoncv.data.transforms import image as timage
from PIL import Image

import mxnet as mx
from downstream.harness import scenario
from downstream.pictures import BOXES, noise, photo


def colours(image):
    """Versions of OpenCV round single pixels differently when they resize, but agree on the mean of a region."""
    pixels = image.asnumpy().astype("float64")
    pixels = pixels if pixels.shape[-1] == 3 else np.moveaxis(pixels, -3, -1) + 3  # away from 0
    return {
        "shape": image.shape,
        "type": np.dtype(image.dtype).name,
        "rows": [part.mean() for part in np.array_split(pixels, 3, axis=-3)],
    }


def saved_photo(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(photo().asnumpy()).save(path, "PNG")
    return str(path)


@scenario()
def image_transforms():
    image = photo()
    return {
        "resized": [colours(timage.imresize(image, 70, 50, interp)) for interp in range(5)],
        "long": colours(timage.resize_long(image, 100)),
        "within": colours(timage.resize_short_within(image, 64, 80, mult_base=8)),
        "contained": colours(timage.resize_contain(image, (90, 90), fill=(1, 2, 3))[0]),
        "expanded": timage.random_expand(image, fill=[10, 20, 30]),
        "flipped": timage.random_flip(image, px=1, py=1),
        "crops": timage.ten_crop(image, (32, 24)),
        "lighting": timage.random_pca_lighting(image.astype("float32"), 0.1),
        "distorted": [experimental.image.random_color_distort(image) for _ in range(4)],
        "erased": gcv.data.transforms.block.RandomErasing(probability=1.0)(noise(3, 20, 20)),
        "padded": gcv.data.transforms.block.RandomCrop((120, 160), pad=4)(image),
        "clip": video.VideoGroupValTransform(32, [0.5] * 3, [0.2] * 3)([image.asnumpy()] * 2),
    }


@scenario()
def preset_transforms():
    transforms = {
        "ssd train": presets.ssd.SSDDefaultTrainTransform(64, 64),
        "ssd": presets.ssd.SSDDefaultValTransform(64, 64),
        "yolo train": presets.yolo.YOLO3DefaultTrainTransform(64, 64),
        "yolo": presets.yolo.YOLO3DefaultValTransform(64, 64),
        "rcnn": presets.rcnn.FasterRCNNDefaultValTransform(64, 100),
        "center net": presets.center_net.CenterNetDefaultValTransform(64, 64),
    }
    results = {}
    for name, transform in transforms.items():
        image, *labels = transform(photo(), BOXES.copy())
        results[name] = colours(mx.nd.array(image)), labels
    for family in (presets.ssd, presets.yolo, presets.rcnn):
        results[family.__name__] = colours(family.load_test(saved_photo("photo.png"), short=64)[0])
    results["imagenet"] = colours(presets.imagenet.transform_eval(photo(), 64, 56))
    results["segmentation"] = presets.segmentation.test_transform(photo(), mx.cpu())
    return results


@scenario()
def batchify_functions():
    ragged = [np.random.rand(length, 5).astype("float32") for length in (2, 4, 1, 3)]
    return {
        "stacked": batchify.Stack()([np.arange(3), np.arange(3) + 5]),
        "padded": batchify.Pad(pad_val=-1, ret_length=True)(ragged),
        "sharded": batchify.Pad(axis=(0, 1), num_shards=2)([mx.nd.array(each) for each in ragged]),
        "lists": batchify.Pad()([[1, 2, 3], [4]]),
        "appended": batchify.Append()(ragged),
        "tuple": batchify.Tuple(batchify.Stack(), batchify.Pad(axis=1))([(i, x.T) for i, x in enumerate(ragged)]),
    }


def voc_folder(count):
    """A small data set in Pascal VOC's layout."""
    root = Path("VOC2012")
    for index in range(count):
        saved_photo(root / f"JPEGImages/{index}.jpg")
        corners = "<xmin>{}</xmin><ymin>9</ymin><xmax>90</xmax><ymax>80</ymax>"
        thing = f"<object><name>cat</name><difficult>0</difficult><bndbox>{corners}</bndbox></object>"
        things = "".join(thing.format(left + 5) for left in range(index + 1))
        size = "<size><width>160</width><height>120</height></size>"
        for name, text in {
            f"Annotations/{index}.xml": f"<annotation>{size}{things}</annotation>",
            "ImageSets/Main/val.txt": "\n".join(map(str, range(count))),
            "ImageSets/Segmentation/val.txt": "\n".join(map(str, range(count))),
        }.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        (root / "SegmentationClass").mkdir(exist_ok=True)
        Image.fromarray(np.random.choice([0, 3, 255], (120, 160)).astype("uint8")).save(
            root / f"SegmentationClass/{index}.png"
        )
    return str(root.parent.resolve())


@scenario(workers=[0, 2])
def loaders(workers):
    root = voc_folder(4)
    boxes = gcv.data.VOCDetection(root, splits=[(2012, "val")])
    pad = batchify.Tuple(batchify.Stack(), batchify.Pad(pad_val=-1))
    sizes = [presets.yolo.YOLO3DefaultValTransform(64, 64)] * 2
    to_tensor = mx.gluon.data.vision.transforms.ToTensor()
    masks = gcv.data.VOCSegmentation(root, split="val", mode="val", transform=to_tensor, crop_size=32)
    common = {"batch_size": 2, "num_workers": workers}
    random_sizes = gcv.data.RandomTransformDataLoader(sizes, boxes, interval=1, batchify_fn=pad, **common)
    mixed = gcv.data.MixupDetection(boxes, np.random.beta, 1.5, 1.5)
    return {
        "mixed": mixed[1],  # first: our workers' seeds are drawn from NumPy's stream
        "padded": list(mx.gluon.data.DataLoader(boxes, batchify_fn=pad, **common)),
        "random sizes": [(colours(images), labels) for images, labels in random_sizes],
        "masks": list(mx.gluon.data.DataLoader(masks, **common)),
    }


@scenario()
def record_files():
    label = [4, 5, 160, 120, 2, 0.1, 0.2, 0.6, 0.7]  # header length, label width, size, then class and corners
    writer = mx.recordio.MXIndexedRecordIO("boxes.idx", "boxes.rec", "w")
    image = Path(saved_photo("photo.png")).read_bytes()
    writer.write_idx(0, mx.recordio.pack(mx.recordio.IRHeader(0, label, 0, 0), image))
    writer.close()
    Path("boxes.lst").write_text("\t".join(map(str, [0, *label, "photo.png"])))
    return {"record": gcv.data.RecordFileDetection("boxes.rec")[0], "list": gcv.data.LstDetection("boxes.lst", ".")[0]}
