import os

import numpy as np
import pytest

from downstream.harness import all_scenarios

TOLERANCE = 1e-3  # relative to each number, plus as much of its array's mean magnitude

CASES = [
    pytest.param(scenario, variant, id=f"{scenario.name}-{variant}")
    for scenario in all_scenarios(os.environ.get("ONLY", "").split())
    for variant in scenario.variants
]


@pytest.mark.parametrize(("scenario", "variant"), CASES)
def test_results_are_the_real_mxnets(scenario, variant):
    with np.load(scenario.fixture) as fixture:
        expected = {key: fixture[key] for key in fixture if key.startswith(f"{variant}/")}
    results = scenario.run(variant)
    assert expected
    assert results.keys() == expected.keys()
    for key, wanted in expected.items():
        assert (results[key].shape, results[key].dtype) == (wanted.shape, wanted.dtype), key
        if wanted.dtype.kind == "f":
            finite = np.abs(wanted[np.isfinite(wanted)].astype(np.float64))
            scale = finite.mean() if finite.size else 0
            np.testing.assert_allclose(results[key], wanted, rtol=TOLERANCE, atol=TOLERANCE * scale, err_msg=key)
        else:
            np.testing.assert_array_equal(results[key], wanted, err_msg=key)
