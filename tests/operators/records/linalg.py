import numpy as np

from support.records import Varying, floats, record

SHARP = ("float32", "float64")  # rounding the input to float16 would move vectors and signs too far


def T(x):
    return x.swapaxes(-1, -2)


class Shaped(Varying):
    """A drawn input that `function` gives its structure."""

    def __init__(self, function, *shape):
        super().__init__(shape, -1.0, 1.0)
        self.function = function

    def draw(self, generator, dtype):
        return self.function(super().draw(generator, "float64")).astype(dtype)


def regular(*shape):
    """Well conditioned, with real and distinct eigenvalues."""
    return Shaped(lambda x: 0.4 * x + np.diag(2.0 + 2 * np.arange(shape[-1])), *shape)


def definite(*shape):
    return Shaped(lambda x: x @ T(x) + np.eye(shape[-1]), *shape)


def symmetric_gradient(function):
    """Central differences along symmetric directions."""

    def gradient(cotangents, a):
        def total(x):
            results = function((x + T(x)) / 2)
            return sum((y * g).sum() for y, g in zip(results if isinstance(results, list) else [results], cotangents))

        steps = 1e-3 * np.eye(a.size).reshape(-1, *a.shape)
        slopes = [8 * (total(a + h) - total(a - h)) - (total(a + 2 * h) - total(a - 2 * h)) for h in steps]
        return np.reshape(slopes, a.shape) / 12e-3

    return gradient


def largest_positive(rows):
    return np.sign(np.take_along_axis(rows, np.abs(rows).argmax(-1)[..., None], -1))


def eigen_rows(a, triangle="L"):
    values, vectors = np.linalg.eigh(a, triangle)
    return [T(vectors) * largest_positive(T(vectors)), values]


def thin_svd(a):
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    return [u * T(largest_positive(vt)), s, vt * largest_positive(vt)]


record("_linalg_gemm", lambda a, b, c: 2 * T(a) @ b - 3 * c, floats(2, 4, 3), floats(2, 4, 5), floats(2, 3, 5),
       attrs={"transpose_a": True, "alpha": 2, "beta": -3}, batched=(0, 1, 2))  # fmt: skip
record("_linalg_gemm2", lambda a, b: np.einsum("ibk,jbk->ibj", a, b), floats(3, 2, 4), floats(5, 2, 4),
       attrs={"transpose_b": True, "axis": 0})  # fmt: skip
record("_linalg_syrk", lambda a: 0.5 * T(a) @ a, floats(2, 3, 4), attrs={"transpose": True, "alpha": 0.5})
record("_linalg_trmm", lambda a, b: 2 * b @ T(np.triu(a)), floats(2, 3, 3), floats(2, 4, 3),
       attrs={"transpose": True, "rightside": True, "lower": False, "alpha": 2})  # fmt: skip
record("_linalg_trsm", lambda a, b: np.linalg.inv(np.tril(a)) @ b * 2, regular(2, 3, 3), floats(2, 3, 4),
       attrs={"alpha": 2})  # fmt: skip
record("_linalg_trsm", lambda a, b: b @ np.linalg.inv(np.tril(a)), regular(3, 3), floats(4, 3),
       attrs={"rightside": True})  # fmt: skip
record("_linalg_trsm", lambda a, b: np.linalg.inv(T(np.triu(a))) @ b, regular(3, 3), floats(3, 2),
       attrs={"transpose": True, "lower": False})  # fmt: skip

record("_linalg_extractdiag", lambda a: np.diagonal(a, -1, 1, 2), floats(2, 4, 4), attrs={"offset": -1})
record("_linalg_makediag", lambda a: np.stack([np.diag(row, 2) for row in a]), floats(2, 3), attrs={"offset": 2})
record("_linalg_sumlogdiag", lambda a: np.log(np.diagonal(a, 0, 1, 2)).sum(1), regular(2, 3, 3))
record("_linalg_extracttrian", lambda a: a[:, [0, 0, 1], [1, 2, 2]], floats(2, 3, 3), attrs={"offset": 1})
record("_linalg_maketrian", lambda a: np.tril(a[:, [[0, 0], [1, 2]]]), floats(2, 3))

for name in ("_linalg_potrf", "_npi_cholesky"):
    record(name, np.linalg.cholesky, definite(2, 3, 3), gradient=symmetric_gradient(np.linalg.cholesky))
record("_linalg_potrf", lambda a: T(np.linalg.cholesky(a)), definite(2, 3, 3), attrs={"lower": False},
       gradient=symmetric_gradient(lambda a: T(np.linalg.cholesky(a))))  # fmt: skip
record("_linalg_syevd", eigen_rows, definite(2, 3, 3), dtypes=SHARP, gradient=symmetric_gradient(eigen_rows))
record("_linalg_gelqf", lambda a: [T(x) for x in np.linalg.qr(T(a))], floats(2, 3, 5), dtypes=SHARP)
record("_npi_eigh", lambda a: [eigen_rows(a, "U")[1], T(eigen_rows(a, "U")[0])], regular(2, 3, 3), attrs={"UPLO": "U"})
record("_npi_eigvalsh", np.linalg.eigvalsh, floats(2, 3, 3))
record("_npi_eig", lambda a: list(np.linalg.eig(a)), regular(2, 3, 3))
record("_npi_eigvals", np.linalg.eigvals, regular(2, 3, 3))
for shape in ((2, 3, 3), (2, 2, 4), (2, 4, 3)):
    record("_npi_svd", thin_svd, floats(*shape), dtypes=SHARP)
record("_linalg_det", np.linalg.det, floats(2, 3, 3))
record("_linalg_slogdet", lambda a: list(np.linalg.slogdet(a)), floats(2, 3, 3))

record("_linalg_inverse", np.linalg.inv, regular(2, 3, 3))
record("_linalg_potri", lambda a: np.linalg.inv(np.tril(a) @ T(np.tril(a))), regular(2, 3, 3))
record("_linalg_potri", lambda a: np.linalg.inv(T(np.triu(a)) @ np.triu(a)), regular(2, 3, 3), attrs={"lower": False})
record("_npi_solve", lambda a, b: np.linalg.inv(a) @ b, regular(1, 3, 3), floats(2, 3, 4), batched=(1,))
record("_npi_solve", lambda a, b: np.einsum("nij,nj->ni", np.linalg.inv(a), b), regular(2, 3, 3), floats(2, 3))
record("_npi_tensorinv", lambda a: np.linalg.tensorinv(a, 1), floats(6, 2, 3), attrs={"ind": 1}, dtypes=SHARP)
record("_npi_tensorsolve", lambda a, b: np.linalg.tensorsolve(a, b, (0, 2)), floats(2, 6, 3), floats(6),
       attrs={"a_axes": (0, 2)}, dtypes=SHARP)  # fmt: skip
record("_npi_pinv_scalar_rcond", np.linalg.pinv, floats(2, 4, 3))
record("_npi_pinv_scalar_rcond", np.linalg.pinv, floats(2, 2, 3))
record("_npi_pinv", np.linalg.pinv, floats(2, 3, 4), np.array([0.01, 0.9]), order=0)

for order, axis in ((2, 1), (1, 0), (0, 1), (-2.5, 2), (3, 1), (np.inf, 1), (-np.inf, 1), (2, (2, 0)), (-2, (1, 2)),
                    (1, (2, 1)), (-np.inf, (0, 1))):  # fmt: skip
    record("_npi_norm", lambda x, order=order, axis=axis: np.linalg.norm(x, order, axis), floats(2, 3, 4),
           attrs={"ord": order, "axis": axis}, batched=())  # fmt: skip
record("_npi_norm", np.linalg.norm, floats(2, 3, 4), attrs={"flag": -2})
record("_npi_norm", lambda x: np.linalg.norm(x, "nuc", (1, 2), True), floats(2, 3, 4),
       attrs={"flag": 2, "axis": (1, 2), "keepdims": True})  # fmt: skip
