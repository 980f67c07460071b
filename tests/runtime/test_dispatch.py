import warnings

import numpy as np
import pytest

import mxnet as mx
from glueball.runtime import dispatch
from mxnet import nd
from support.blocks import Formula

pytestmark = pytest.mark.usefixtures("route")


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_shape_mismatch_names_the_operator_the_rule_and_the_shapes(hybrid):
    net = Formula(lambda F, a, b: F.broadcast_add(a, b))
    net.hybridize(hybrid)
    with pytest.raises(mx.MXNetError, match=r"broadcast_add.*\(2, 3\) and \(4,\).*must be equal or 1"):
        net(nd.ones((2, 3)), nd.ones(4))


@pytest.mark.parametrize("hybridize", [False, True])
def test_an_operator_without_attributes_warns_of_one_and_runs(hybridize, route):
    net = Formula(lambda F, x: F.broadcast_mul(x, x, axis=route))  # a new value, since equal calls warn once
    net.hybridize(hybridize)
    with pytest.warns(UserWarning, match="broadcast_mul has no attributes, so 'axis' has no effect"):
        assert net(nd.array([2, 3])).asnumpy().tolist() == [4, 9]


def test_bad_attributes_name_the_operator_and_what_it_expects():
    with pytest.raises(mx.MXNetError, match="sum: there is no attribute 'dim'.*axis"):
        nd.sum(nd.ones(3), dim=0)
    with pytest.raises(mx.MXNetError, match="Activation.*must be one of 'relu'"):
        nd.Activation(nd.ones(3), act_type="rule")
    with pytest.raises(mx.MXNetError, match="out= must have the result's shape"):
        nd.exp(nd.ones(3), out=nd.ones(4))


def test_out_may_overlap_the_inputs_in_any_way():
    values = np.arange(40 * 40, dtype="float32").reshape(40, 40)
    x = nd.array(values)
    nd.transpose(x, out=x)
    np.testing.assert_array_equal(x.asnumpy(), values.T)
    x = nd.array(values)
    x[1:] += x[:-1]
    np.testing.assert_array_equal(x.asnumpy()[1:], values[1:] + values[:-1])
    x = nd.array(values)
    x -= x[3]
    np.testing.assert_array_equal(x.asnumpy(), values - values[3])


def test_results_never_share_memory_with_inputs_or_each_other():
    net, x = Formula(lambda F, x: [x, F.reshape(x, shape=(-1,)), x + 1, x + 1]), nd.zeros(3)
    net.hybridize()
    outputs = net(x)
    for index, output in enumerate(outputs):
        output[:] = index + 5
    assert [array.asnumpy()[0] for array in (x, *outputs)] == [0, 5, 6, 7, 8]


def test_a_new_scalar_needs_no_new_trace():
    x = nd.ones(3)
    x * 0.5
    before = len(dispatch.programs)
    assert [(x * value).asnumpy()[0] for value in (1.5, 2.5)] == [1.5, 2.5]
    assert len(dispatch.programs) == before


def test_overflow_and_division_by_zero_raise_no_warning():
    with warnings.catch_warnings(action="error"):
        assert np.isinf([(nd.ones(1) / 0).asscalar(), nd.exp(nd.array([1e4])).asscalar()]).all()


def test_seeding_repeats_and_contexts_differ():
    def draw(seed):
        mx.random.seed(seed)
        return [nd.random.uniform(shape=4, ctx=mx.cpu(index)).asnumpy().tolist() for index in (0, 0, 1)]

    assert draw(1) == draw(1) != draw(2)
    assert len(set(map(tuple, draw(1)))) == 3


def test_contexts():
    with mx.cpu(2):
        x = nd.ones(2)
    assert ((x + x).context, mx.current_context(), x.as_in_context(mx.cpu()).context) == (mx.cpu(2), mx.cpu(), mx.cpu())
    assert mx.context.num_gpus() == 0
    with pytest.raises(mx.MXNetError, match=r"gpu\(0\) is not available"):
        nd.ones(2, ctx=mx.gpu())


def test_an_impossible_allocation_is_an_error():
    with pytest.raises(mx.MXNetError, match="out of memory"):
        nd.ones((2**25, 2**25))
    assert nd.ones(2).sum().asscalar() == 2


@pytest.mark.parametrize("container", [list, np.array])
def test_changing_an_attribute_after_a_call_changes_no_later_graph(container):
    class Transposing(mx.gluon.HybridBlock):
        def forward(self, x):
            return nd.transpose(x, axes=[1, 3, 0, 2])

    dispatch._calls.clear()
    x, axes, block = nd.ones((2, 3, 4, 5)), container([1, 3, 0, 2]), Transposing()
    nd.transpose(x, axes=axes)
    axes[:] = [0, 1, 2, 3]
    block.hybridize()
    assert block(x).shape == (3, 5, 2, 4)
