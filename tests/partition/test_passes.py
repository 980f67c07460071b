import numpy as np
import pytest

import glueball
import mxnet as mx
from support.partitioners import operators_of

S = mx.sym


def run_pass(function, graph, *arrays, **options):
    glueball.register_pass("trial")(function)
    return graph.optimize_for("trial", *arrays, **options)


def test_a_pass_adds_and_removes_parameters():
    graph = S.BatchNorm(S.FullyConnected(S.var("data"), num_hidden=3, name="dense"), fix_gamma=False, name="norm")
    executor = graph.simple_bind(mx.cpu(), data=(2, 4))
    args, aux = dict(executor.arg_dict, unrelated=mx.nd.ones(1)), dict(executor.aux_dict)
    for array in (args | aux).values():
        array[:] = np.random.uniform(0.5, 1, array.shape)
    folded = graph.optimize_for("fold_norms", args, aux)
    assert operators_of(folded) == ["FullyConnected"]
    assert (sorted(args), aux) == (["data", "norm_folded_bias", "norm_folded_weight", "unrelated"], {})
    np.testing.assert_allclose(folded.eval(**args)[0].asnumpy(), executor.forward()[0].asnumpy(), rtol=1e-5)
    assert operators_of(graph) == ["FullyConnected", "BatchNorm"]


def test_new_states_go_to_aux_and_need_a_dict():
    def normalize(graph):
        names = ["gamma", "beta", "mean", "var"]
        graph.params.update({name: mx.nd.ones(2) for name in names})
        graph.replace(graph.outputs[0], S.BatchNorm(graph.outputs[0], *map(S.var, names)))

    args, aux = {}, {}
    with pytest.raises(mx.MXNetError, match="adds 'mean'; pass a dict as aux"):
        run_pass(normalize, S.var("x"), args)
    assert args == {}
    run_pass(normalize, S.var("x"), args, aux, mx.cpu(1))
    assert (list(args), list(aux), aux["var"].context) == (["gamma", "beta"], ["mean", "var"], mx.cpu(1))


def test_a_parameter_may_change_its_shape_and_dtype():
    def shrink(graph):
        graph.params["w"] = graph.params["w"][:1].astype("float64")

    args = {"w": mx.nd.ones(3)}
    graph = run_pass(shrink, S.exp(S.var("w", shape=(3,), dtype="float32")), args)
    assert (args["w"].shape, graph.infer_shape()[1], graph.infer_type()[1]) == ((1,), [(1,)], [np.float64])


def test_replacements_build_on_each_other():
    def edit(graph, factor):
        sin, cos, total = graph.nodes
        graph.replace(sin.outputs[0], sin.outputs[0] * factor)
        assert [node.op for node in graph.consumers(sin.outputs[0])] == ["_mul_scalar"]
        scaled = cos.inputs[0]
        assert graph.consumers(scaled) == [cos, total]
        graph.replace(cos.outputs[0], S.var("x"))
        assert graph.consumers(scaled) == [total]
        assert graph.is_output(total.outputs[0]) and not graph.is_output(scaled)

    first = S.sin(S.var("x"))
    graph = run_pass(edit, first + S.cos(first), factor=3)
    assert graph.list_inputs() == ["x"]
    assert graph.eval(x=mx.nd.ones(1))[0].asscalar() == pytest.approx(3 * np.sin(1) + 1)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda graph: graph.replace(graph.nodes[0].outputs[0], graph.outputs[0]), "cycle"),
        (lambda graph: graph.replace(graph.outputs[0], S.var("new")), "'new', but graph.params has no NDArray"),
        (lambda graph: graph.params.clear(), "'x', but graph.params has no NDArray"),
        (lambda graph: graph.replace(graph.nodes[0], graph.outputs[0]), "expected a Symbol"),
        (lambda graph: graph.outputs[0], "return nothing"),
    ],
)
def test_a_faulty_pass_is_explained_and_changes_nothing(edit, message):
    graph, args = S.cos(S.sin(S.var("x"))), {"x": mx.nd.ones(1)}
    with pytest.raises((mx.MXNetError, TypeError), match=message):
        run_pass(edit, graph, args)
    assert (operators_of(graph), list(args)) == (["sin", "cos"], ["x"])
