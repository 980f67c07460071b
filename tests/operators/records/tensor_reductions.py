"""Reductions, running sums, ordering and products."""

import numpy as np
import scipy.linalg

from support.records import FLOATS, NUMBERS, floats, record

CUBE, MATRIX = floats(2, 3, 4), floats(3, 5)
WITH_NAN = np.array([[1, np.nan, 3], [np.nan, np.nan, np.nan], [2, 0.5, -1]])

for name, reduce in {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
    "nansum": np.nansum,
    "nanprod": np.nanprod,
    "_square_sum": lambda x, *args, **kwargs: np.sum(x * x, *args, **kwargs),
}.items():
    record(name, reduce, floats(2, 3), dtypes=NUMBERS)
    record(
        name,
        lambda x, reduce=reduce: reduce(x, 1, keepdims=True),
        CUBE,
        attrs={"axis": (0, -1), "exclude": True, "keepdims": True},
    )
record("nansum", lambda x: np.nansum(x, 1), WITH_NAN, attrs={"axis": 1}, dtypes=("float64",))
record("nanprod", lambda x: np.nanprod(x, 1), WITH_NAN, attrs={"axis": 1}, dtypes=("float64",))

for name, locate in {"argmax": np.argmax, "argmin": np.argmin}.items():
    record(name, locate, CUBE, dtypes=NUMBERS)
    record(name, lambda x, locate=locate: locate(x, -2, keepdims=True), CUBE, attrs={"axis": -2, "keepdims": True})
record("argmax_channel", lambda x: x.argmax(1), MATRIX)

record("norm", lambda x: np.linalg.norm(x.ravel()), CUBE)
record("norm", lambda x: np.abs(x).sum((0, 2), keepdims=True), CUBE, attrs={"ord": 1, "axis": (0, 2), "keepdims": True})
record(
    "norm",
    lambda x: np.linalg.norm(x, axis=-1),
    CUBE,
    attrs={"axis": -1, "out_dtype": "float64"},
    dtypes=NUMBERS,
    result_dtype="float64",
)
record("moments", lambda x: [x.mean(), x.var()], CUBE)
record(
    "moments",
    lambda x: [x.mean((0, 2), keepdims=True), x.var((0, 2), keepdims=True)],
    floats(2, 3, 4, low=1000, high=1002),
    attrs={"axes": (0, 2), "keepdims": True},
    dtypes=("float32", "float64"),
)
record("cumsum", np.cumsum, CUBE, dtypes=NUMBERS)
record("cumsum", lambda x: x.cumsum(-2), CUBE, attrs={"axis": -2, "dtype": "float64"}, result_dtype="float64")


def largest_first(x, axis):
    return np.argsort(-x.astype(float), axis, kind="stable")


record("sort", np.sort, CUBE, dtypes=NUMBERS)
record("sort", lambda x: np.sort(x, None)[::-1], CUBE, attrs={"axis": None, "is_ascend": False}, dtypes=NUMBERS)
record("argsort", lambda x: np.argsort(x, kind="stable"), CUBE, dtypes=NUMBERS, result_dtype="float32", order=0)
record(
    "argsort",
    lambda x: largest_first(x, 0),
    floats(9, 2),
    attrs={"axis": 0, "is_ascend": False, "dtype": "int32"},
    dtypes=NUMBERS,
    result_dtype="int32",
    order=0,
)
record("topk", lambda x: largest_first(x, 1)[:, :1], MATRIX, dtypes=NUMBERS, result_dtype="float32", order=0)
record(
    "topk",
    lambda x: [np.sort(x, 1)[:, :2], np.argsort(x, 1, kind="stable")[:, :2]],
    CUBE,
    attrs={"axis": 1, "k": 2, "ret_typ": "both", "is_ascend": True, "dtype": "int64"},
    dtypes=NUMBERS,
    result_dtype=[None, "int64"],
)
record("topk", lambda x: -np.sort(-x), MATRIX, attrs={"k": 0, "ret_typ": "value"})
record("topk", lambda x: x >= np.sort(x, None)[-4], MATRIX, attrs={"axis": None, "k": 4, "ret_typ": "mask"})

record(
    "_histogram",
    lambda x: list(np.histogram(x, 4, (-1, 1))),
    CUBE,
    attrs={"bin_cnt": 4, "range": (-1, 1)},
    result_dtype=["int64", None],
    order=0,
)
record(
    "_histogram",
    lambda x, edges: list(np.histogram(x, edges)),
    CUBE,
    np.array([-1, 0, 0.25, 2]),
    result_dtype=["int64", "float64"],
    order=0,
)

record("dot", np.dot, floats(3), floats(3), batched=(0, 1), dtypes=NUMBERS)
record("dot", np.dot, MATRIX, floats(5))
record("dot", lambda a, b: np.tensordot(a, b, 1), CUBE, floats(4, 2, 3), dtypes=(*FLOATS, "int32"))
record(
    "dot",
    lambda a, b: np.einsum("kab,cdk->abcd", a, b),
    CUBE,
    floats(3, 5, 2),
    attrs={"transpose_a": True, "transpose_b": True},
    batched=(1,),
)
record("batch_dot", np.matmul, floats(2, 2, 3, 4), floats(2, 2, 4, 5), batched=(0, 1))
record(
    "batch_dot",
    lambda a, b: np.einsum("nki,njk->nij", a, b),
    CUBE,
    floats(2, 5, 3),
    attrs={"transpose_a": True, "transpose_b": True},
    batched=(0, 1),
)
record(
    "khatri_rao",
    lambda a, b, c: scipy.linalg.khatri_rao(scipy.linalg.khatri_rao(a, b), c),
    floats(2, 3),
    floats(4, 3),
    floats(2, 3),
)
