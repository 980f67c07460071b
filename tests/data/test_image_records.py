import multiprocessing

import numpy as np
import pytest

import mxnet as mx
from support.children import posix_only
from support.data_cases import FIXTURES, MAGIC, epochs, path


def iterate(file=None, kind=mx.io.ImageRecordIter, **options):
    return kind(**{"path_imgrec": file or path("images.rec"), "data_shape": (3, 8, 10), "batch_size": 5} | options)


def write_images(file, pairs, tail=b""):
    with mx.recordio.MXIndexedRecordIO(file.with_suffix(".idx"), file, "w") as writer:
        for key, (label, image) in enumerate(pairs):
            writer.write_idx(key, mx.recordio.pack_img((0, label, key, 0), image, img_fmt=".png") + tail)
    return file


def numbered(file, count, tail=b""):
    return write_images(file, [(key, np.full((4, 4, 3), key, np.uint8)) for key in range(count)], tail)


def order_of(iterator):
    labels = [label for batch in iterator for label in batch.label[0].asnumpy()[: iterator.batch_size - batch.pad]]
    iterator.reset()
    return labels


@pytest.mark.parametrize(
    "options",
    [
        {"rand_crop": True},
        {"rand_mirror": True},
        {"random_resized_crop": True, "min_random_area": 0.2, "min_aspect_ratio": 0.7, "max_aspect_ratio": 1.3},
        {"min_crop_size": 6, "max_crop_size": 14},
        {"max_rotate_angle": 30},
        {"rotate_list": "0,90,180"},
        {"max_shear_ratio": 0.3},
        {"max_aspect_ratio": 0.3},
        {"max_random_scale": 1.5},
        {"resize": 11, "inter_method": 10},
        *({name: 0.5} for name in ("brightness", "contrast", "saturation", "pca_noise", "max_random_contrast")),
        *({name: 40} for name in ("random_h", "random_s", "random_l", "max_random_illumination")),
    ],
    ids=lambda options: next(iter(options)),
)
def test_each_augmentation_varies_with_the_seed_and_the_epoch_but_not_the_threads(options):
    data, labels, _ = epochs(iterate(preprocess_threads=1, **options), 2)
    np.testing.assert_array_equal(epochs(iterate(preprocess_threads=3, prefetch_buffer=1, **options), 2)[0], data)
    assert labels.tolist() == [[10, 11, 12, 13, 14]] * 2
    assert (data[0] != data[1]).any()
    assert (epochs(iterate(seed=5, **options))[0] != data[0]).any()


def test_seed_aug_repeats_in_every_epoch():
    first, other = (epochs(iterate(rand_crop=True, seed_aug=seed), 2)[0] for seed in (1, 2))
    assert (first[0] == first[1]).all()
    assert (first != other).any()


def test_colour_changes_keep_what_they_should():
    def grays(**options):
        return np.einsum("ncyx,c->nyx", epochs(iterate(**options))[0][0], [0.299, 0.587, 0.114])

    np.testing.assert_allclose(grays(saturation=0.1), grays(), atol=1)
    np.testing.assert_allclose(grays(contrast=0.1).mean((1, 2)), grays().mean((1, 2)), atol=0.5)
    factors = grays(brightness=0.1) / grays()
    assert np.ptp(factors, axis=(1, 2)).max() < 0.02 < np.abs(factors - 1).max() < 0.11


@pytest.mark.parametrize("mode", ["scanned", "indexed", "chunks"])
def test_shuffled_parts_hold_every_record_once(tmp_path, mode):
    # Magic words inside the records must not pass for their starts.
    tail = (MAGIC + b"x") * 4 + bytes(1 << 17 if mode == "chunks" else 0)
    file = numbered(tmp_path / "a.rec", 31, tail)
    options = {"indexed": {"path_imgidx": tmp_path / "a.idx"}, "chunks": {"shuffle_chunk_size": 1}}.get(mode, {})
    parts = [iterate(file, shuffle=True, round_batch=False, num_parts=3, part_index=i, **options) for i in range(3)]
    first, second = ([label for part in parts for label in order_of(part)] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(31))
    assert first != second


def test_several_files_are_one_data_set(tmp_path):
    files = f"{numbered(tmp_path / 'a.rec', 2)};{numbered(tmp_path / 'b.rec', 5)}"
    parts = [order_of(iterate(files, num_parts=2, part_index=part)) for part in range(2)]
    assert parts[0] + parts[1] == [0, 1, 0, 1, 2, 3, 4]


def test_a_batch_is_not_overwritten_by_later_ones(tmp_path):
    batches = list(iterate(numbered(tmp_path / "a.rec", 21), batch_size=2, data_shape=(3, 64, 64), round_batch=False))
    assert [value for batch in batches for value in batch.data[0].asnumpy().mean((1, 2, 3))] == [*range(21), 0]
    assert batches[3].index.tolist() == [6, 7]


def test_the_mean_image_is_made_once(tmp_path):
    plain, mean = epochs(iterate())[0][0], tmp_path / "mean.bin"
    np.testing.assert_allclose(epochs(iterate(mean_img=mean, scale=2))[0][0], 2 * (plain - plain.mean(0)), atol=1e-4)
    np.testing.assert_allclose(mx.nd.load(mean)["mean_img"].asnumpy(), plain.mean(0), atol=1e-4)
    with pytest.raises(mx.MXNetError, match=r"one array of shape \(3, 4, 4\)"):
        iterate(mean_img=mean, data_shape=(3, 4, 4))


def test_four_channels_and_other_dtypes(tmp_path):
    file = write_images(tmp_path / "a.rec", [(0, np.full((2, 2, 4), [1, 2, 3, 4], np.uint8))])
    data = epochs(iterate(file, data_shape=(4, 2, 2), mean_a=1, dtype="float16"))[0]
    assert (data.dtype, data[0, 0, :, 0, 0].tolist()) == (np.float16, [3, 2, 1, 3])
    with pytest.warns(UserWarning, match="std_r has no effect on int8"):
        iterate(dtype="int8", std_r=2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data_shape": (5, 2, 2)}, "1, 3 or 4 channels"),
        ({"data_shape": (4, 2, 2)}, "images.rec: at byte 0: record 0: 4 channels of uint8 are needed"),
        ({"label_width": 2}, r"record 0: it has 1 label\(s\), but label_width is 2"),
        ({"inter_method": 7}, "interpolation must be"),
        ({"random_resized_crop": True, "rand_crop": True}, "excludes rand_crop"),
        ({"min_crop_size": 4, "max_crop_size": 17}, "smaller than max_crop_size"),
        ({"num_parts": 2, "part_index": 2}, "no part 2 of 2"),
        ({"dtype": "int32"}, "cannot be given as int32"),
        ({"path_imgrec": path("photo.jpg")}, "photo.jpg: at byte 0: no record starts here"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        epochs(iterate(**{"preprocess_threads": 1} | options))


def test_the_batches_before_a_cut_are_delivered(tmp_path):
    (tmp_path / "cut.rec").write_bytes((FIXTURES / "images.rec").read_bytes()[:-20])
    iterator = iterate(tmp_path / "cut.rec", batch_size=2)
    assert [iterator.next().index.tolist() for _ in range(2)] == [[0, 1], [2, 3]]
    with pytest.raises(mx.MXNetError, match=r"cut.rec: at byte \d+: the file is cut short"):
        iterator.next()


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_iterator_goes_on_in_a_forked_child():
    iterator = iterate(batch_size=1, prefetch_buffer=2)

    def child():
        assert order_of(iterator) == [10, 11, 12, 13, 14]

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.fixture
def white_boxes(tmp_path):
    """Black images, each with a white object."""
    image = np.zeros((40, 60, 3), np.uint8)
    image[10:30, 12:36] = 255
    return write_images(tmp_path / "boxes.rec", [([2, 5, 7, 0.2, 0.25, 0.6, 0.75], image)] * 20)


def assert_frames_the_white(image, row):
    rows, columns = np.nonzero(image[0] > 200)
    found = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    np.testing.assert_allclose(row[1:5] * (image.shape[:0:-1] * 2), found, atol=1.01)


@pytest.mark.parametrize("emit", ["center", "overlap"])
def test_objects_move_with_the_pixels(white_boxes, emit):
    crops = {"rand_crop_prob": 0.8, "num_crop_sampler": 2, "min_crop_scales": 0.4, "min_crop_overlaps": (0.1, 0.3)}
    others = {"rand_pad_prob": 0.5, "max_pad_scale": 2, "rand_mirror_prob": 0.5, "crop_emit_mode": emit}
    batch = iterate(white_boxes, mx.io.ImageDetRecordIter, data_shape=(3, 32, 32), batch_size=20, **crops, **others)
    [images], [labels], _ = epochs(batch)
    assert len(np.unique(labels, axis=0)) > 12
    for image, label in zip(images, labels):
        assert label[:7].tolist() == [3, 32, 32, 7, 2, 5, 7]
        assert_frames_the_white(image, label[6:])


def test_objects_move_with_the_pixels_in_python_too(white_boxes):
    options = {"rand_crop": 0.7, "rand_pad": 0.5, "rand_mirror": True, "inter_method": 1}
    [images], [labels], _ = epochs(mx.image.ImageDetIter(20, (3, 32, 32), white_boxes, **options))
    assert len(np.unique(labels, axis=0)) > 10
    for image, [row] in zip(images, labels):
        assert_frames_the_white(image, row)


@pytest.mark.parametrize(("mode", "size"), [("fit", [60, 90]), ("shrink", [40, 60])])
def test_proportions_can_be_kept(white_boxes, mode, size):
    batch = iterate(white_boxes, mx.io.ImageDetRecordIter, data_shape=(3, 90, 90), resize_mode=mode, mean_r=1).next()
    image, label = batch.data[0].asnumpy()[0], batch.label[0].asnumpy()[0]
    assert label[1:3].tolist() == size
    assert not image[:, size[0] :].any()
    assert_frames_the_white(image[:, : size[0], : size[1]], label[6:])


@pytest.mark.parametrize("name", ["hue", "saturation", "illumination", "contrast"])
def test_detection_colours(name):
    def run(probability):
        options = {f"max_random_{name}": 0.5 if name == "contrast" else 30, f"random_{name}_prob": probability}
        return epochs(iterate(path("objects.rec"), mx.io.ImageDetRecordIter, **options))

    assert (run(0)[0] != run(1)[0]).any()
    assert (run(0)[1] == run(1)[1]).all()


@pytest.mark.parametrize(
    ("options", "advice"), [({"rotate": -90}, "give 270"), ({"min_random_area": 0.1}, "without random_resized_crop")]
)
def test_an_augmentation_that_cannot_act_warns(options, advice):
    with pytest.warns(UserWarning, match=advice):
        iterator = iterate(**options)
    np.testing.assert_array_equal(epochs(iterator)[0], epochs(iterate())[0])
