"""The classes for float16. Names can be moved between the lists; the rest is only for reading."""

from mxnet.contrib.amp import _classes

FP16_FUNCS = _classes.list_lp16_ops("float16")
FP16_FP32_FUNCS = _classes.list_lp16_fp32_ops("float16")
FP32_FUNCS = _classes.list_fp32_ops("float16")
WIDEST_TYPE_CASTS = _classes.list_widest_type_cast("float16")
CONDITIONAL_FP32_FUNCS = tuple(_classes.list_conditional_fp32_ops("float16"))
LOSS_OUTPUT_FUNCTIONS = tuple(_classes.list_loss_output_functions("float16"))
