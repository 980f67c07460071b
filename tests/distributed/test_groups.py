"""`group2ctx`, with CPU contexts that pretend to have memories of their own. tests/cuda has a real second memory."""

import mxnet as mx
from glueball.runtime import compiled_graph
from mxnet import executor, nd
from mxnet.context import device_of


def test_operators_run_on_their_groups_devices_and_gradients_come_back(monkeypatch):
    monkeypatch.setattr(executor, "_groups_apart", lambda _, groups: {k: device_of(v) for k, v in groups.items()})
    monkeypatch.setattr(compiled_graph, "is_reachable", lambda array, device: array._spec.device == device)
    with mx.AttrScope(ctx_group="near"):
        hidden = mx.sym.elemwise_mul(mx.sym.var("x"), mx.sym.var("a"), name="product")
    with mx.AttrScope(ctx_group="far"):
        output = mx.sym.square(hidden, name="square") + mx.sym.var("b")
    bound = output.simple_bind(mx.cpu(), group2ctx={"near": mx.cpu(1), "far": mx.cpu(2)}, x=(4,))
    bound = bound.reshape(x=(2,), partial_shaping=True)
    [result] = bound.forward(True, x=nd.array([1, 2]), a=nd.array([3, 3]), b=nd.ones(2))
    bound.backward(nd.ones(2))
    assert result.asnumpy().tolist() == [10, 37]
    assert [bound.grad_dict[name].asnumpy().tolist() for name in "ab"] == [[6, 24], [1, 1]]

    places = {}
    bound.set_monitor_callback(lambda name, array: places.update({name: array.context.device_id}))
    bound.forward()
    assert [places[name] for name in (b"product_output", b"square_output")] == [1, 2]
