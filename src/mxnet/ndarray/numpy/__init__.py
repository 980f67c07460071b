"""`mx.nd.np`: the functions of `mx.np`, as `F.np` in a `hybrid_forward` that gets arrays."""

import functools
from collections.abc import Callable
from typing import Any

from mxnet.ndarray.decoding import _cvimdecode, _cvimread
from mxnet.numpy import _mirror
from mxnet.numpy import ndarray as _ndarray

_mirror.mirror("mxnet.numpy", globals(), for_symbols=False)
_internal = _mirror.internal_operators(__name__, for_symbols=False)


def _decoder(decode: Callable[..., Any]) -> Callable[..., Any]:
    """Decoders are no operators, so `_internal` does not get them by itself."""

    @functools.wraps(decode)
    def function(*args: Any, **kwargs: Any) -> Any:
        image = decode(*args, **kwargs)
        return image if isinstance(image, _ndarray) else image.as_np_ndarray()

    return function


vars(_internal).update(cvimdecode=_decoder(_cvimdecode), cvimread=_decoder(_cvimread))
