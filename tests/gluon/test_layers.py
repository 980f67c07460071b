"""What the recordings of MXNet cannot show about layers, losses and models: randomness, errors, and its own faults."""

import hashlib

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import loss, nn
from mxnet.gluon.model_zoo import model_store, vision
from support.gluon_facts import wave


def value_and_gradient(block, first, *others):
    x = mx.nd.array(first)
    x.attach_grad()
    with mx.autograd.record():
        y = block(x, *map(mx.nd.array, others))
    y.backward()
    return y.asnumpy(), x.grad.asnumpy()


def test_dropout_acts_in_training_only_and_shares_its_mask():
    dropout, x = nn.Dropout(0.75, axes=(0,)), np.ones((2, 2000))
    assert (dropout(mx.nd.array(x)).asnumpy() == 1).all()
    y, gradient = value_and_gradient(dropout, x)
    assert set(y.ravel()) == {0, 4} and y.mean() == pytest.approx(1, abs=0.15)
    assert (y[0] == y[1]).all() and (gradient == y).all()


def test_selu_has_its_true_derivative():
    y, gradient = value_and_gradient(nn.SELU(), [-1, 2])
    np.testing.assert_allclose(y, [1.7580993 * np.expm1(-1), 2.101402], rtol=1e-6)
    np.testing.assert_allclose(gradient, [1.7580993 / np.e, 1.050701], rtol=1e-6)


@pytest.mark.parametrize("kind", [nn.Conv2D, nn.Conv2DTranspose])
def test_channels_last_convolutions_with_deferred_groups(kind):
    first, last = (kind(6, (3, 2), groups=2, layout=layout) for layout in ("NCHW", "NHWC"))
    first.initialize()
    last.initialize()
    x = mx.nd.array(wave(2, 4, 5, 5))
    expected = first(x)
    last.weight.set_data(first.weight.data().transpose((0, 2, 3, 1)))
    found = last(x.transpose((0, 2, 3, 1))).transpose((0, 3, 1, 2))
    np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), atol=1e-6)


def test_half_precision_keeps_batch_statistics_in_float32():
    net = nn.HybridSequential()
    net.add(nn.Embedding(5, 4), nn.Dense(3), nn.BatchNorm())
    net.initialize()
    net.cast("float16")
    assert net(mx.nd.array([1, 4])).dtype == np.float16
    assert [net[1].weight.data().dtype, net[2].running_var.data().dtype] == [np.float16, np.float32]


def test_lambdas_take_functions_and_operator_names():
    x = mx.nd.array([-1, 2])
    blocks = nn.Lambda("relu"), nn.Lambda(lambda x: x.clip(0, 9)), nn.HybridLambda(lambda F, x: F.relu(x))
    assert [block(x).asnumpy().tolist() for block in blocks] == [[0, 2]] * 3
    assert list(map(repr, blocks)) == ["Lambda(relu)", "Lambda(<lambda>)", "HybridLambda(<lambda>)"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Conv2D(4, (3, 3, 3)), "kernel_size must be one integer or 2"),
        (lambda: nn.Conv2D(4, 3, strides=1.5), "strides must be one integer"),
        (lambda: nn.Conv1D(4, 3, layout="NCHW"), "layout must be NCW or NWC"),
        (lambda: nn.Conv2D(4, 3, groups=3), "3 groups do not divide"),
        (lambda: nn.MaxPool3D((2, 2)), "pool_size must be one integer or 3"),
        (lambda: nn.HybridLambda("array"), "mxnet.symbol has no function 'array'"),
        (lambda: nn.LeakyReLU(-1), "cannot be negative"),
        (lambda: loss.LogisticLoss(label_format="other"), "'signed' or 'binary'"),
        (lambda: loss.CTCLoss("CTN"), "NTC or TNC"),
        (lambda: vision.get_model("resnet19"), "resnet18_v1.*not 'resnet19'"),
        (lambda: vision.get_resnet(3, 18), "version must be one of 1, 2"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("block", [loss.SigmoidBCELoss, lambda: loss.LogisticLoss(label_format="binary")])
def test_logistic_losses_at_zero_and_at_large_logits(block):
    value, gradient = value_and_gradient(block(), [0, 0, 20, -200], [0, 1, 1, 1])
    np.testing.assert_allclose(value, [np.log(2), np.log(2), np.exp(-20), 200], rtol=1e-5)
    np.testing.assert_allclose(gradient, [0.5, -0.5, -np.exp(-20), -1], rtol=1e-5)


@pytest.mark.parametrize("hybridize", [False, True])
def test_full_poisson_loss_takes_a_count_of_zero(hybridize):
    block = loss.PoissonNLLLoss(compute_full=True)
    block.hybridize(hybridize)
    value, gradient = value_and_gradient(block, [0, 0, 0], [0, 1, 4])
    np.testing.assert_allclose(value, 1 + (4 * np.log(4) - 4 + np.log(8 * np.pi) / 2) / 3, rtol=1e-6)
    np.testing.assert_allclose(gradient, [1 / 3, 0, -1], rtol=1e-6)


def test_sdml_honours_its_weight_and_batch_axis():
    left, right = mx.nd.array(wave(4, 3)), mx.nd.array(wave(4, 3, phase=1))
    found = loss.SDMLLoss(weight=2, batch_axis=1)(left.T, right.T)
    np.testing.assert_allclose(found.asnumpy(), 2 * loss.SDMLLoss()(left, right).asnumpy(), rtol=1e-5)


def test_pretrained_weights_are_found_checked_and_purged(tmp_path, monkeypatch, repository):
    folder = tmp_path / "models"
    with pytest.raises(FileNotFoundError, match="put mobilenet0.25-9f83e440.params .* in .*models"):
        vision.mobilenet0_25(pretrained=True)

    trained, x = vision.mobilenet0_25(classes=3), mx.nd.array(wave(1, 3, 16, 16))
    trained.initialize(mx.init.MSRAPrelu("in"))
    expected = trained(x).asnumpy()
    folder.mkdir(exist_ok=True)
    trained.save_parameters(folder / "new")
    digest = hashlib.sha1((folder / "new").read_bytes()).hexdigest()
    monkeypatch.setitem(model_store._model_sha1, "mobilenet0.25", digest)
    path = (folder / "new").rename(folder / f"mobilenet0.25-{digest[:8]}.params")
    np.testing.assert_array_equal(vision.get_model("MobileNet0.25", pretrained=True, classes=3)(x).asnumpy(), expected)

    path.write_bytes(b"cut short")
    with pytest.raises(FileNotFoundError, match="is damaged"):
        vision.get_mobilenet(0.25, pretrained=True, root=folder)
    model_store.purge()
    assert not path.exists()
