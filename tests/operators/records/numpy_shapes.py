import numpy as np

from support.records import NUMBERS, floats, record

CUBE, MATRIX, VECTOR = floats(2, 3, 4), floats(3, 4), floats(4)


def created(name, expected, dtype="float32", **attrs):
    record(f"_npi_{name}", lambda: expected, attrs=attrs, dtypes=(dtype,))


created("zeros", np.zeros((2, 0)), shape=(2, 0))
created("ones", np.ones(()), shape=())
created("arange", np.arange(1, 4, 0.4), start=1, stop=4, step=0.4)
record("_npi_arange", lambda: np.arange(2**60, 2**60 - 7, -3), dtypes=("int64",),
       attrs={"start": 2**60, "stop": 2**60 - 7, "step": -3, "dtype": "int64"})  # fmt: skip
created("logspace", np.logspace(0, 2, 5, False, 3), start=0, stop=2, num=5, endpoint=False, base=3)
created("eye", np.eye(3, 4, 1), N=3, M=4, k=1)
created("identity", np.eye(3), shape=(3, 3))
created("indices", np.indices((2, 3)), "int32", dimensions=(2, 3))
for window in ("hanning", "hamming", "blackman"):
    created(window, getattr(np, window)(7), M=7)
record("_npi_full_like", lambda x: np.full_like(x, 3), MATRIX, attrs={"fill_value": 3}, dtypes=NUMBERS, order=1)
record(
    "_npi_diag_indices_from", lambda x: np.stack(np.diag_indices_from(x)), floats(3, 3), result_dtype="int64", order=0
)

record("_np_reshape", lambda x: x.reshape(-1, 2), CUBE, attrs={"newshape": (-1, 2)}, dtypes=NUMBERS)
record("_np_reshape", lambda x: x.reshape(-1, 2, order="F"), CUBE, attrs={"newshape": (-1, 2), "order": "F"})
record(
    "_npx_reshape", lambda x: x.reshape(2, 6, 2, 2), floats(2, 1, 3, 2, 4), attrs={"newshape": (-2, -3, -5, -6, 2, -1)}
)
record("_npx_reshape", lambda x: x.reshape(2, 12), CUBE, attrs={"newshape": (-4, -5), "reverse": True})
record("_np_transpose", np.transpose, CUBE)
record("_np_transpose", lambda x: x.transpose(1, -1, 0), CUBE, attrs={"axes": (1, -1, 0)})
record(
    "_np_moveaxis", lambda x: np.moveaxis(x, (0, 1), (-1, 0)), CUBE, attrs={"source": (0, 1), "destination": (-1, 0)}
)
record("_np_squeeze", np.squeeze, floats(2, 1, 3, 1))
record("_npi_broadcast_to", lambda x: np.broadcast_to(x, (2, 3, 4)), floats(3, 1), attrs={"shape": (2, -2, 4)})
for rank in (1, 2, 3):
    record(f"_np_atleast_{rank}d", lambda *x, rank=rank: list(getattr(np, f"atleast_{rank}d")(*x)),
           VECTOR, floats(), MATRIX, attrs={"num_args": 3})  # fmt: skip

record("_npi_concatenate", lambda *x: np.concatenate(x, 1), MATRIX, floats(3, 2), attrs={"axis": 1}, dtypes=NUMBERS)
record("_npi_concatenate", lambda *x: np.concatenate(x, None), MATRIX, VECTOR, attrs={"axis": None})
record("_npi_stack", lambda *x: np.stack(x, -1), MATRIX, MATRIX, attrs={"axis": -1})
for name in ("vstack", "hstack", "dstack", "column_stack"):
    for part in (VECTOR, MATRIX):
        record(f"_npi_{name}", lambda *x, name=name: getattr(np, name)(x), part, part)
record("_npi_hsplit", lambda x: np.hsplit(x, 2), MATRIX, attrs={"indices": (), "sections": 2})
record("_npi_dsplit", lambda x: np.dsplit(x, [1, 3]), CUBE, attrs={"indices": (0, 1, 3), "axis": 2})

record("_npi_flip", np.flip, CUBE, dtypes=NUMBERS)
record("_np_roll", lambda x: np.roll(x, (1, -5), (1, 2)), CUBE, attrs={"shift": (1, -5), "axis": (1, 2)})
record("_np_roll", lambda x: np.roll(x, 5), MATRIX, attrs={"shift": 5})
for k in range(-1, 3):
    record("_npi_rot90", lambda x, k=k: np.rot90(x, k, (2, 1)), CUBE, attrs={"k": k, "axes": (2, 1)}, order=1)
WIDTHS = ((0, 0), (4, 1), (0, 2))
for mode in ("edge", "reflect", "symmetric", "maximum", "minimum"):
    record(
        "_npi_pad",
        lambda x, mode=mode: np.pad(x, WIDTHS, mode),
        CUBE,
        attrs={"pad_width": WIDTHS, "mode": mode},
        order=1,
    )
record(
    "_npi_pad", lambda x: np.pad(x, (1, 2), constant_values=3), MATRIX, attrs={"pad_width": (1, 2), "constant_value": 3}
)

record("_np_diag", lambda x: np.diag(x, -1), VECTOR, attrs={"k": -1})
record("_np_diag", lambda x: np.diag(x, 1), MATRIX, attrs={"k": 1}, batched=())
record("_np_diagflat", np.diagflat, floats(2, 2))
record("_np_diagonal", lambda x: x.diagonal(1, 1, 2), CUBE, attrs={"offset": 1, "axis1": 1, "axis2": 2})
record("_np_trace", lambda x: x.trace(-1, 2, 1), CUBE, attrs={"offset": -1, "axis1": 2, "axis2": 1}, dtypes=NUMBERS)
record("_npi_tril", lambda x: np.tril(x, -1), CUBE, attrs={"k": -1}, dtypes=NUMBERS)

record("_npi_delete", lambda x: np.delete(x, -1, 1), MATRIX, attrs={"int_ind": -1, "axis": 1})
record("_npi_delete", lambda x: np.delete(x, slice(1, None, 2), 1), MATRIX, attrs={"start": 1, "step": 2, "axis": 1})
record("_npi_delete", lambda x, at: np.delete(x, at, 1), MATRIX, np.array([3, 0, 3]), attrs={"axis": 1})
record(
    "_npi_insert_scalar",
    lambda x, new: np.insert(x, -1, new, 1),
    MATRIX,
    floats(2, 3),
    attrs={"int_ind": -1, "axis": 1},
)
record(
    "_npi_insert_slice",
    lambda x: np.insert(x, slice(None, None, 2), 7, 1),
    MATRIX,
    attrs={"step": 2, "val": 7, "axis": 1},
)
record("_npi_insert_tensor", lambda x, new, at: np.insert(x, at, new, 1), MATRIX, floats(3), np.array([4, 0, -1]),
       attrs={"axis": 1})  # fmt: skip

MASK = np.array([True, False, True])


def masked(x, mask, value):
    x = x.copy()
    x[:, mask] = value
    return x


record(
    "_npi_boolean_mask_assign_scalar",
    lambda x, mask: masked(x, mask, 5),
    CUBE,
    MASK,
    attrs={"value": 5, "start_axis": 1},
)
for value in (floats(2, 4), VECTOR):
    record("_npi_boolean_mask_assign_tensor", masked, CUBE, MASK, value, attrs={"start_axis": 1})
