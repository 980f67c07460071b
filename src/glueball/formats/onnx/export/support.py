"""Which operators export. All do that are not named here, which the tests hold against the operators' records."""

from glueball.ops import OPERATORS, Attributes, Operator
from glueball.ops.record import REQUIRED

_NEVER = {
    "they run Python code": "Custom _npi_share_memory _contrib_RROIAlign _cvcopyMakeBorder",
    "they read values on the host": "_onnx_by_value _onnx_on_host",
    "they need a factorization": """
        _linalg_syevd _linalg_gelqf _npi_eig _npi_eigh _npi_eigvals _npi_eigvalsh _npi_svd _npi_pinv
        _npi_pinv_scalar_rcond""",
    "they draw by rejection": """
        _random_gamma _random_gamma_like _sample_gamma _npi_gamma _random_poisson _random_poisson_like _sample_poisson
        _random_negative_binomial _random_negative_binomial_like _sample_negative_binomial
        _random_generalized_negative_binomial _random_generalized_negative_binomial_like
        _sample_generalized_negative_binomial _sample_unique_zipfian _npi_choice _npi_multinomial""",
}


def supported_operators() -> list[str]:
    """With their aliases. Some attributes or dtypes may still be refused."""
    never = {OPERATORS.get(name) for names in _NEVER.values() for name in names.split()}
    return sorted(name for name, operator in OPERATORS.items() if operator not in never and not _keeps_state(operator))


def _keeps_state(operator: Operator) -> bool:
    if "subgraphs" in operator.attributes:
        return False  # that is up to what it holds
    usual = {name: 1 if one.default is REQUIRED else one.default for name, one in operator.attributes.items()}
    return operator.mutates_in == "forward" and bool(operator.mutated_inputs(Attributes(**usual)))
