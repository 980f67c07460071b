"""Enlarging, cropping and warping images."""

import numpy as np
from scipy import ndimage, signal

from support.records import NUMBERS, floats, record


def repeated(x, down, across):
    return x.repeat(down, 2).repeat(across, 3)


NEAREST = {"sample_type": "nearest", "scale": 2}
record("UpSampling", lambda x: repeated(x, 2, 3), floats(2, 2, 2, 3), attrs=NEAREST | {"scale": (2, 3)}, dtypes=NUMBERS)
record("UpSampling", lambda a, b, c: np.concatenate([repeated(a, 2, 2), repeated(b, 4, 4), c], 1),
       floats(2, 2, 2, 2), floats(2, 1, 1, 1), floats(2, 3, 4, 4), attrs=NEAREST)  # fmt: skip
record("UpSampling", lambda a, b: repeated(a, 2, 2) + repeated(b, 4, 4), floats(2, 2, 2, 2), floats(2, 2, 1, 1),
       attrs=NEAREST | {"multi_input_mode": "sum"})  # fmt: skip


def smeared(x, weight):
    """Zeros between the pixels, 2 down and 3 across, filled by each channel's kernel."""
    sparse = np.zeros((*x.shape[:2], 2 * x.shape[2] - 1, 3 * x.shape[3] - 2))
    sparse[..., ::2, ::3] = x
    return np.array([list(map(signal.convolve2d, image, weight[:, 0])) for image in sparse])[..., 1:-1, 1:-1]


record("UpSampling", smeared, floats(2, 2, 3, 2), floats(2, 1, 4, 5),
       attrs={"sample_type": "bilinear", "scale": (2, 3), "num_filter": 2})  # fmt: skip

record("Crop", lambda x: x[..., 1:3, 2:5], floats(2, 2, 4, 5), attrs={"h_w": (2, 3), "offset": (1, 2)})
record("Crop", lambda x, like: x[..., 1:3, 1:3], floats(2, 2, 4, 5), floats(1, 1, 2, 2), attrs={"center_crop": True})


def sampled(images, grid):
    pixels = (grid[:, ::-1] + 1) / 2 * (np.array(images.shape[2:]) - 1)[:, None, None]
    return np.array(
        [
            [ndimage.map_coordinates(channel, where, order=1, mode="grid-constant") for channel in image]
            for image, where in zip(images, pixels)
        ]
    )


def affine_grid(transforms):
    x, y = np.meshgrid(np.linspace(-1, 1, 4), np.linspace(-1, 1, 3))
    return np.einsum("bij,jyx->biyx", transforms.reshape(-1, 2, 3), [x, y, np.ones_like(x)])


AFFINE = {"transform_type": "affine", "target_shape": (3, 4)}
record("BilinearSampler", sampled, floats(2, 2, 3, 4), floats(2, 2, 4, 3))
record("GridGenerator", affine_grid, floats(2, 6), attrs=AFFINE)
record("GridGenerator", lambda flow: (flow + np.indices((3, 5))[::-1]) / [[[2]], [[1]]] - 1, floats(2, 2, 3, 5),
       attrs={"transform_type": "warp"})  # fmt: skip
record("SpatialTransformer", lambda x, loc: sampled(x, affine_grid(loc)), floats(2, 2, 4, 5),
       floats(2, 6, low=-1, high=1), attrs=AFFINE | {"sampler_type": "bilinear"})  # fmt: skip
