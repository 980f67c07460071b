"""Cases for optimizer updates, samplers and densities."""

from glueball.cli.opperf.cases import MATRIX, Input, between, case, literal, remaining_in, whole
from glueball.ops.record import REQUIRED

M, HALF, ONE = MATRIX, between(0.1, 0.9, MATRIX, "float16"), literal(1)
SETTINGS = {"lr": 0.01, "wd": 1e-4, "t": 3, "eta": 1}

case("_sparse_adagrad_update", M, M, M, lr=0.01, out=[0])
case("_contrib_group_adagrad_update", M, M, (512, 1), lr=0.01, out=[0])
case("rmspropalex_update", M, M, between(1, 2, M), M, M, lr=0.01, out=[0])
case("mp_lamb_update_phase1", HALF, HALF, M, M, M, t=3, wd=1e-4)
for operator in remaining_in("optimizers.single"):
    special = dict.fromkeys(("r1", "r2", "rescale_grad"), ONE)
    if "weight32" in operator.declared_inputs:
        special |= {"weight": HALF, "grad": HALF}
    required = {name: SETTINGS[name] for name, one in operator.attributes.items() if one.default is REQUIRED}
    case(operator.name, *[special.get(name, M) for name in operator.declared_inputs], out=[0], **required)


def update_of_two(name: str, per_weight: list, *trailing: object, **attributes: object) -> None:
    case(name, *per_weight, *per_weight, *trailing, out=[0, len(per_weight)], **attributes)


RATES = (0.01, 0.01)
for kind, group in (("", [M, M]), ("mp_", [HALF, HALF, M])):
    for rule, arrays in (("sgd", group), ("sgd_mom", [*group, M])):
        update_of_two(f"multi_{kind}{rule}_update", arrays, lrs=RATES, wds=RATES, num_weights=2)
        update_of_two(f"preloaded_multi_{kind}{rule}_update", arrays, (2,), (2,), num_weights=2)
    moments = [*group, M, M]
    update_of_two(f"_multi_{kind}adamw_update", moments, ONE, lrs=RATES, wds=RATES, etas=(1, 1), num_weights=2)
    update_of_two(
        f"_multi_{kind}lamb_update", moments, learning_rates=RATES, wds=RATES, step_count=(3, 3), num_tensors=2
    )
case("multi_sum_sq multi_all_finite reset_arrays", M, M, num_arrays=2)
case("multi_lars", *[(160,)] * 4, eta=0.001, eps=1e-8)
case("all_finite", M)

DRAWS, SETS = (256, 512), (256,)
PARAMETERS: dict[str, list[Input | tuple[int, ...]]] = {
    "uniform": [between(0, 0.1, SETS), between(1, 2, SETS)],
    "normal": [SETS, SETS],
    "gamma": [between(0.5, 4, SETS), SETS],
    "exponential": [SETS],
    "poisson": [between(1, 8, SETS)],
    "negative_binomial": [whole(5, SETS, low=1), SETS],
    "generalized_negative_binomial": [between(1, 8, SETS), SETS],
}
for name, parameters in PARAMETERS.items():
    attributes = {"k": 3, "p": 0.5} if name == "negative_binomial" else {}
    case(f"_random_{name}", shape=DRAWS, **attributes)
    case(f"_random_{name}_like", DRAWS, **attributes)
    case(f"_sample_{name}", *parameters, shape=512)
    case(f"_random_pdf_{name}", whole(8, DRAWS) if "poisson" in name or "binomial" in name else DRAWS, *parameters)
case("_random_pdf_dirichlet", Input("probabilities", (256, 64, 8), (2,)), (256, 8))
case("_random_randint", low=0, high=1000, shape=M)
case("_sample_multinomial", Input("probabilities", (256, 1000), (1,)), shape=16)
case("_shuffle", M)
case("_shuffle", (1 << 18,), note="a vector")
case("_sample_unique_zipfian", range_max=800000, shape=(1, 8192))

case("_npi_uniform _npi_uniform_n", low=0, high=1, size=DRAWS)
case("_npi_normal _npi_normal_n _npi_logistic _npi_gumbel", loc=0, scale=1, size=DRAWS)
case("_npi_gamma", shape=2, scale=1, size=DRAWS)
case("_npi_exponential _npi_rayleigh", scale=1, size=DRAWS)
case("_npi_weibull _npi_pareto _npi_powerd", a=3, size=DRAWS)
case("_npi_bernoulli", prob=0.3, logit="None", is_logit=False, size=DRAWS)
case("_npi_choice", a=1000, size=DRAWS, replace=True, weighted=False)
case("_npi_multinomial", n=20, pvals=(0.125,) * 8, size=(8192,))
case("_npi_mvn_fallback", (16,), Input("positive_definite", (16, 16)), size=(8192,))
