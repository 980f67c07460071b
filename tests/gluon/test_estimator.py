import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import gluon
from mxnet.gluon.contrib.estimator import CheckpointHandler, EarlyStoppingHandler, Estimator, LoggingHandler

POINTS = np.float32([[1, 0], [2, 1], [0, 1], [1, 3]])


def loader():
    return gluon.data.DataLoader(gluon.data.ArrayDataset(POINTS, np.float32([0, 0, 1, 1])), 2)


def estimator(rate=0.1):
    net = gluon.nn.Dense(2)
    net.hybridize()
    net.initialize(mx.init.Zero())
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": rate, "momentum": 0.5})
    return Estimator(net, gluon.loss.SoftmaxCELoss(), trainer=trainer)


def weights(fitted):
    return fitted.net.weight.data().asnumpy()


def test_fit_takes_the_steps_of_a_written_loop(capsys):
    fitted, by_hand = estimator(), estimator()
    fitted.fit(loader(), loader(), epochs=3, event_handlers=LoggingHandler(2, fitted.train_metrics))
    for x, y in [*loader()] * 3:
        with mx.autograd.record():
            by_hand.loss(by_hand.net(x), y).backward()
        by_hand.trainer.step(2)
    assert_allclose(weights(fitted), weights(by_hand), rtol=1e-6)
    assert fitted.val_metrics[0].get() == ("validation accuracy", 1)
    assert "[Epoch 2][Batch 0][Samples 10]" in capsys.readouterr().out


@pytest.mark.parametrize(
    "unit, part, periods, last",
    [("epochs", 2, {}, "epoch5batch12"), ("batches", 4, {"epoch_period": None, "batch_period": 2}, "epoch2batch5")],
)
def test_a_resumed_training_ends_where_an_unbroken_one_does(unit, part, periods, last, tmp_path):
    def fit(count):
        fitted = estimator()
        saver = CheckpointHandler(tmp_path, max_checkpoints=1, resume_from_checkpoint=True, **periods)
        fitted.fit(loader(), event_handlers=saver, **{unit: count})
        return fitted

    whole = estimator()
    whole.fit(loader(), **{unit: 6})
    fit(part)
    assert_allclose(weights(fit(6)), weights(whole), rtol=1e-6)
    assert {path.name for path in tmp_path.iterdir()} == {
        f"model-{last}.params",
        f"model-{last}.states",
        "model-symbol.json",
    }
    with pytest.raises(ValueError, match="already"):
        fit(6)


def test_a_loss_that_rises_stops_the_training_and_leaves_the_best(tmp_path):
    fitted, once = estimator(-0.1), estimator(-0.1)
    loss = fitted.train_metrics[1]
    stopper = EarlyStoppingHandler(loss, patience=2)
    fitted.fit(loader(), epochs=9, event_handlers=[stopper, CheckpointHandler(tmp_path, monitor=loss, save_best=True)])
    once.fit(loader(), epochs=1)
    assert stopper.stopped_epoch == 2
    assert_allclose(mx.nd.load(str(tmp_path / "model-best.params"))["weight"].asnumpy(), weights(once))


def test_what_would_never_end_or_never_be_measured_is_refused():
    for length in ({}, {"epochs": 1, "batches": 1}, {"epochs": -1}, {"epochs": 1.5}):
        with pytest.raises(ValueError, match="either epochs or batches"):
            estimator().fit(loader(), **length)
    with pytest.raises(ValueError, match="is empty"):
        estimator().fit(gluon.data.DataLoader([], 1), batches=1)
    with pytest.raises(ValueError, match="not the estimator's"):
        estimator().fit(loader(), epochs=1, event_handlers=EarlyStoppingHandler(mx.metric.MSE()))
