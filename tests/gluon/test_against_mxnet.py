"""Layers, losses, cells, transforms, metrics and models do what Apache MXNet 1.9.1 was recorded doing."""

import json

import pytest

import mxnet as mx
from support import gluon_facts as facts


@pytest.mark.parametrize("hybridize", [False, True], ids=["imperative", "hybridized"])
@pytest.mark.parametrize("flavour", ["nd", "np"])
@pytest.mark.parametrize("block", facts.BLOCKS)
def test_names_outputs_and_gradients(block, flavour, hybridize):
    if flavour == "np":
        mx.npx.set_np()
    facts.assert_as_recorded(block, facts.observe_block(block, hybridize, getattr(mx, flavour).array))


@pytest.mark.parametrize("flavour", ["nd", "np"])
@pytest.mark.parametrize("transform", facts.TRANSFORMS)
def test_transformed_images(transform, flavour):
    if flavour == "np":
        mx.npx.set_np()
    facts.assert_as_recorded(transform, facts.observe_transform(transform, getattr(mx, flavour).array))


@pytest.mark.parametrize("metric", facts.METRICS)
def test_local_and_global_metric_values(metric):
    facts.assert_as_recorded(metric, facts.observe_metric(metric))


@pytest.mark.parametrize("model", facts.MODELS)
def test_model_parameters_and_graph(model):
    assert facts.observe_model(model) == json.loads(facts.FIXTURE.read_text())[model]
