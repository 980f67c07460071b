import numpy as np
from scipy import stats

from support.records import floats, positive, record

COUNT = 4000


def assert_follows(draws, law):
    """Kolmogorov's distance, which a true sampler exceeds once in a million."""
    points = np.unique(draws)
    seen = np.searchsorted(np.sort(draws), points, side="right") / len(draws)
    assert np.abs(seen - law.cdf(points.astype("float64"))).max() < 2.7 / len(draws) ** 0.5


def sampler(name, laws, *inputs, dtype="float32", axis=0, **attrs):
    """There is a row of draws for each of `laws`, along `axis`; a single law stands for the whole vector."""

    def check(outputs, before, after):
        assert outputs[0].dtype == dtype
        assert outputs[0].shape == ((COUNT,) if not isinstance(laws, list) else (2, COUNT)[:: 1 - 2 * axis])
        for draws, law in zip(np.atleast_2d(outputs[0].T if axis else outputs[0]), np.atleast_1d(laws)):
            assert_follows(draws, law)

    if dtype != "float32" and "like" not in name and name not in ("_npi_choice", "_sample_multinomial"):
        attrs["dtype"] = dtype
    record(name, None, *inputs, attrs=attrs, dtypes=("float32",), order=0, check=check)


def negative_binomial(mean, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + mean * dispersion)) if dispersion else stats.poisson(mean)


# Each law, and two values for each of its parameters.
LAWS = {
    "uniform": (lambda low, high: stats.uniform(low, high - low), {"low": (-1, 2), "high": (3, 2.5)}),
    "normal": (stats.norm, {"loc": (1, -3), "scale": (2, 0.5)}),
    "gamma": (lambda alpha, beta: stats.gamma(alpha, scale=beta), {"alpha": (3, 0.5), "beta": (2, 0.1)}),
    "exponential": (lambda lam: stats.expon(scale=1 / lam), {"lam": (4, 0.5)}),
    "poisson": (stats.poisson, {"lam": (3, 50)}),
    "negative_binomial": (stats.nbinom, {"k": (3, 10), "p": (0.3, 0.8)}),
    "generalized_negative_binomial": (negative_binomial, {"mu": (4, 2), "alpha": (0.5, 0)}),
}
for name, (law, values) in LAWS.items():
    first = {parameter: pair[0] for parameter, pair in values.items()}
    for dtype in ("float16", "float32", "float64"):
        sampler(f"_random_{name}", law(*first.values()), dtype=dtype, shape=COUNT, **first)
    sampler(f"_random_{name}_like", law(*first.values()), np.zeros(COUNT), dtype="float64", **first)
    sampler(f"_sample_{name}", list(map(law, *values.values())), *map(np.array, values.values()), shape=COUNT)

sampler("_random_randint", stats.randint(-3, 4), dtype="int32", low=-3, high=4, shape=COUNT)
sampler("_random_randint", stats.uniform(-(2.0**62), 2.0**63), dtype="int64", low=-(2**62), high=2**62, shape=COUNT)

PAIR = np.array([0.5, 3], "float32")
for name, law, parameters in [
    ("uniform", lambda low, high: stats.uniform(low, high - low), {"low": -1}),
    ("normal", stats.norm, {"loc": 1}),
    ("logistic", stats.logistic, {"loc": 1}),
    ("gumbel", stats.gumbel_r, {"loc": 1}),
    ("gamma", lambda shape, scale: stats.gamma(shape, scale=scale), {"shape": 2}),
    ("exponential", lambda scale: stats.expon(scale=scale), {}),
    ("rayleigh", lambda scale: stats.rayleigh(scale=scale), {}),
    ("weibull", stats.weibull_min, {}),
    ("pareto", stats.lomax, {}),
    ("powerd", stats.powerlaw, {}),
]:
    last = {"uniform": "high", "weibull": "a", "pareto": "a", "powerd": "a"}.get(name, "scale")
    laws = [law(*parameters.values(), float(value)) for value in PAIR]
    sampler(f"_npi_{name}", laws[1], size=COUNT, **parameters, **{last: 3})
    sampler(f"_npi_{name}", laws, PAIR[:, None], size=(2, COUNT), **parameters, **{last: None})
    if name in ("uniform", "normal"):
        sampler(f"_npi_{name}_n", laws, PAIR, axis=1, size=COUNT, **parameters, **{last: None})

sampler("_npi_bernoulli", stats.bernoulli(0.2), prob=0.2, logit=None, is_logit=False, size=COUNT)
sampler("_npi_bernoulli", [stats.bernoulli(1 / (1 + np.exp(-x))) for x in PAIR], PAIR[:, None], dtype="int32",
        prob=None, logit=None, is_logit=True, size=(2, COUNT))  # fmt: skip

CHANCES = np.array([[0.1, 0, 0.6, 0.3, 0], [0, 0.5, 0, 0.25, 0.25]])
CATEGORICAL = [stats.rv_discrete(values=(range(5), row)) for row in CHANCES]
sampler("_sample_multinomial", CATEGORICAL, CHANCES, dtype="int32", shape=COUNT)
sampler("_npi_choice", CATEGORICAL[0], CHANCES[0], dtype="int64", a=5, size=COUNT, weighted=True)
sampler("_npi_choice", stats.randint(0, 5), CHANCES[0], dtype="int64", a=None, size=COUNT)


def checked(name, check, *inputs, **attrs):
    def run(outputs, before, after):
        check(*outputs)

    record(name, None, *inputs, attrs=attrs, dtypes=("float32",), order=0, check=run)


def check_log_chances(drawn, logs):
    np.testing.assert_allclose(logs, np.log(np.take_along_axis(CHANCES, drawn, 1)))


def check_shuffled(rows):
    assert sorted(rows.tolist()) == np.arange(40).reshape(20, 2).tolist() != rows.tolist()


def check_distinct(drawn):
    assert sorted(drawn) == [0, 2, 3]


def check_zipfian(classes, draws):
    assert all(len(set(row)) == 3 for row in classes.tolist())
    assert draws.min() == 3 < draws.max()
    assert_follows(classes[:, 0], stats.rv_discrete(values=(range(9), np.diff(np.log(np.arange(1, 11))) / np.log(10))))


def check_counts(counts):
    assert (counts.sum(1) == 20).all()
    for column, chance in zip(counts.T, CHANCES[0]):
        assert_follows(column, stats.binom(20, chance))


COVARIANCE = np.array([[2, -1], [-1, 1.5]])


def check_correlated(draws):
    assert draws.shape == (COUNT, 3, 2)
    np.testing.assert_allclose(draws.mean(0), np.arange(6).reshape(3, 2), atol=0.1)
    np.testing.assert_allclose(np.cov(draws.reshape(-1, 6).T), np.kron(np.eye(3), COVARIANCE), atol=0.2)


checked("_sample_multinomial", check_log_chances, CHANCES, shape=50, get_prob=True)
checked("_shuffle", check_shuffled, np.arange(40).reshape(20, 2))
checked("_npi_choice", check_distinct, CHANCES[0], a=5, size=3, weighted=True, replace=False)
checked("_sample_unique_zipfian", check_zipfian, range_max=9, shape=(500, 3))
checked("_npi_multinomial", check_counts, n=20, pvals=tuple(CHANCES[0].tolist()), size=COUNT)
checked("_npi_multinomial", check_counts, CHANCES[0].astype("float32"), n=20, size=COUNT)
checked("_npi_mvn_fallback", check_correlated, np.arange(6.0).reshape(3, 2), COVARIANCE, size=COUNT)

SAMPLES, FRACTIONS = positive(2, 3), floats(2, low=0.2, high=0.8)
COUNTS = np.array([[0.0, 1, 4], [7, 2, 0]])
for name, law, samples, *parameters in [
    ("uniform", LAWS["uniform"][0], SAMPLES, floats(2, low=-1, high=0), floats(2, low=3, high=5)),
    ("normal", stats.norm, SAMPLES, floats(2), positive(2)),
    ("gamma", lambda alpha, rate: stats.gamma(alpha, scale=1 / rate), SAMPLES, positive(2), positive(2)),
    ("exponential", LAWS["exponential"][0], SAMPLES, positive(2)),
    ("poisson", stats.poisson, COUNTS, positive(2)),
    ("negative_binomial", stats.nbinom, COUNTS, positive(2), FRACTIONS),
    ("generalized_negative_binomial", lambda mu, alpha: stats.nbinom(1 / alpha, 1 / (1 + mu * alpha)), COUNTS,
     positive(2), FRACTIONS),
]:  # fmt: skip
    for is_log in (False, True):
        method = ("log" if is_log else "") + ("pmf" if samples is COUNTS else "pdf")

        def density(x, *parameters, law=law, method=method):
            return getattr(law(*[one[:, None] for one in parameters]), method)(x)

        record(f"_random_pdf_{name}", density, samples, *parameters, attrs={"is_log": is_log},
               result_dtype="float64" if samples is COUNTS else None)  # fmt: skip

SIMPLEX = np.random.default_rng(0).dirichlet([1, 1, 1], (2, 4))
record("_random_pdf_dirichlet", lambda x, alpha: [np.array([stats.dirichlet(a).pdf(v.T) for v, a in zip(x, alpha)])],
       SIMPLEX, positive(2, 3), result_dtype="float64")  # fmt: skip
