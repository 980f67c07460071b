"""Automatic mixed precision: products in float16 or bfloat16, and what is sensitive in float32."""

from mxnet.contrib.amp import amp, lists, loss_scaler
from mxnet.contrib.amp._classes import (
    list_conditional_fp32_ops,
    list_fp32_ops,
    list_loss_output_functions,
    list_lp16_fp32_ops,
    list_lp16_ops,
    list_lp16_use_fp32_params,
    list_widest_type_cast,
)
from mxnet.contrib.amp._conversion import convert_bucketing_module, convert_hybrid_block, convert_model, convert_symbol
from mxnet.contrib.amp.amp import init, init_trainer, scale_loss, unscale
