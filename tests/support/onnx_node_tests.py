"""Runs ONNX's own node tests on the importer, at their own tolerances: `python onnx_node_tests.py [PATTERN]`."""

import collections
import re
import sys
import warnings

import numpy as np

import mxnet as mx
import onnx
from glueball.formats.onnx_import import building, reading
from glueball.ops.onnx.element_types import dtype_of
from mxnet.onnx.onnx2mx import _as_block


def collect():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def _array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _widened(array):
    """In the dtype that holds it here, if it is of a type that the engine lacks."""
    return array.astype(dtype_of(onnx.helper.np_dtype_to_tensor_dtype(array.dtype)))


def outcome(case):
    """("passed", ""), ("refused", why) if the import says that it cannot, or ("failed", why)."""
    with mx.np_shape(True):  # some tests have scalars or empty arrays
        try:
            block = _as_block(building.build(reading.read(case.model)), None)
        except mx.MXNetError as error:
            return "refused", str(error).splitlines()[:2][-1].strip()
        try:
            for inputs, expected in case.data_sets:
                results = block(*(mx.nd.array(x, dtype=x.dtype) for x in map(_widened, map(_array, inputs))))
                results = results if isinstance(results, (list, tuple)) else [results]
                for result, want in zip(results, map(_array, expected), strict=True):
                    rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol  # as in ONNX's runner
                    assert (result.shape, result.dtype) == (want.shape, _widened(want).dtype), "another shape or dtype"
                    np.testing.assert_allclose(result.asnumpy(), _widened(want), rtol, case.atol)
        except Exception as error:
            return "failed", f"{type(error).__name__}: {' '.join(str(error).split())[:260]}"
    return "passed", ""


def main(cases, pattern=""):
    counts = collections.Counter()
    for case in cases:
        if re.search(pattern, case.name):
            verdict, why = outcome(case)
            counts[verdict] += 1
            if why:
                print(verdict, case.name, why, flush=True)
    print(f"ONNX {onnx.__version__}: {dict(counts)}; {counts['passed'] / counts.total():.1%} of {counts.total()} pass")
    return counts


if __name__ == "__main__":
    main(collect(), *sys.argv[1:])
