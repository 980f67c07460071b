"""GluonTS's estimators: three training steps, forecasts, and both ways of serializing a predictor."""

import contextlib
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
from gluonts import mx as ts
from gluonts.dataset.common import ListDataset
from gluonts.evaluation import Evaluator, make_evaluation_predictions
from gluonts.model.predictor import Predictor
from gluonts.mx.trainer.callback import Callback, TrainingHistory

import mxnet as mx
from downstream.harness import HERE, IS_REAL_MXNET, draw_weights, scenario

HORIZON = 3
DAILY = {"freq": "D", "prediction_length": HORIZON, "batch_size": 4}
RECURRENT = {"num_layers": 1, "num_cells": 8, "dropout_rate": 0.0}
JOINT = {"target_dim": 4, "rank": 2, "lags_seq": [1, 7], "conditioning_length": 10, **RECURRENT, **DAILY}

# Dropout is off, since our random streams are not MXNet's.
ESTIMATORS = {
    "DeepAR": {"use_feat_static_cat": True, "cardinality": [4], **RECURRENT, **DAILY, "num_layers": 2},
    "SimpleFeedForward": {"prediction_length": HORIZON, "num_hidden_dimensions": [8, 4], "batch_size": 4},
    "DeepState": {"cardinality": [4], "past_length": 6, **RECURRENT, **DAILY},
    "Transformer": {"model_dim": 8, "num_heads": 2, "dropout_rate": 0.0, "lags_seq": [1, 7], **DAILY},
    "MQCNN": {"channels_seq": [4, 4], "dilation_seq": [1, 2], "kernel_size_seq": [3, 2], **DAILY},
    "MQRNN": {"quantiles": [0.1, 0.5, 0.9], **DAILY},
    "NBEATS": {"num_stacks": 3, "stack_types": ["T", "S", "G"], "widths": [8], **DAILY}
    | {"expansion_coefficient_lengths": [3], "num_block_layers": [2]},
    "WaveNet": {"num_bins": 32, "n_residue": 4, "n_skip": 4, "dilation_depth": 2, "num_parallel_samples": 2, **DAILY},
    "TemporalFusionTransformer": {"hidden_dim": 8, "num_heads": 2, "dropout_rate": 0.0, **DAILY},
    "DeepFactor": {"num_hidden_global": 6, "num_factors": 3, "cardinality": [4], "num_parallel_samples": 2, **DAILY},
    "GaussianProcess": {"cardinality": 4, "context_length": 8, **DAILY},
    "DeepVAR": {"use_marginal_transformation": True, **JOINT},
    "GPVAR": JOINT,
    "LSTNet": {"prediction_length": HORIZON, "context_length": 12, "num_series": 4, "batch_size": 4}
    | {"skip_size": 2, "ar_window": 3, "channels": 4, "kernel_size": 3, "dropout_rate": 0.0}
    | {"rnn_num_cells": 6, "rnn_num_layers": 1},
}
MULTIVARIATE = ("DeepVAR", "GPVAR", "LSTNet")
MAIN = ("DeepAR", "SimpleFeedForward", "DeepState")
TRACEABLE = ("DeepAR", "SimpleFeedForward")  # DeepState's sampling reads values, so it has no graph


def series_for(name):
    days = np.arange(50)
    noise = np.random.RandomState(1).uniform(size=(4, len(days)))
    targets = 3 + np.arange(4)[:, None] + np.sin(2 * np.pi * days / 7) + noise
    if name in MULTIVARIATE:
        return ListDataset([{"start": "2021-01-04", "target": targets}], "D", one_dim_target=False)
    entries = [{"start": "2021-01-04", "target": row, "feat_static_cat": [at]} for at, row in enumerate(targets)]
    return ListDataset(entries, "D")


class DrawWeights(Callback):
    def on_network_initializing_end(self, training_network):
        # New arrays, because MXNet cannot train a Conv1D whose weights it has packed for inference.
        training_network.initialize(force_reinit=True)
        draw_weights(training_network)
        np.random.seed(0)  # MXNet's initializers draw from NumPy's stream, which also picks the training windows


def train(name, hybridize):
    """A predictor, and the losses of its three steps."""
    history = TrainingHistory()
    callbacks = [DrawWeights(), history]
    trainer = ts.Trainer(
        epochs=3, num_batches_per_epoch=1, learning_rate=0.01, hybridize=hybridize, callbacks=callbacks
    )
    estimator = getattr(ts, f"{name}Estimator")(trainer=trainer, **ESTIMATORS[name])
    return estimator.train(series_for(name)), history.loss_history


@contextlib.contextmanager
def fixed_draws():
    """The samplers return a fixed function of their parameters, so that sample paths can be compared exactly."""
    with contextlib.ExitStack() as stack:
        for F in (mx.nd, mx.sym):
            draws = {
                "sample_normal": lambda mu, sigma, dtype=None, F=F: mu + sigma * F.cos(F.contrib.arange_like(mu)),
                "sample_gamma": lambda alpha, beta, dtype=None: 0.8 * alpha * beta,
                "sample_multinomial": lambda odds: odds.argmax(axis=-1).astype("int32"),
            }
            stack.enter_context(mock.patch.multiple(F, **draws))
        yield


def forecasts(predictor, name, **options):
    found = predictor.predict(series_for(name), **options)
    return np.array([one.samples if hasattr(one, "samples") else one.forecast_array for one in found])


def reloaded(predictor, folder):
    Path(folder).mkdir()
    predictor.serialize(Path(folder))
    return Predictor.deserialize(Path(folder))


@scenario(name=MAIN, hybridize=[False, True])
def main_estimators(name, hybridize):
    predictor, losses = train(name, hybridize)
    with fixed_draws():
        results = {"losses": losses, "forecasts": forecasts(predictor, name)}
        results["from blocks"] = forecasts(reloaded(predictor, "blocks"), name)
        predicted, observed = make_evaluation_predictions(series_for(name), predictor)
        scores, _ = Evaluator(num_workers=0)(observed, predicted)
        results["scores"] = {score: scores[score] for score in ("MASE", "RMSE", "mean_wQuantileLoss")}
        if hybridize and name in TRACEABLE:
            compiled = predictor.as_symbol_block_predictor(dataset=series_for(name))
            results["from graph"] = forecasts(reloaded(compiled, "graph"), name)
    return results


@scenario(name=[name for name in ESTIMATORS if name not in MAIN])
def other_estimators(name):
    predictor, losses = train(name, hybridize=True)
    with fixed_draws():
        return {"losses": losses, "forecasts": forecasts(reloaded(predictor, "blocks"), name)}


QUARTILES, PATHS = np.array([0.25, 0.5, 0.75]), 2000


def store_predictor(name, archive):
    """The predictor in both forms, and the quartiles of its sample paths."""
    predictor, _ = train(name, hybridize=True)
    Path("stored").mkdir()
    reloaded(predictor, "stored/blocks")
    if name in TRACEABLE:
        reloaded(predictor.as_symbol_block_predictor(dataset=series_for(name)), "stored/graph")
    paths = forecasts(predictor, name, num_samples=5 * PATHS)
    np.save("stored/quartiles.npy", np.quantile(paths, QUARTILES, axis=1, keepdims=True))
    shutil.move(shutil.make_archive("stored", "xztar", "stored"), archive)


@scenario(name=MAIN)
def predictors_saved_by_mxnet(name):
    archive = HERE / "fixtures" / f"ts_estimators.{name}.tar.xz"
    if IS_REAL_MXNET:
        store_predictor(name, archive)
    shutil.unpack_archive(archive, "unpacked", filter="data")
    with fixed_draws():
        results = {"forecasts": forecasts(Predictor.deserialize(Path("unpacked/blocks")), name)}
    # With the real samplers, a share of our paths has a standard error of 0.012, and may miss by five of them.
    predictor = Predictor.deserialize(Path("unpacked", "graph" if name in TRACEABLE else "blocks"))
    paths = forecasts(predictor, name, num_samples=PATHS)
    shares = (paths < np.load("unpacked/quartiles.npy")).mean(axis=2)
    return results | {"has the same quartiles": np.abs(shares - QUARTILES[:, None, None]) < 0.06}
