import numpy as np

from support.records import NUMBERS, floats, positive, record

CUBE, MATRIX = floats(2, 3, 4), floats(3, 4)

for name in ("sum", "prod", "max", "min"):
    fold = getattr(np, name)
    record(f"_np_{name}", lambda x, fold=fold: fold(x, (0, 2)), floats(2, 3, 2), attrs={"axis": (0, 2)}, dtypes=NUMBERS)
    record(f"_np_{name}", lambda x, fold=fold: fold(x, initial=0.7), MATRIX, attrs={"initial": 0.7})
record("_np_sum", lambda x: x.sum(()), MATRIX, attrs={"axis": ()})
record("_np_sum", np.sum, MATRIX, dtypes=("bool",), result_dtype="int64", order=0)
for name in ("any", "all"):
    record(f"_np_{name}", lambda x, name=name: getattr(np, name)(x, 1), np.array([[0, 0], [0, 2], [1, 3]]),
           attrs={"axis": 1}, dtypes=("bool",))  # fmt: skip
for name in ("argmax", "argmin"):
    for axis in (None, 1):
        record(f"_npi_{name}", lambda x, name=name, axis=axis: getattr(np, name)(x, axis), CUBE, attrs={"axis": axis},
               dtypes=NUMBERS, result_dtype="int64", order=0)  # fmt: skip

record("_npi_mean", lambda x: x.mean(1, keepdims=True), CUBE, attrs={"axis": 1, "keepdims": True})
record("_npi_mean", np.mean, CUBE, dtypes=("int8", "int64", "bool"), result_dtype="float32", order=0)
record("_npi_var", lambda x: x.var((0, 1), ddof=1), CUBE, attrs={"axis": (0, 1), "ddof": 1})
record("_npi_std", np.std, CUBE)
record("_npi_std", np.std, CUBE, dtypes=("int32",), result_dtype="float32", order=0)
record("_npi_average", lambda x, w: list(np.average(x, 1, w, returned=True)), CUBE, positive(3),
       attrs={"axis": 1, "returned": True})  # fmt: skip
record("_npi_average", lambda x, w: np.average(x, weights=w), MATRIX, positive(3, 4))
record("_npi_average", np.mean, MATRIX, attrs={"weighted": False})

record("_npi_cumprod", lambda x: x.cumprod(1), MATRIX, attrs={"axis": 1}, dtypes=NUMBERS)
record("_npi_cumprod", np.cumprod, floats(2, 3))
record("_npi_diff", lambda x: np.diff(x, 2), MATRIX, attrs={"n": 2}, dtypes=(*NUMBERS, "bool"))
record("_npi_ediff1d", lambda x, end: np.ediff1d(x, end, 3), MATRIX, floats(2),
       attrs={"to_end_arr_given": True, "to_begin_scalar": 3})  # fmt: skip

for method in ("linear", "lower", "higher", "midpoint", "nearest"):
    record("_npi_percentile", lambda x, q, method=method: np.percentile(x, q, (1, 2), method=method), CUBE,
           np.array([0, 35, 50, 100.0]), attrs={"axis": (1, 2), "interpolation": method})  # fmt: skip
record(
    "_npi_percentile", lambda x: np.percentile(x, 40, keepdims=True), MATRIX, attrs={"q_scalar": 40, "keepdims": True}
)

BINS = np.array([3, 0, 3, 1])
record("_npi_bincount", lambda x: np.bincount(x, minlength=6), BINS, attrs={"minlength": 6}, dtypes=("int64",))
record("_npi_bincount", np.bincount, BINS, floats(4), attrs={"has_weights": True})
record("_npi_unique", lambda x: list(np.unique(x, True, True, True)), BINS, dtypes=("int64",),
       attrs={"return_index": True, "return_inverse": True, "return_counts": True})  # fmt: skip
record(
    "_npi_unique",
    lambda x: np.unique(x, axis=1),
    np.array([[2, 1, 2], [0, 5, 0]]),
    attrs={"axis": 1},
    dtypes=("int64",),
)
record("_npi_unique", np.unique, floats(5))
record("_npx_nonzero", np.argwhere, np.array([[0, 2, 0], [1, 0, 3]]), dtypes=("int64",))
record("_npx_constraint_check", np.all, np.ones((2, 2), bool), dtypes=("bool",))
record("_npi_share_memory", np.shares_memory, MATRIX, MATRIX, result_dtype="bool", order=0)

for left, right in [((2, 3, 4), (2, 4, 2)), ((3, 4), (4,)), ((4,), (4,))]:
    record("_np_dot", np.dot, floats(*left), floats(*right), dtypes=NUMBERS)
    record("_npi_matmul", np.matmul, floats(*left), floats(*right), dtypes=NUMBERS)
record("_npi_matmul", np.matmul, floats(4), floats(2, 4, 3), batched=(1,))
record("_npi_tensordot", lambda a, b: np.tensordot(a, b, ((2, 1), (0, 2))), CUBE, floats(4, 2, 3),
       attrs={"a_axes_summed": (2, 1), "b_axes_summed": (0, 2)})  # fmt: skip
record("_npi_tensordot_int_axes", np.tensordot, CUBE, floats(3, 4, 2), attrs={"axes": 2})
for subscripts, shapes in {
    "bij,bjk->bik": [(2, 3, 4), (2, 4, 2)],
    "b...j,jk,kl": [(2, 3, 4), (4, 2), (2, 3)],
    "bii,j->jb": [(2, 3, 3), (4,)],
    "...i,...i->...": [(2, 1, 3), (4, 3)],
    "ij->": [(2, 3)],
}.items():
    record("_npi_einsum", lambda *x, subscripts=subscripts: np.einsum(subscripts, *x),
           *(floats(*shape) for shape in shapes), attrs={"subscripts": subscripts})  # fmt: skip
