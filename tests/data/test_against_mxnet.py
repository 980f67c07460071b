import numpy as np
import pytest

from support.data_cases import CASES, path

# Newer OpenCV rounds bicubic and affine interpolation differently, by one level of 255 at most.
ONE_LEVEL = {"warp: turned": 1, "warp: stretched": 1, "warp: limited": 1, "resized by method 2": 1}
ONE_LEVEL["image: cropped"] = 1.001 / 57.12  # after normalizing
FLOAT_ROUNDING = {"image: colours": 1e-3, "rotated": 1e-3}  # on values up to 255


@pytest.mark.parametrize("name", CASES)
def test_the_results_are_those_of_mxnet(name):
    with np.load(path("results.npz")) as results:
        expected = [results[key] for key in results if key.startswith(f"{name} #")]
    tolerances = [(ONE_LEVEL | FLOAT_ROUNDING).get(name, 0)] * len(expected)
    if name in ONE_LEVEL:
        tolerances[1:] = 0, 0  # labels and pads
    for ours, theirs, tolerance in zip(CASES[name](), expected, tolerances, strict=True):
        assert (np.shape(ours), np.asarray(ours).dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)
