import numpy as np
import pytest

import mxnet as mx
from support.routes import forced_route


@pytest.fixture(autouse=True)
def fresh_state():
    """Every test starts seeded, with its own name counters and MXNet's default semantics."""
    np.random.seed(0)
    mx.random.seed(0)
    with mx.name.NameManager():
        yield
    mx.util.reset_np()


@pytest.fixture(params=["never", "always"], ids=["interpreted", "compiled"])
def route(request):
    """Runs a test once on each route."""
    with forced_route(request.param):
        yield request.param
