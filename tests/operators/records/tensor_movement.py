"""Operators that make arrays, or move and select their elements."""

import itertools

import numpy as np

from support.records import floats, record

CUBE, MATRIX, IMAGES = floats(2, 3, 4), floats(3, 5), floats(2, 8, 2, 4)


def moving(name, formula, *inputs, batched=(0,), **attrs):
    """These operators are linear and never look at the dtype."""
    record(name, formula, *inputs, attrs=attrs, batched=batched, dtypes=("float16", "uint8", "int64", "float32"))


def making(name, expected, dtype="float32", **attrs):
    given = {} if dtype == "float32" else {"dtype": dtype}
    record(name, lambda: np.asarray(expected), attrs=attrs | given, dtypes=(dtype,))


def assigned(x, key, value):
    x = np.array(x)
    x[key] = value
    return x


making("_zeros", np.zeros((2, 3)), shape=(2, 3))
making("_zeros_without_dtype", np.zeros(2), shape=2)
making("_ones", np.ones((2, 3)), "int8", shape=(2, 3))
making("_set_value", [2.5] * 2, "float32", shape=2, src=2.5)
making("_full", [2**53 + 1] * 2, "int64", shape=2, value=2**53 + 1)
making("_arange", [0, 1, 2], start=3)
making("_arange", [1, 1, 0.25, 0.25, -0.5, -0.5], start=1, stop=-1, step=-0.75, repeat=2)
making("_arange", [2**60, 2**60 + 1], "int64", start=2**60, stop=2**60 + 2, step=1.0)
making("_linspace", [1, 1.5, 2], start=1, stop=2, num=3)
making("_linspace", [1], start=1, stop=2, num=1)
making("_linspace", [0, 2, 5, 7], "int32", start=0, stop=10, num=4, endpoint=False)
making("_eye", np.eye(3), N=3)
making("_eye", np.eye(3, 4, -1), "uint8", N=3, M=4, k=-1)
record("shape_array", lambda x: np.array(x.shape), CUBE, result_dtype="int64", order=0)
record("size_array", lambda x: np.array([x.size]), CUBE, result_dtype="int64", order=0)

moving("Reshape", lambda x: x.reshape(2, 12), CUBE, shape=(0, -1))
moving("Reshape", lambda x: x.reshape(6, 2, 2), CUBE, shape=(-3, -4, -1, 2))
moving("Reshape", lambda x: x.reshape(2, 3, 4, 1), CUBE, shape=(-2, 1))
moving("Reshape", lambda x: x.reshape(6, 4), CUBE, shape=(-1, 0), reverse=True)
moving("Reshape", lambda x: x.reshape(2, 6, 2), CUBE, target_shape=(9, 0, 2), keep_highest=True)
moving("reshape_like", lambda a, b: a.reshape(4, 6), CUBE, floats(4, 6))
moving("reshape_like", lambda a, b: a.reshape(2, 6, 2), CUBE, floats(6, 2, 5), lhs_begin=1, rhs_end=-1)
moving("Flatten", lambda x: x.reshape(2, 12), CUBE)
moving("expand_dims", lambda x: x[..., None], CUBE, axis=-1)
moving("squeeze", np.squeeze, floats(1, 3, 1), batched=())
moving("squeeze", lambda x: x[:, :, 0], floats(2, 1, 1), axis=-1)
moving("transpose", np.transpose, CUBE)
moving("transpose", lambda x: x.transpose(1, 2, 0), CUBE, axes=(1, 2, 0))
moving("SwapAxis", lambda x: x.swapaxes(0, 2), CUBE, dim2=-1)
moving("reverse", lambda x: x[::-1, :, ::-1], CUBE, axis=(0, 2))


def blocks_as_channels(x):
    return np.concatenate([x[:, :, row::2, column::2] for row, column in itertools.product(range(2), repeat=2)], 1)


def channels_as_blocks(x):
    result = np.empty((2, 2, 4, 8), x.dtype)
    for (row, column), part in zip(itertools.product(range(2), repeat=2), np.split(x, 4, 1)):
        result[:, :, row::2, column::2] = part
    return result


moving("space_to_depth", blocks_as_channels, IMAGES, block_size=2)
moving("depth_to_space", channels_as_blocks, IMAGES, block_size=2)

moving("broadcast_to", lambda x: np.broadcast_to(x, (2, 3, 4)), floats(2, 1, 1), shape=(0, 3, 4))
moving("broadcast_axis", lambda x: np.broadcast_to(x, (2, 3, 4)), floats(2, 1, 1), axis=(1, 2), size=(3, 4))
moving("broadcast_like", lambda a, b: np.broadcast_to(a, b.shape), floats(1, 3, 1), CUBE, batched=(1,))
moving("broadcast_like", lambda a, b: a.repeat(4, 1), floats(5, 1), CUBE, lhs_axes=(-1,), rhs_axes=(2,))
moving("repeat", lambda x: x.repeat(2), CUBE, repeats=2)
moving("repeat", lambda x: x.repeat(3, 1), CUBE, repeats=3, axis=-2)
moving("tile", lambda x: np.tile(x, (3, 2, 2)), floats(2, 3, 2), reps=(3, 2, 2))
moving("tile", lambda x: np.tile(x, (2, 1, 3)), MATRIX, reps=(2, 1, 3))
moving("tile", lambda x: np.tile(x, 2), MATRIX, reps=2)
WIDTHS = ((0, 0), (0, 0), (1, 0), (2, 3))
moving(
    "Pad",
    lambda x: np.pad(x, WIDTHS, constant_values=7),
    IMAGES,
    mode="constant",
    pad_width=sum(WIDTHS, ()),
    constant_value=7,
)
for mode in ("edge", "reflect"):
    moving("Pad", lambda x, mode=mode: np.pad(x, WIDTHS, mode), IMAGES, mode=mode, pad_width=sum(WIDTHS, ()))

REGION = {"begin": (None, -1), "end": (None, 0), "step": (None, -2)}
moving("slice", lambda x: x[:, -1:0:-2], MATRIX, **REGION)
moving("slice", lambda x: x[1:9], MATRIX, begin=1, end=9)
moving("slice", lambda x: x[1:, :2], MATRIX, begin=(1, 0), end=(None, 2), step=None)
moving("_slice_assign", lambda x, y: assigned(x, np.s_[:, -1:0:-2], y), MATRIX, floats(3, 2), **REGION)
moving("_slice_assign_scalar", lambda x: assigned(x, np.s_[:, -1:0:-2], 7), MATRIX, scalar=7, **REGION)
moving("slice_axis", lambda x: x[:, -2:], CUBE, axis=1, begin=-2, end=None)
moving("slice_like", lambda a, b: a[:2, :3], MATRIX, floats(2, 3))
moving("slice_like", lambda a, b: a[:, :3], MATRIX, CUBE, axes=(-1,))
moving("Concat", lambda *parts: np.concatenate(parts, 1), MATRIX, floats(3, 2), batched=(0, 1))
moving("stack", lambda *parts: np.stack(parts, -1), MATRIX, MATRIX, axis=-1, batched=(0, 1))
moving("SliceChannel", lambda x: np.split(x, 2, 2), CUBE, num_outputs=2, axis=-1)
moving("SliceChannel", lambda x: list(x.swapaxes(0, 1)), CUBE, num_outputs=3, squeeze_axis=True)
moving("_split_v2", lambda x: np.split(x, [1, 4], 1), MATRIX, indices=(0, 1, 4))
moving("_split_v2", lambda x: np.array_split(x, 3, 1), MATRIX, indices=(), sections=3)
moving("_split_v2", lambda x: [x[:, :3], x[:, 3:], x[:, 5:]], MATRIX, indices=(0, -2, 9))
moving("diag", lambda x: np.diag(x, -2), floats(3), k=-2)
moving("diag", lambda x: np.diag(x, 3), MATRIX, k=3, batched=())
moving("diag", lambda x: np.diagonal(x, -1, 2, 1), CUBE, k=-1, axis1=-1, axis2=1)

INDICES = np.array([[0, 4], [-1, 7]], "float32")
for mode in ("clip", "wrap"):
    moving("take", lambda x, i, mode=mode: x.take(i.astype(int), 1, mode=mode), MATRIX, INDICES, axis=1, mode=mode)
moving("take", lambda x, i: x[i], MATRIX, np.array([-3, 2, 2]), mode="raise", batched=(1,))
moving("pick", lambda x, i: x[range(3), [1, 4, 0]], MATRIX, np.array([1, 9, -2], "float32"), batched=(0, 1))
moving("pick", lambda x, i: x[i % 3, range(5)][None], MATRIX, np.arange(5), axis=0, keepdims=True, mode="wrap")
moving("batch_take", lambda x, i: x[range(3), i], MATRIX, np.array([1, 4, 0], "int32"), batched=(0, 1))
moving(
    "fill_element_0index",
    lambda x, values, i: assigned(x, (range(3), [1, 4, 0]), values),
    MATRIX,
    floats(3),
    np.array([1, 4, 0], "float32"),
    batched=(0, 1, 2),
)
moving("_onehot_encode", lambda i, x: np.eye(5)[[1, 4, 0]], np.array([1, 4, 0], "float32"), MATRIX, batched=(0, 1))
for name, sparsity in (("Embedding", {}), ("Embedding", {"sparse_grad": True}), ("_contrib_SparseEmbedding", {})):
    record(
        name,
        lambda i, weight: weight[np.clip(i.astype(int), 0, 4)],
        INDICES,
        floats(5, 3),
        attrs={"input_dim": 5, "output_dim": 3, **sparsity},
    )
record(
    "one_hot",
    lambda i: np.where(i[..., None] == np.arange(5), 8, 1),
    INDICES,
    attrs={"depth": 5, "on_value": 8, "off_value": 1, "dtype": "int32"},
    dtypes=("int32",),
)

COORDINATES = np.array([[1, 0, 1], [2, 0, 2]])  # the first place comes twice
ZEROS = np.zeros((2, 3, 4))
moving("gather_nd", lambda x, i: x[tuple(i)], CUBE, COORDINATES)
moving("gather_nd", lambda x, i: x[tuple(i.astype(int))], MATRIX, np.array([[[-1, 0]], [[4, -5]]], "float32"))
moving("scatter_nd", lambda x, i: assigned(ZEROS, tuple(i), x), floats(3, 4), COORDINATES, shape=(2, 3, 4))
moving("_scatter_set_nd", lambda x, y, i: assigned(x, tuple(i), y), CUBE, floats(3, 4), COORDINATES, shape=(2, 3, 4))
moving(
    "_backward_gather_nd",
    lambda x, i: assigned(ZEROS, ([1, 0], [2, 0]), [x[0] + x[2], x[1]]),
    floats(3, 4),
    COORDINATES,
    shape=(2, 3, 4),
)
for dtype in ("float32", "int64"):
    for name, formula, data in (
        ("_ravel_multi_index", lambda i: np.ravel_multi_index(i.astype(int), (2, 3)), COORDINATES),
        ("_unravel_index", lambda i: np.array(np.unravel_index(i.astype(int), (2, 3))), np.array([5, 0, 3])),
    ):
        record(name, formula, data.astype(dtype), attrs={"shape": (-1, 3)}, dtypes=(dtype,))
