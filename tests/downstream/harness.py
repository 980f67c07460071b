"""Scenarios: programs that run unchanged on the real MXNet and on Glueball, and return named results.

`make downstream-fixtures` stores the real MXNet's results in fixtures/, and `make test-downstream` compares ours.
"""

import contextlib
import importlib.util
import itertools
import os
import pkgutil
import random
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import mxnet as mx

HERE = Path(__file__).parent
SAMPLE_SIZE = 128

# Some models fetch weights whatever they are told. That must fail here, not reach the network.
os.environ["MXNET_GLUON_REPO"] = "no-downloads://"
IS_REAL_MXNET = importlib.util.find_spec("glueball") is None


@dataclass
class Scenario:
    function: Callable
    variants: dict  # a label, such as "hybridize=True", and the arguments that it stands for

    @property
    def name(self):
        return f"{self.function.__module__.rpartition('.')[2]}.{self.function.__name__}"

    @property
    def fixture(self):
        return HERE / "fixtures" / f"{self.name}.npz"

    def run(self, variant):
        """Its summarized results. It runs seeded, in an empty folder, with fresh name counters."""
        for seed in (random.seed, np.random.seed, mx.random.seed):
            seed(0)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), mx.name.NameManager():
            try:
                return dict(_summaries(variant, self.function(**self.variants[variant])))
            finally:
                mx.npx.reset_np()


def scenario(**choices):
    """Marks a function, to be run with each combination: `@scenario(hybridize=[False, True])`.

    It returns a dictionary of arrays (MXNet's or NumPy's), numbers and texts, or lists and dictionaries of them.
    """
    combinations = [dict(zip(choices, values)) for values in itertools.product(*choices.values())]
    variants = {",".join(f"{k}={v}" for k, v in each.items()) or "default": each for each in combinations}
    return lambda function: Scenario(function, variants)


def all_scenarios(wanted=()):
    """Those named as FILE or FILE.SCENARIO, or else all."""
    for file in pkgutil.iter_modules([str(HERE / "scenarios")]):
        if wanted and file.name not in {name.partition(".")[0] for name in wanted}:
            continue
        module = importlib.import_module(f"downstream.scenarios.{file.name}")
        mx.npx.reset_np()  # importing d2l may switch it on
        for value in vars(module).values():
            if isinstance(value, Scenario) and (not wanted or {file.name, value.name} & set(wanted)):
                yield value


def _summaries(key, value):
    """A large array is kept as its shape, its mean magnitude and a fixed sample, so that fixtures stay small."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _summaries(f"{key}/{name}", item)
    elif isinstance(value, list | tuple) and not all(np.isscalar(item) for item in value):
        yield from _summaries(key, dict(enumerate(value)))
    else:
        array = value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)
        assert array.dtype != object, f"{key}: {value!r} is not an array, a number or a text"
        if array.size > SAMPLE_SIZE and array.dtype.kind != "U":
            yield f"{key}:shape", np.array(array.shape)
            yield f"{key}:magnitude", np.abs(array.astype(np.float64)).mean()
            array = array.ravel()[np.random.RandomState(0).randint(array.size, size=SAMPLE_SIZE)]
        yield key, array


def draw_weights(block, gain=1.0):
    """Fill an initialized block's parameters from NumPy, each seeded by its name. Constants stay as they are."""
    for name, parameter in block.collect_params().items():
        if isinstance(parameter, mx.gluon.Constant):
            continue
        shape = parameter.shape
        noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            values = noise * gain * np.sqrt(3 / np.prod(shape[1:]))
        else:
            values = 0.1 * noise + name.endswith(("gamma", "_var"))
        make = mx.np.array if mx.npx.is_np_array() else mx.nd.array
        parameter.set_data(make(values, dtype=parameter.dtype))


def train_steps(trainer, loss_of, steps=3):
    """The mean loss before each step. `loss_of()` is called while recording."""
    losses = []
    for _ in range(steps):
        with mx.autograd.record():
            loss = loss_of()
        loss.backward()
        trainer.step(1)
        losses.append(float(loss.asnumpy().mean()))
    return losses


def exported_and_imported(block, *inputs):
    """The outputs of a hybridized block after a trip through `-symbol.json` and `.params` files."""
    block(*inputs)
    block.export("exported")
    inputs = [array for each in inputs for array in (each if isinstance(each, list) else [each])]
    names = [f"data{index}" for index in range(len(inputs))] if len(inputs) > 1 else ["data"]
    return mx.gluon.SymbolBlock.imports("exported-symbol.json", names, "exported-0000.params")(*inputs)
