"""What the image operators' records cannot say: distributions, orders and refusals."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 5, 3)).astype("uint8")


def image(dtype="uint8"):
    mx.random.seed(0)
    return nd.array(PIXELS, dtype=dtype)


@pytest.mark.parametrize("flip", [nd.image.random_flip_left_right, nd.image.random_flip_top_bottom])
def test_half_of_the_images_are_flipped(flip):
    data = image()
    assert 70 < sum(np.array_equal(flip(data).asnumpy(), PIXELS) for _ in range(200)) < 130


def test_factors_fill_their_range():
    mx.random.seed(0)
    factors = [nd.image.random_brightness(nd.ones((1, 1, 1)), 0.5, 2).asscalar() for _ in range(200)]
    assert 0.5 <= min(factors) < 0.6 and 1.9 < max(factors) <= 2


def test_jitter_of_nothing_changes_nothing():
    np.testing.assert_array_equal(nd.image.random_color_jitter(image(), 0, 0, 0, 0).asnumpy(), PIXELS)


def test_jitter_applies_brightness_once_on_either_side_of_the_hue():
    data = image("float64")
    for _ in range(30):
        jittered = nd.image.random_color_jitter(data, 0.1, 0, 0, 0.3).asnumpy()
        factors = jittered.max(2) / PIXELS.max(2)  # turning the hue keeps the largest channel
        assert np.ptp(factors) < 1e-9 and 0 < abs(factors[0, 0] - 1) <= 0.1
        assert not np.allclose(jittered, PIXELS * factors[0, 0])


def test_gray_images_have_no_colour_to_change():
    gray = image()[:, :, :1]
    for changed in nd.image.random_hue(gray, 0.2, 0.4), nd.image.random_saturation(gray, 2, 3):
        np.testing.assert_array_equal(changed.asnumpy(), PIXELS[:, :, :1])


def test_numpy_arrays_stay_numpy_arrays():
    tensor = mx.npx.image.to_tensor(image().as_np_ndarray())
    assert isinstance(tensor, mx.np.ndarray) and tensor.shape == (3, 4, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nd.image.crop(x, 3, 0, 3, 1), "leaves the image"),
        (lambda x: nd.image.crop(x, -1, 0, 3, 1), "leaves the image"),
        (lambda x: nd.image.resize(x, (1, 2, 3)), "size must be"),
        (lambda x: nd.image.resize(x, 2, interp=9), "interp must be"),
        (lambda x: nd.image.normalize(x), "1 or 3 channels"),
        (lambda x: nd.image.normalize(nd.image.to_tensor(x), mean=(1, 2)), "one for each of the 3 channels"),
        (lambda x: nd.image.random_contrast(x, 2, 1), "must not exceed"),
        (lambda x: nd.image.to_tensor(x[0]), "one image"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(image())
