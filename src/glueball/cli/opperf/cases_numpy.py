"""Cases for the operators behind `mx.np` and `npx`."""

from glueball.cli.opperf.cases import MAPS, MATRIX, Input, between, case, literal, remaining_in, whole

M, ROWS, LONG = MATRIX, (512,), 1 << 18
INTEGERS, MASK = whole(1000, M, "int32", low=1), whole(2, M, "bool")

case("_npi_add _npi_multiply", M, ROWS, train=2)
case("_npi_arccosh", between(1, 3, M))
case("_npi_nan_to_num", M, copy=True)
for operator in remaining_in("numpy.binary", "numpy.unary"):
    is_integral = "bitwise" in operator.name or "lcm" in operator.name
    scalar = {"scalar": 6, "is_int": True} if is_integral else {"scalar": 0.6, "is_int": False}
    inputs = [INTEGERS if is_integral else M] * len(operator.declared_inputs)
    case(operator.name, *inputs, **(scalar if "scalar" in operator.attributes else {}))

case("_npi_zeros _npi_ones _npi_identity", shape=M)
case("_npi_full_like", M, fill_value=2)
case("_npi_arange", start=0, stop=LONG)
case("_npi_logspace", start=0, stop=2, num=LONG)
case("_npi_eye", N=512, M=512)
case("_npi_indices", dimensions=M)
case("_npi_hanning _npi_hamming _npi_blackman", M=LONG)

case("_np_sum _npi_mean", M, axis=1, train=1)
case("_np_prod _np_max _np_min _npi_argmax _npi_argmin _npi_var _npi_std _npi_cumprod _npi_diff", M, axis=1)
case("_np_any _np_all", MASK, axis=1)
case("_npi_average", M, M, axis=1, weighted=True)
case("_npi_percentile", (128, 512), axis=1, q_scalar=30)
case("_npi_unique _npi_bincount", whole(1000, (LONG,), "int32"))
case("_npi_ediff1d _npi_diag_indices_from _np_atleast_1d _np_atleast_2d _np_atleast_3d", M)

case("_np_reshape _npx_reshape", MAPS, newshape=(8, -1))
case("_np_transpose", MAPS, axes=(0, 2, 3, 1))
case("_np_moveaxis", MAPS, source=(1,), destination=(3,))
case("_np_squeeze", (1, *M))
case("_npi_broadcast_to", ROWS, shape=M)
case("_npi_concatenate _npi_stack _npi_vstack _npi_hstack _npi_dstack _npi_column_stack", M, M)
case("_npi_hsplit", M, indices=(0, 256), axis=1)
case("_npi_dsplit", MAPS, indices=(0, 14), axis=2)
case("_np_diag _np_diagflat", ROWS)
case("_np_diagonal _np_trace _npi_tril", M)
case("_npi_flip", M, axis=(1,))
case("_np_roll", M, shift=(3,), axis=(1,))
case("_npi_rot90", M, k=1, axes=(0, 1))
case("_npi_pad", M, pad_width="((1, 1), (1, 1))", mode="constant")
case("_npi_delete", M, int_ind=3, axis=0)
case("_npi_insert_scalar", M, (1, 512), int_ind=3, axis=0)
case("_npi_insert_slice", M, (32, 512), start=0, stop=64, step=2, axis=0)
case("_npi_insert_tensor", M, (16, 512), whole(512, (16,), "int64"), axis=0)

case("_npi_where", MASK, M, M)
case("_npi_where_lscalar _npi_where_rscalar", MASK, M, scalar=2)
case("_npi_where_scalar2", MASK, x=1, y=2)
case("_npx_nonzero", MASK)
case("_npi_boolean_mask_assign_scalar", M, MASK, value=2, start_axis=0, out=[0])
case("_npi_boolean_mask_assign_tensor", M, MASK, (1,), start_axis=0, out=[0])
case("_npx_constraint_check", whole(2, M, "bool", low=1))
case("_npi_share_memory", M, M)

case("_np_dot _npi_matmul", (256, 512), M, train=2)
case("_npi_tensordot", (256, 512), M, a_axes_summed=(1,), b_axes_summed=(0,))
case("_npi_tensordot_int_axes", (256, 512), M, axes=1)
case("_npi_einsum", (8, 64, 32), (8, 64, 32), subscripts="bik,bjk->bij", train=2)
case("_npi_polyval", (5,), M)

DEFINITE, SQUARE = Input("positive_definite", (4, 64, 64)), Input("positive_definite", (256, 256))
case("_npi_cholesky _npi_eigh _npi_eigvalsh _npi_eig _npi_eigvals _npi_svd _npi_pinv_scalar_rcond", DEFINITE)
case("_npi_pinv", DEFINITE, literal(1e-6))
case("_npi_solve", DEFINITE, DEFINITE.shape)
case("_npi_tensorinv", SQUARE, ind=1)
case("_npi_tensorsolve", SQUARE, (256,), a_axes=())
case("_npi_norm", M, ord=2, axis=(1,), flag=-1)
