"""What the front end does with NumPy on the CPU, it must also do for a GPU's arrays."""

import random

import cv2
import numpy as np
import pytest

import mxnet as mx
from glueball.backends.cuda.gpu import Gpu
from mxnet import nd
from support.cuda.comparing import assert_same, normal

GPU = mx.gpu()
PICTURE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


@pytest.mark.parametrize(
    "step",
    [
        lambda image: mx.image.imresize(image, 5, 4),
        lambda image: mx.image.copyMakeBorder(image, 1, 2, 0, 1),
        mx.image.BrightnessJitterAug(0.5),
        mx.image.ContrastJitterAug(0.5),
        mx.image.HueJitterAug(0.5),
    ],
)
def test_an_image_is_processed_and_stays_on_its_gpu(step):
    results = []
    for context in (GPU, mx.cpu()):
        random.seed(0)
        result = step(nd.array(PICTURE, context, "float32"))
        assert result.context == context
        results.append([result.asnumpy()])
    assert_same(*results)


def test_an_image_is_decoded_from_a_gpus_bytes():
    encoded = nd.array(cv2.imencode(".png", PICTURE)[1].ravel(), GPU, "uint8")
    np.testing.assert_array_equal(mx.image.imdecode(encoded, to_rgb=False).asnumpy(), PICTURE)
    planes = nd.imdecode(encoded, mean=nd.array(np.ones((3, 6, 8)), GPU))
    np.testing.assert_array_equal(planes.asnumpy()[0], PICTURE.transpose(2, 0, 1) - 1.0)


def test_shuffled_batches_are_gathered_on_the_gpu(monkeypatch):
    values = normal(7, 3)
    batches = mx.io.NDArrayIter(nd.array(values, GPU), np.arange(7), batch_size=4, shuffle=True)
    with monkeypatch.context() as patch:
        patch.setattr(Gpu, "download", lambda *_: pytest.fail("the data set came to the host"))
        found = [(batch.data[0], batch.label[0]) for batch in batches]
    assert len(found) == 2
    for data, rows in found:
        assert data.context == GPU
        np.testing.assert_array_equal(data.asnumpy(), values[rows.asnumpy().astype(int)])


@pytest.mark.parametrize(("draw", "shape"), [(nd.random.uniform, "shape"), (mx.np.random.uniform, "size")])
def test_out_is_filled_from_its_own_devices_stream(draw, shape, monkeypatch):
    monkeypatch.undo()  # each device has its own stream again
    mx.random.seed(3, GPU)
    expected = draw(ctx=GPU, **{shape: (4,)})
    out = expected * 0
    mx.random.seed(3, GPU)
    draw(out=out)
    np.testing.assert_array_equal(out.asnumpy(), expected.asnumpy())


def test_a_gpu_tells_its_compute_capability():
    assert mx.npx.get_cuda_compute_capability(mx.gpu()) == mx.util.get_cuda_compute_capability(mx.gpu()) >= 50
    with pytest.raises(ValueError, match="only a GPU"):
        mx.util.get_cuda_compute_capability(mx.cpu())
