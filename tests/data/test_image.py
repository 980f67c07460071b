import json
import shutil

import cv2
import numpy as np
import pytest

import mxnet as mx
from support.data_cases import FIXTURES, epochs, path

ENCODED = (FIXTURES / "photo.jpg").read_bytes()
PIXELS = cv2.imread(path("photo.jpg"))[:, :, ::-1]


def test_every_kind_of_buffer_is_decoded():
    vector = np.frombuffer(ENCODED, np.uint8)
    for buffer in (ENCODED, bytearray(ENCODED), vector, mx.nd.array(vector, dtype="uint8")):
        np.testing.assert_array_equal(mx.image.imdecode(buffer).asnumpy(), PIXELS, strict=True)
    mx.npx.set_np()
    assert type(mx.image.resize_short(mx.image.imdecode(ENCODED), 4)) is mx.np.ndarray
    batch = mx.image.ImageIter(1, (3, 4, 4), path_imgrec=path("images.rec"), mean=True).next()
    assert type(batch.data[0]) is mx.np.ndarray


def test_the_decoders_under_their_numpy_names():
    internal = mx.nd.numpy._internal
    decoded, read = internal.cvimdecode(ENCODED), internal.cvimread(path("photo.jpg"), flag=0)
    assert (type(decoded), type(read), read.shape) == (mx.np.ndarray, mx.np.ndarray, (12, 18, 1))
    np.testing.assert_array_equal(decoded.asnumpy(), PIXELS)


def test_the_older_decoder():
    out = mx.nd.zeros((2, 3, 3, 4))
    mx.nd.imdecode(ENCODED, (1, 2, 5, 5), out, index=1, mean=mx.nd.ones((3, 3, 4)))
    np.testing.assert_array_equal(out.asnumpy()[1] + 1, PIXELS[2:5, 1:5, ::-1].transpose(2, 0, 1))
    assert mx.nd.imdecode(ENCODED, channels=1).shape == (1, 1, 12, 18)
    assert mx.nd._internal._cvimread(path("photo.jpg")).shape == (12, 18, 3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda image: mx.image.imdecode(b""), "it is empty"),
        (lambda image: mx.image.imdecode(ENCODED[:200]), "damaged"),
        (lambda image: mx.image.imread(FIXTURES / "table.csv"), "table.csv: the image cannot be decoded"),
        (lambda image: mx.image.imread(FIXTURES / "absent.png"), "absent.png: cannot be read"),
        (lambda image: mx.image.imresize(image, 0, 3), "width 0"),
        (lambda image: mx.image.imresize(image[0], 3, 3), "height, width, channels"),
        (lambda image: mx.image.resize_short(image, 3, 5), "interpolation must be"),
        (lambda image: mx.image.fixed_crop(image, 18, 0, 2, 2), "leaves an image"),
        (lambda image: mx.image.copyMakeBorder(image, 1, 1, 1, 1, values=(1, 2)), "do not fit 3 channels"),
        (lambda image: mx.image.color_normalize(image, 0.5), "needs a float image"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        call(mx.image.imdecode(ENCODED))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16", "float32", "float64"])
def test_resizing_keeps_the_dtype_and_fills_out(dtype):
    image, out = mx.nd.array([[[0], [8]]], dtype=dtype), mx.nd.zeros((1, 4, 1), dtype=dtype)
    assert mx.image.imresize(image, 4, 1).dtype == image.dtype
    assert mx.image.imresize(image, 4, 1, out=out) is out
    assert out.asnumpy().ravel().tolist() == [0, 2, 6, 8]


def test_resizing_inside_a_hybridized_block():
    class Widen(mx.gluon.HybridBlock):
        def forward(self, x):
            return mx.image.copyMakeBorder(mx.image.imresize(x, 4, 1), 0, 0, 1, 0)

    block = Widen()
    block.hybridize()
    for top in (8, 16):
        assert block(mx.nd.array([[[0], [top]]])).asnumpy().ravel().tolist() == [0, 0, top / 4, top * 0.75, top]


def test_normalizing_is_in_place_and_jitter_is_not():
    image = mx.nd.ones((1, 1, 3)) * 5
    assert (mx.image.BrightnessJitterAug(0.5)(image) != image).asnumpy().all()
    assert mx.image.color_normalize(image, np.array([1, 2, 3]), 2) is image
    assert image.asnumpy().tolist() == [[[2, 1.5, 1]]]


def test_steps_describe_themselves():
    steps = mx.image.CreateAugmenter((3, 4, 5), mean=np.array([1, 2, 3]))
    assert [json.loads(text) for text in mx.image.SequentialAug(steps).dumps()[1]] == [
        ["centercropaug", {"size": [5, 4], "interp": 2}],
        ["castaug", {"type": "float32"}],
        ["colornormalizeaug", {"mean": [1, 2, 3], "std": None}],
    ]
    crops = mx.image.CreateMultiRandCropAugmenter([0.1, 0.5], area_range=(0.3, 1)).aug_list
    assert [(crop.min_object_covered, crop.area_range) for crop in crops] == [(0.1, (0.3, 1)), (0.5, (0.3, 1))]


def test_listed_images(tmp_path):
    shutil.copy(path("photo.jpg"), tmp_path / "мой кот.jpg")
    listing = tmp_path / "a.lst"
    listing.write_bytes("\ufeff7\t1.5\t2\tмой кот.jpg \r\n\r\n3\t4\t5\tмой кот.jpg\r\n".encode())
    in_memory = [[1.5, 2, "мой кот.jpg"], [np.array([4, 5]), "мой кот.jpg"]]
    for source in ({"path_imglist": listing}, {"imglist": in_memory}):
        data, labels, pads = epochs(mx.image.ImageIter(5, (3, 12, 18), 2, path_root=tmp_path, **source))
        np.testing.assert_array_equal(data[0, 4], PIXELS.transpose(2, 0, 1))
        assert (labels[0, :, 0].tolist(), pads.tolist()) == ([1.5, 4, 1.5, 4, 1.5], [3])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1\t0,5\tx.jpg", "the label '0,5' is not a number; write decimals with a point"),
        ("1;0;x.jpg", "an index, then labels and a path, separated by tabs"),
        ("a\t0\tx.jpg", "the index 'a' is not a whole number"),
        ("0\t0\tx.jpg", "the index 0 was already used on line 1"),
    ],
)
def test_bad_lists(tmp_path, line, cause):
    (tmp_path / "a.lst").write_text(f"0\t0\tx.jpg\n{line}\n")
    with pytest.raises(mx.MXNetError, match=f"a.lst: line 2: {cause}"):
        mx.image.ImageIter(1, (3, 2, 2), path_imglist=tmp_path / "a.lst")


def test_a_list_relabels_records_that_are_read_in_order():
    iterator = mx.image.ImageIter(5, (3, 2, 2), 2, path("images.rec"), path("labels.lst"))
    assert epochs(iterator, 2)[1][:, :, 1].tolist() == [[0, -1, -2, -3, -4]] * 2


def test_detection_labels_are_widened_and_drawn(caplog):
    listed = [[2, 6, 1, 0.25, 0.25, 0.75, 0.75, 0, path("photo.jpg")], [2, 6, path("photo.jpg")]]
    single = mx.image.ImageDetIter(1, (3, 12, 18), imglist=listed)
    assert mx.image.ImageDetIter(1, (3, 4, 4), path("objects.rec")).sync_label_shape(single) is single
    assert epochs(single)[1].tolist() == [[[[1, 0.25, 0.25, 0.75, 0.75, 0], [-1] * 6]]]
    assert "photo.jpg is left out: it has no object" in caplog.text
    [picture] = single.draw_next(color=(255, 0, 0), thickness=1, id2labels={1: "cat"})
    assert (picture[3, 8].tolist(), picture[0, 0].tolist()) == ([0, 0, 255], PIXELS[0, 0, ::-1].tolist())
    with pytest.raises(ValueError, match=r"\(2 or more, 6\)"):
        single.reshape(label_shape=(1, 6))


def test_gluon_data_sets(tmp_path):
    records = mx.gluon.data.vision.ImageRecordDataset(FIXTURES / "images.rec", 0, lambda x, y: (x.shape, y))
    assert (len(records), records[1], records[-1]) == (5, ((24, 16, 1), 11), ((20, 31, 1), 14))
    for name in ("dog/b.JPG", "cat/a.jpeg", "cat/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(ENCODED)
    with pytest.warns(UserWarning, match="notes.txt"):
        folders = mx.gluon.data.vision.ImageFolderDataset(tmp_path)
    assert (folders.synsets, [label for _, label in folders]) == (["cat", "dog"], [0, 1])
    np.testing.assert_array_equal(folders[1][0].asnumpy(), PIXELS)
