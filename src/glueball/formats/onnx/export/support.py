"""Which operators export. All do that are not named here, which the tests hold against the operators' records."""

from glueball.ops import OPERATORS

_NEVER = {
    "it runs Python code": "Custom",
    "they concern memory, and give nothing that a model could": "_npi_share_memory reset_arrays",
    "they read values on the host": "_onnx_by_value _onnx_on_host",
    "it searches on the host": "_contrib_calibrate_entropy",
    "the order of their results is LAPACK's own": "_npi_eig _npi_eigvals",
}


def supported_operators() -> list[str]:
    """With their aliases. Some attributes or dtypes may still be refused."""
    never = {OPERATORS[name] for names in _NEVER.values() for name in names.split()}
    return sorted(name for name, operator in OPERATORS.items() if operator not in never)
