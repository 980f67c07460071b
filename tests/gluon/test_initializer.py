import json
import logging

import numpy as np
import pytest

import mxnet as mx

init = mx.init


def filled(initializer, shape, name="layer_weight", dtype="float32"):
    array = mx.nd.full(shape, 7, dtype=dtype)
    initializer(init.InitDesc(name), array)
    return array.asnumpy()


@pytest.mark.parametrize(
    ("initializer", "deviation", "limit"),
    [
        (init.Uniform(0.3), 0.3 / 3**0.5, 0.3),
        (init.Normal(0.2), 0.2, None),
        (init.Xavier(), (1 / 300) ** 0.5, 0.1),
        (init.Xavier("gaussian", "in", 2), (2 / 200) ** 0.5, None),
        (init.Xavier("gaussian", "out", 2), (2 / 400) ** 0.5, None),
        (init.MSRAPrelu("in", 1), (1 / 200) ** 0.5, None),
    ],
)
def test_spread_of_sampled_weights_also_after_dumps(initializer, deviation, limit):
    values = filled(init.create(initializer.dumps()), (100, 50, 2, 2))
    assert values.std() == pytest.approx(deviation, rel=0.03)
    assert abs(values.mean()) < 0.03 * deviation
    assert abs(values).max() <= limit if limit else abs(values).max() > 3 * deviation


@pytest.mark.parametrize("shape", [(3, 2, 4), (8, 3), (4, 4)])
def test_orthogonal_has_equal_singular_values_and_follows_the_seed(shape):
    mx.random.seed(5)
    values = filled(init.Orthogonal(2), shape)
    np.testing.assert_allclose(np.linalg.svd(values.reshape(shape[0], -1))[1], 2, rtol=1e-5)
    mx.random.seed(5)
    np.testing.assert_array_equal(filled(init.Orthogonal(2), shape), values)


def test_the_name_picks_the_rule_unless_the_parameter_has_its_own():
    names = ["a_weight", "a_bias", "a_gamma", "a_beta", "a_moving_var", "a_moving_mean"]
    assert [filled(init.Constant(3), (1,), name).item() for name in names] == [3, 0, 1, 0, 1, 0]
    array = mx.nd.zeros(2)
    init.Zero()(init.InitDesc("odd", {"__init__": init.Constant(np.array([4, 5])).dumps()}), array)
    assert array.asnumpy().tolist() == [4, 5]
    with pytest.raises(ValueError, match="cannot tell how to initialize odd"):
        init.Zero()("odd", array)


def test_bilinear_follows_each_axis():
    expected = np.outer([0.25, 0.75, 0.75, 0.25], [1 / 3, 2 / 3, 1, 2 / 3, 1 / 3])
    np.testing.assert_allclose(filled(init.Bilinear(), (2, 1, 4, 5))[1, 0], expected, rtol=1e-6)


def test_only_forget_gates_get_the_forget_bias():
    assert filled(init.LSTMBias(2), (8,)).tolist() == [0, 0, 2, 2, 0, 0, 0, 0]
    fused = init.create(init.FusedRNN(init.Constant(5), 1, 1, "lstm", forget_bias=2).dumps())
    assert filled(fused, (24,)).tolist() == [5] * 16 + [0, 2, 0, 0] * 2
    with pytest.raises(ValueError, match="fits no input size"):
        filled(fused, (23,))


def test_mixed_and_load_look_names_up(tmp_path):
    mx.nd.save(str(tmp_path / "kept"), {"arg:a_weight": mx.nd.array([1, 2])})
    load = init.Load(tmp_path / "kept", init.Mixed(["b", "c"], [init.One(), init.Constant(4)]))
    assert [filled(load, (2,), f"{name}_weight").tolist() for name in "abc"] == [[1, 2], [1, 1], [4, 4]]
    with pytest.raises(ValueError, match="no pattern matches d_weight"):
        filled(load, (2,), "d_weight")
    with pytest.raises(ValueError, match=r"stored value has shape \(2,\)"):
        filled(load, (3,), "a_weight")


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_numpy_arrays_of_any_rank(shape, dtype):
    mx.npx.set_np()
    array = mx.np.array(np.full(shape, 7), dtype=dtype)
    init.Uniform()("weight", array)
    assert array.dtype == dtype and (abs(array.asnumpy()) < 0.0701).all()


def test_verbosity_logs_a_summary(caplog):
    with caplog.at_level(logging.INFO):
        filled(init.Constant(-2).set_verbosity(True), (3,))
    assert caplog.messages == ["Initialized layer_weight by Constant: 2.0"]


def test_a_registry_builds_from_names_dicts_and_json():
    class Shape:
        def __init__(self, sides=0):
            self.sides = sides

    @mx.registry.get_alias_func(Shape, "shape")("box")
    @mx.registry.get_register_func(Shape, "shape")
    class Square(Shape):
        pass

    create, config = mx.registry.get_create_func(Shape, "shape"), {"shape": "Square", "sides": 4}
    built = [
        create("BOX", 4),
        create(**config),
        create(config),
        create(json.dumps(config)),
        create('["box", {"sides": 4}]'),
    ]
    assert [(type(each), each.sides) for each in built] == [(Square, 4)] * 5
    assert create(built[0]) is built[0]
    assert mx.registry.get_registry(Shape) == {"square": Square, "box": Square}
    with pytest.raises(ValueError, match="no shape 'disc'; the registered ones are box, square"):
        create("disc")
    with pytest.raises(TypeError, match="no further arguments"):
        create(built[0], sides=3)
    with pytest.warns(UserWarning, match="replaces"):
        mx.registry.get_register_func(Shape, "shape")(Shape, "box")


def test_equal_arguments_make_equal_initializers():
    assert len({init.Constant(mx.nd.array([1, 2])), init.Constant([1, 2]), init.Xavier(), init.create("xavier")}) == 2
    assert init.Constant(1) != init.Constant(2) and init.Uniform(1) != init.Normal(1) and init.Zero() != "zeros"
