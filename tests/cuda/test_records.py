"""Every operator's record: values in each dtype, and gradients, against the CPU."""

import pytest

from glueball.backends.cuda import plain
from support.cuda.comparing import check
from support.record_calls import call, derivatives, draw, each, to_arrays, varying


@pytest.fixture(autouse=True)
def cupy_at_any_size(monkeypatch):
    """The records are so small that NumPy would get them all."""
    monkeypatch.setattr(plain, "FEWEST_ELEMENTS", 1)


@each()
def test_values(record):
    def compute(dtype):
        arrays = to_arrays(draw(record, dtype))
        return [*call(record, arrays), *arrays]

    for dtype in record.dtypes:
        check(lambda dtype=dtype: compute(dtype), dtype)


@each(lambda record: (record.order or record.gradient) and varying(record))
def test_gradients(record):
    dtype = record.usual_dtype
    check(lambda: derivatives(record, draw(record, dtype), 1)[1], dtype)
