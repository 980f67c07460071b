import numpy as np
import pytest
from scipy import stats

import mxnet as mx
from mxnet import gluon


def test_a_seed_repeats_every_kind_of_sampler_and_calls_differ():
    def draws():
        calls = [mx.random.uniform(shape=9), mx.random.poisson(50, 9), mx.random.randint(0, 999, 9)]
        return [one.asnumpy().tolist() for one in (*calls, mx.np.random.gumbel(size=9))]

    mx.random.seed(5)
    first, second = draws(), draws()
    mx.npx.random.seed(5)
    assert draws() == first
    assert all(a != b for a, b in zip(first, second))


def test_out_gives_the_shape_and_the_dtype():
    for target, sampler in [
        (mx.nd.zeros((2, 3), dtype="float64"), mx.random),
        (mx.np.zeros(4, "float16"), mx.np.random),
    ]:
        assert sampler.uniform(1, 2, out=target) is target
        assert (target.asnumpy() >= 1).all()


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_uniform_never_rounds_up_to_its_upper_end(dtype, route):
    assert mx.random.uniform(1000, 1001, 50_000, dtype).asnumpy().max() < 1001


def test_symbols_take_numbers_or_symbols():
    low = mx.sym.var("low")
    both = mx.sym.Group([mx.sym.random.uniform(low, low + 1, shape=3), mx.sym.random.randn(2, 2, loc=50)])
    spread, normal = (one.asnumpy() for one in both.eval(low=mx.nd.array([0, 10])))
    assert (np.floor(spread) == [[0], [10]]).all()
    assert np.abs(normal - 50).max() < 6
    with pytest.raises(ValueError, match="low is a Symbol, high is a int"):
        mx.sym.random.uniform(low, 1)


@pytest.mark.parametrize(
    ("name", "derivative"),
    [
        ("exponential", lambda x, a: x / a),
        ("rayleigh", lambda x, a: x / a),
        ("weibull", lambda x, a: -x * np.log(x) / a),
        ("pareto", lambda x, a: -(1 + x) * np.log1p(x) / a),
        ("normal", lambda x, a: (x - 1) / a),
        ("logistic", lambda x, a: (x - 1) / a),
        ("gumbel", lambda x, a: (x - 1) / a),
        ("lognormal", lambda x, a: x * (np.log(x) - 1) / a),
    ],
)
@pytest.mark.parametrize("hybridized", [False, True])
def test_gradients_pass_through_the_very_numbers_drawn(name, derivative, hybridized, route):
    class Sampler(gluon.HybridBlock):
        def hybrid_forward(self, F, parameter):
            location = [1] if name in ("normal", "logistic", "gumbel", "lognormal") else []
            return getattr(F.np.random, name)(*location, parameter, size=(4, 2))

    mx.npx.set_np()
    block, parameter = Sampler(), mx.np.array([1.5, 3])
    block.hybridize(hybridized)
    parameter.attach_grad()
    with mx.autograd.record():
        draws = block(parameter)
    draws.backward()
    expected = derivative(draws.asnumpy(), parameter.asnumpy()).sum(0)
    np.testing.assert_allclose(parameter.grad.asnumpy(), expected, rtol=1e-4, atol=1e-4)


def test_log_probabilities_of_a_multinomial_carry_a_gradient():
    chances = mx.nd.array([0.25, 0.75])
    chances.attach_grad()
    with mx.autograd.record():
        drawn, logs = mx.random.multinomial(chances, 20, get_prob=True)
    logs.backward()
    np.testing.assert_allclose(chances.grad.asnumpy(), np.bincount(drawn.asnumpy()) / [0.25, 0.75], rtol=1e-6)


def test_composed_samplers_follow_their_laws():
    for draws, law in [
        (mx.np.random.chisquare(3, 4000), stats.chi2(3)),
        (mx.np.random.beta(2, mx.np.full(4000, 5.0)), stats.beta(2, 5)),
        (mx.np.random.lognormal(1, 0.5, 4000), stats.lognorm(0.5, scale=np.e)),
    ]:
        assert stats.kstest(draws.asnumpy(), law.cdf).pvalue > 1e-4


def test_beta_with_parameters_so_small_that_its_gammas_underflow():
    draws = mx.np.random.beta(1e-4, mx.np.full(4000, 3e-4)).asnumpy()
    assert draws.mean() == pytest.approx(0.25, abs=0.03)


def test_a_sampler_with_arrays_as_parameters_draws_where_it_is_told_to():
    low, high = mx.nd.zeros(2), mx.nd.ones(2)
    assert mx.nd.random.uniform(low, high, 3, ctx=mx.cpu(1)).context == mx.cpu(1)


def test_choice_and_shuffle_move_whole_rows():
    rows = mx.np.array(np.arange(20).reshape(10, 2))
    ordered = rows.asnumpy().tolist()
    assert sorted(mx.np.random.choice(rows, 10, replace=False).asnumpy().tolist()) == ordered
    assert mx.np.random.choice([4, 5, 6], p=[0, 0, 1]).asnumpy() == 6
    mx.np.random.shuffle(rows)
    assert sorted(rows.asnumpy().tolist()) == ordered != rows.asnumpy().tolist()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: mx.random.normal(0, -1), "_random_normal: the standard deviation must not be negative"),
        (lambda: mx.random.poisson(-1), "_random_poisson: the distribution's parameters are out of range"),
        (lambda: mx.random.negative_binomial(1, 1.5), r"p must lie in \(0, 1\]"),
        (lambda: mx.random.randint(3, 3), "_random_randint"),
        (lambda: mx.random.randint(0, 2**40), "out of bounds for int32"),
        (lambda: mx.random.uniform(dtype="int32"), "must be floating point"),
        (lambda: mx.random.multinomial(mx.nd.zeros(3)), "not all 0"),
        (lambda: mx.random.multinomial(mx.nd.ones(300), dtype="uint8"), "uint8 cannot number 300 categories"),
        (lambda: mx.np.random.weibull(mx.np.array([1, 0])), "a must be positive"),
        (lambda: mx.np.random.normal(mx.np.zeros(3), size=(3, 1)), "must broadcast to `size`"),
        (lambda: mx.np.random.choice(3, 4, replace=False), "need replace=True"),
        (lambda: mx.np.random.multinomial(5, [0.7, 0.7, 0]), "sum to more than 1"),
        (lambda: mx.npx.random.bernoulli(1.5), r"must lie in \[0, 1\]"),
    ],
)
def test_bad_parameters_name_their_cause(call, cause, route):
    with pytest.raises(mx.MXNetError, match=cause):
        call()


def test_few_draws_from_many_categories_follow_their_chances():
    chances, possible = np.zeros(203), [0, 9, 10, 11, 100, 202]
    chances[possible] = [0.1, 0.05, 0.25, 0.1, 0.3, 0.2]
    mx.random.seed(0)
    drawn = mx.random.multinomial(mx.nd.array(np.tile(chances, (2000, 1))), 2).asnumpy()
    counts = np.bincount(drawn.ravel(), minlength=203)[possible]
    assert counts.sum() == drawn.size
    assert stats.chisquare(counts, chances[possible] * drawn.size).pvalue > 1e-4
