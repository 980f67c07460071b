"""The classes for bfloat16. Names can be moved between the lists; the rest is only for reading."""

from types import MappingProxyType

from mxnet.contrib.amp import _classes

BF16_FUNCS = _classes.list_lp16_ops("bfloat16")
BF16_FP32_FUNCS = _classes.list_lp16_fp32_ops("bfloat16")
FP32_FUNCS = _classes.list_fp32_ops("bfloat16")
WIDEST_TYPE_CASTS = _classes.list_widest_type_cast("bfloat16")
CONDITIONAL_FP32_FUNCS = tuple(_classes.list_conditional_fp32_ops("bfloat16"))
LOSS_OUTPUT_FUNCTIONS = tuple(_classes.list_loss_output_functions("bfloat16"))
BF16_USE_FP32_PARAMS = MappingProxyType(_classes.list_lp16_use_fp32_params("bfloat16"))
