import colorsys

import numpy as np

from support.records import FLOATS, floats, record

PIXELS = (*FLOATS, "uint8")
LUMA = np.array([0.299, 0.587, 0.114])
LIGHT = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
LIGHT = LIGHT * [55.46, 4.794, 1.148]


def image(*shape):
    return floats(*shape, low=1, high=250)


def one_image(name, formula, channels=3, dtypes=FLOATS, **attrs):
    record(name, formula, image(3, 5, channels), attrs=attrs, dtypes=dtypes, batched=())


record("_image_to_tensor", lambda x: x.transpose(0, 3, 1, 2) / 255, image(2, 3, 4, 3), dtypes=PIXELS,
       result_dtype="float32", order=0)  # fmt: skip
record("_image_normalize", lambda x: (x - np.reshape([1, 2, 3], (3, 1, 1))) / 4, floats(2, 3, 2, 4),
       attrs={"mean": (1, 2, 3), "std": 4})  # fmt: skip
record("_image_crop", lambda x: x[:, 1:3, 2:5], image(2, 4, 6, 3), attrs={"x": 2, "y": 1, "width": 3, "height": 2},
       dtypes=PIXELS)  # fmt: skip
record("_image_resize", lambda x: x.repeat(2, 1).repeat(2, 2), image(2, 2, 3, 1), dtypes=(*PIXELS, "int32"), order=0,
       attrs={"size": 4, "keep_ratio": True, "interp": 0})  # fmt: skip
record("_image_resize", lambda x: x.reshape(2, 2, 3, 2, 3).mean((1, 3)), image(4, 6, 3), order=0, batched=(),
       attrs={"size": (3, 2)})  # fmt: skip
one_image("_image_flip_left_right", lambda x: x[:, ::-1], dtypes=PIXELS)
one_image("_image_flip_top_bottom", lambda x: x[::-1], dtypes=PIXELS)


def flipped_or_not(axis):
    def check(outputs, before, after):
        assert any(np.array_equal(outputs[0], choice) for choice in (before[0], np.flip(before[0], axis)))

    return check


record("_image_random_flip_left_right", None, image(3, 5, 3), dtypes=PIXELS, batched=(), check=flipped_or_not(1))
record("_image_random_flip_top_bottom", None, image(3, 5, 3), dtypes=PIXELS, batched=(), check=flipped_or_not(0))


def turn_hue(x, turns):
    def turn(pixel):
        hue, light, saturation = colorsys.rgb_to_hls(*pixel / 255)
        return np.array(colorsys.hls_to_rgb((hue + turns) % 1, light, saturation)) * 255

    return np.apply_along_axis(turn, -1, x)


one_image("_image_random_brightness", lambda x: x * 1.5, min_factor=1.5, max_factor=1.5)
record("_image_random_brightness", lambda x: np.minimum(x * 2.0, 255), image(3, 5, 1), dtypes=("uint8",), order=0,
       attrs={"min_factor": 2, "max_factor": 2})  # fmt: skip
one_image("_image_random_contrast", lambda x: 0.25 * x + 0.75 * (x @ LUMA).mean(), min_factor=0.25, max_factor=0.25)
one_image("_image_random_saturation", lambda x: 0.25 * x + 0.75 * (x @ LUMA)[..., None], min_factor=0.25,
          max_factor=0.25)  # fmt: skip
one_image("_image_random_hue", lambda x: turn_hue(x, 0.3), min_factor=0.3, max_factor=0.3)
one_image("_image_adjust_lighting", lambda x: x + LIGHT @ [0.1, -0.2, 0.3], alpha=(0.1, -0.2, 0.3))


def is_one_shift(outputs, before, after):
    shift = (outputs[0] - before[0]).reshape(-1, 3)
    np.testing.assert_allclose(shift, np.broadcast_to(shift[0], shift.shape), atol=1e-3)
    assert 0 < np.abs(np.linalg.solve(LIGHT, shift[0])).max() < 5 * 0.05


def keeps_the_mean_gray_within_the_brightness(outputs, before, after):
    assert 1e-4 < abs((outputs[0] @ LUMA).mean() / (before[0] @ LUMA).mean() - 1) <= 0.2


record("_image_random_lighting", None, image(3, 5, 3), dtypes=FLOATS[1:], batched=(), check=is_one_shift)
record("_image_random_color_jitter", None, image(3, 5, 3), dtypes=FLOATS[1:], batched=(),
       attrs={"brightness": 0.2, "contrast": 0.3, "saturation": 0.4, "hue": 0},
       check=keeps_the_mean_gray_within_the_brightness)  # fmt: skip
