import numpy as np

from support.records import record

WHOLE = 2**31 - 1
REALS = np.float32([[-3, -1.1, 0], [0.26, 0.9, 2]])
SIGNED, UNSIGNED = np.int8([[-127, -3, 0], [5, 64, 127]]), np.uint8([[0, 1, 7], [100, 200, 255]])
IMAGE = np.uint8(np.arange(32).reshape(2, 1, 4, 4) * 7)


def ends(low, high):
    return np.float32([low]), np.float32([high])


def case(name, dtype, expected, *inputs, **attrs):
    dtypes = [dtype, "float32", "float32"] if isinstance(expected, list) else dtype
    options = {"dtypes": ("float32",), "result_dtype": dtypes, "order": 0}
    record(f"_contrib_{name}", lambda *_: expected, *inputs, attrs=attrs, **options)


def symmetric(values, reach):
    return [np.rint(np.clip(values / reach, -1, 1) * 127), -reach, reach]


case("quantize", "int8", symmetric(REALS, 2.5), REALS, *ends(-1, 2.5), out_type="int8")
case("quantize", "uint8", [[[0, 0, 0], [67, 230, 255]], 0, 1], REALS + 1e-3, *ends(0, 1))
case("quantize_v2", "int8", symmetric(REALS, 3), REALS)
case("quantize_v2", "int8", [np.zeros((2, 3)), 0, 0], REALS * 0)
case("quantize_v2", "uint8", [UNSIGNED, 0, 255], UNSIGNED)
case("quantize_v2", "uint8", [[[0, 0, 0], [22, 76, 170]], 0, 3], REALS - 1e-3, out_type="auto", min_calib_range=0,
     max_calib_range=3)  # fmt: skip
case("quantize_asym", "uint8", [np.rint((REALS + 3) * 51), 51, 153], REALS)
case("dequantize", "float32", SIGNED * 4.0 / 127, SIGNED, *ends(-4, 1))
case("dequantize", "float32", UNSIGNED / 51, UNSIGNED, *ends(0, 5))
case("requantize", "int8", symmetric(REALS, 3), np.int32(REALS * 2**28), *ends(-8, 8))
case("requantize", "int8", symmetric(REALS, 1.5), np.int32(REALS * 2**28), *ends(-8, 8), min_calib_range=0,
     max_calib_range=1.5)  # fmt: skip

# The data's step is 2, the weight's 1 and the bias's 4.
RANGES = (*ends(0, 510), *ends(-127, 127), *ends(-508, 508))
SUMS = UNSIGNED.astype(int) @ SIGNED.T + [6, -8]
case("quantized_fully_connected", "int32", [SUMS, -2 * WHOLE, 2 * WHOLE], UNSIGNED, SIGNED, np.int8([3, -4]), *RANGES,
     num_hidden=2)  # fmt: skip
case("quantized_conv", "int32", [SUMS[..., None], -2 * WHOLE, 2 * WHOLE], UNSIGNED[:, None], SIGNED[:, None],
     np.int8([3, -4]), *RANGES, kernel=(3,), num_filter=2)  # fmt: skip

case("quantized_act", "int8", [np.maximum(SIGNED, 0), -1, 2], SIGNED, *ends(-1, 2), act_type="relu")
case("quantized_flatten", "uint8", [IMAGE.reshape(2, 16), 0, 2], IMAGE, *ends(0, 2))
case("quantized_pooling", "uint8", [IMAGE[..., 1::2, 1::2], 0, 2], IMAGE, *ends(0, 2), kernel=(2, 2), stride=(2, 2))
case("quantized_pooling", "uint8", [IMAGE[..., 1:3, 1:3], 0, 2], IMAGE, *ends(0, 2), kernel=(3, 3), pool_type="avg")
case("quantized_concat", "int8", [np.hstack([SIGNED, np.rint(UNSIGNED / 255 * 63.5 - 1e-6)]), -2, 2], SIGNED, UNSIGNED,
     *ends(-2, 2), *ends(0, 0.999), num_args=2)  # fmt: skip

PAIR, LEFT, RIGHT = (SIGNED, UNSIGNED, *ends(-127, 127), *ends(0, 255)), SIGNED.astype(int), UNSIGNED.astype(int)
CALIBRATED = {"min_calib_range": -301, "max_calib_range": 301}
case("quantized_elemwise_add", "int8", symmetric(LEFT + RIGHT, 301), *PAIR, **CALIBRATED)
case("quantized_elemwise_mul", "int8", symmetric(LEFT * RIGHT, 301), *PAIR, **CALIBRATED)
case("quantized_elemwise_mul", "int32", [LEFT * RIGHT, -WHOLE, WHOLE], *PAIR)
case("quantized_elemwise_mul", "float32", LEFT * RIGHT, *PAIR, enable_float_output=True)
case("quantized_embedding", "int8", [SIGNED[[1, 0, 1]], -2, 2], np.float32([1, 0, 1]), SIGNED, *ends(-2, 2),
     input_dim=2, output_dim=3)  # fmt: skip
case("quantized_batch_norm", "int8", symmetric((LEFT - 5) / 2 * 3 + 1, 301), SIGNED,
     *(np.full(3, value, "float32") for value in (3, 1, 5, 4)), *ends(-127, 127), eps=0, fix_gamma=False,
     **CALIBRATED)  # fmt: skip

# With fewer bins than integers, nothing is clipped or lost.
record("_contrib_calibrate_entropy", lambda *_: [[1.5], [0]], np.float32([2, 5, 1]), np.float32([-1.5, -0.5, 0.5, 1.5]),
       dtypes=("float32",), order=0, batched=())  # fmt: skip

# One step of one unit from a state of 0, with weights of 1 and biases of 0: every gate sees the data, (7 - 3) / 2.
GATE, NO_STATE = 1 / (1 + np.exp(-2)), np.zeros((1, 1, 1), "float32")
case("quantized_rnn", "float32", np.full((1, 1, 1), GATE * np.tanh(GATE * np.tanh(2))), np.uint8([[[7]]]),
     np.float32([1] * 8 + [0] * 8), NO_STATE, NO_STATE, *ends(2, 3), mode="lstm", state_size=1,
     num_layers=1)  # fmt: skip
