"""The example's geometry, with three tiny networks to which a face is a white square."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet import sym

detect = runpy.run_path(Path(__file__).parents[2] / "examples" / "detect_faces.py")["detect"]


@pytest.fixture
def models(tmp_path):
    for number, side in ((1, 12), (2, 24), (3, 48)):
        windows = sym.Pooling(sym.var("data"), kernel=(side, side), stride=(2, 2), pool_type="avg")
        brightness = windows.mean(axis=1, keepdims=True)
        brightness = brightness if number == 1 else brightness.flatten()
        shifts, centres = (sym.repeat(brightness * 0 + value, count, axis=1) for value, count in ((0, 4), (0.5, 10)))
        outputs = [*[centres] * (number == 3), shifts, sym.repeat(brightness, 2, axis=1)]
        (tmp_path / f"mtcnn_det{number}").mkdir()
        mx.model.save_checkpoint(tmp_path / f"mtcnn_det{number}" / "model", 0, sym.Group(outputs), {}, {})
    return tmp_path


def test_a_face_is_found_where_it_is_and_only_there(models):
    photo = np.zeros((60, 90, 3), np.uint8)
    assert detect(models, photo, 24) == []
    photo[8:32, 52:76] = 255
    ((box, _, landmarks),) = detect(models, photo, 24)
    assert box.tolist() == [52, 8, 76, 32] and landmarks.tolist() == [[64, 20]] * 5
