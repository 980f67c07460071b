"""Pooling layers."""

from typing import Any

from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn._windows import Extents, checked_rank, per_axis


class _Pooling(HybridBlock):
    _spatial_rank: int | None = None

    def __init__(
        self,
        pool_size: Extents,
        strides: Extents | None,
        padding: Extents,
        ceil_mode: bool,
        global_pool: bool,
        pool_type: str,
        layout: str,
        count_include_pad: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        rank = checked_rank(layout, self._spatial_rank)
        self._kwargs: dict[str, Any] = {
            "kernel": per_axis("pool_size", pool_size, rank),
            "stride": per_axis("strides", pool_size if strides is None else strides, rank),
            "pad": per_axis("padding", padding, rank),
            "global_pool": global_pool,
            "pool_type": pool_type,
            "layout": layout,
            "pooling_convention": "full" if ceil_mode else "valid",
        }
        if count_include_pad is not None:
            self._kwargs["count_include_pad"] = count_include_pad

    def _alias(self) -> str:
        return "pool"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).Pooling(x, **self._kwargs, name="fwd")

    def __repr__(self) -> str:
        settings = self._kwargs
        shown = {"size": settings["kernel"], "stride": settings["stride"], "padding": settings["pad"]}
        shown["ceil_mode"] = settings["pooling_convention"] == "full"
        shown |= {key: settings[key] for key in ("global_pool", "pool_type", "layout")}
        return f"{type(self).__name__}({', '.join(f'{key}={value}' for key, value in shown.items())})"


class MaxPool1D(_Pooling):
    """The maximum of each window of a sequence; see `MaxPool2D`."""

    _spatial_rank = 1

    def __init__(
        self,
        pool_size: Extents = 2,
        strides: Extents | None = None,
        padding: Extents = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "max", layout, **kwargs)


class MaxPool2D(_Pooling):
    """The maximum of each window of an image.

    `strides` is `pool_size` by default. `ceil_mode` keeps a last window that reaches past the end.
    """

    _spatial_rank = 2

    def __init__(
        self,
        pool_size: Extents = (2, 2),
        strides: Extents | None = None,
        padding: Extents = 0,
        layout: str = "NCHW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "max", layout, **kwargs)


class MaxPool3D(_Pooling):
    """The maximum of each window of a volume; see `MaxPool2D`."""

    _spatial_rank = 3

    def __init__(
        self,
        pool_size: Extents = (2, 2, 2),
        strides: Extents | None = None,
        padding: Extents = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "max", layout, **kwargs)


class AvgPool1D(_Pooling):
    """The mean of each window of a sequence; see `AvgPool2D`."""

    _spatial_rank = 1

    def __init__(
        self,
        pool_size: Extents = 2,
        strides: Extents | None = None,
        padding: Extents = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "avg", layout, count_include_pad, **kwargs)


class AvgPool2D(_Pooling):
    """The mean of each window of an image.

    `count_include_pad` says whether padding counts towards the divisor. The rest is as in `MaxPool2D`.
    """

    _spatial_rank = 2

    def __init__(
        self,
        pool_size: Extents = (2, 2),
        strides: Extents | None = None,
        padding: Extents = 0,
        ceil_mode: bool = False,
        layout: str = "NCHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "avg", layout, count_include_pad, **kwargs)


class AvgPool3D(_Pooling):
    """The mean of each window of a volume; see `AvgPool2D`."""

    _spatial_rank = 3

    def __init__(
        self,
        pool_size: Extents = (2, 2, 2),
        strides: Extents | None = None,
        padding: Extents = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "avg", layout, count_include_pad, **kwargs)


class GlobalMaxPool1D(_Pooling):
    """The maximum of each channel over a whole sequence. Pooled axes keep the extent 1."""

    _spatial_rank = 1

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__(1, 1, 0, ceil_mode=True, global_pool=True, pool_type="max", layout=layout, **kwargs)


class GlobalMaxPool2D(_Pooling):
    """The maximum of each channel over a whole image. Pooled axes keep the extent 1."""

    _spatial_rank = 2

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__(1, 1, 0, ceil_mode=True, global_pool=True, pool_type="max", layout=layout, **kwargs)


class GlobalMaxPool3D(_Pooling):
    """The maximum of each channel over a whole volume. Pooled axes keep the extent 1."""

    _spatial_rank = 3

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__(1, 1, 0, ceil_mode=True, global_pool=True, pool_type="max", layout=layout, **kwargs)


class GlobalAvgPool1D(_Pooling):
    """The mean of each channel over a whole sequence. Pooled axes keep the extent 1."""

    _spatial_rank = 1

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__(1, 1, 0, ceil_mode=True, global_pool=True, pool_type="avg", layout=layout, **kwargs)


class GlobalAvgPool2D(_Pooling):
    """The mean of each channel over a whole image. Pooled axes keep the extent 1."""

    _spatial_rank = 2

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__(1, 1, 0, ceil_mode=True, global_pool=True, pool_type="avg", layout=layout, **kwargs)


class GlobalAvgPool3D(_Pooling):
    """The mean of each channel over a whole volume. Pooled axes keep the extent 1."""

    _spatial_rank = 3

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__(1, 1, 0, ceil_mode=True, global_pool=True, pool_type="avg", layout=layout, **kwargs)
