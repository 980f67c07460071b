"""Made-up images and labels for the vision scenarios."""

import numpy as np

import mxnet as mx

BOXES = np.array([[20, 15, 90, 80, 0], [70, 40, 150, 110, 2]], "float32")  # corners and class, within a photo


def photo(height=120, width=160):
    """Smooth colours with a little noise, as bytes in height, width, channel order."""
    rows, columns = np.mgrid[:height, :width][..., None]
    waves = np.sin(rows * np.random.uniform(0.02, 0.2, 3)) * np.cos(columns * np.random.uniform(0.02, 0.2, 3))
    return mx.nd.array((128 + 100 * waves + np.random.uniform(-25, 25, waves.shape)).astype("uint8"), dtype="uint8")


def noise(*shape):
    return mx.nd.array(np.random.randn(*shape))
