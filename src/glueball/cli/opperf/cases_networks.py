"""Cases for the layers of networks, and for `nd.contrib`."""

from glueball.cli.opperf.cases import MAPS, MATRIX, TOKENS, Input, between, case, literal, whole

M, CHANNELS, LOGITS, SMALL_MAPS = MATRIX, (64,), (256, 1000), (2, 32, 28, 28)
THREE = {"kernel": (3, 3), "pad": (1, 1)}
HALVING = {"kernel": (3, 3), "pad": (1, 1), "stride": (2, 2)}


def convolution(name: str, note: str, data: tuple[int, ...], weight: tuple[int, ...], **attributes: object) -> None:
    attributes = {"num_filter": weight[0], "kernel": weight[2:]} | attributes
    case(name, data, weight, (attributes["num_filter"],), no_bias=False, note=note, train=3, **attributes)


convolution("Convolution", "3×3", MAPS, (64, 64, 3, 3), pad=(1, 1))
convolution("Convolution", "1×1", MAPS, (128, 64, 1, 1))
convolution("Convolution", "7×7 stem", (2, 3, 224, 224), (64, 3, 7, 7), pad=(3, 3), stride=(2, 2))
convolution("Convolution", "depthwise", MAPS, (64, 1, 3, 3), pad=(1, 1), num_group=64)
convolution("Convolution", "groups of 8", MAPS, (64, 8, 3, 3), pad=(1, 1), num_group=8)
convolution("Convolution", "groups of 4", (1, 128, 56, 56), (128, 4, 3, 3), pad=(1, 1), num_group=32)
convolution("Convolution", "dilated", (2, 64, 28, 28), (64, 64, 3, 3), pad=(2, 2), dilate=(2, 2))
convolution("Convolution", "1-D", (16, 64, 256), (64, 64, 3))
convolution("Convolution", "3-D", (1, 32, 8, 28, 28), (32, 32, 3, 3, 3))
convolution("Deconvolution", "", (8, 64, 14, 14), (64, 64, 4, 4), pad=(1, 1), stride=(2, 2))
case("FullyConnected", (128, 512), (1000, 512), (1000,), num_hidden=1000, train=3)
case("FullyConnected", (1, 2048), (1000, 2048), (1000,), num_hidden=1000, note="one row")
for kind in ("max", "avg"):
    case("Pooling", MAPS, pool_type=kind, note=kind, train=1, **HALVING)
    case("Pooling", (8, 1024, 7, 7), pool_type=kind, kernel=(1, 1), global_pool=True, note=f"global {kind}", train=1)
case("Pooling_v1", MAPS, pool_type="max", **HALVING)
case("im2col", SMALL_MAPS, **THREE)
case("col2im", (2, 288, 784), output_size=(28, 28), **THREE)
case("Correlation", SMALL_MAPS, SMALL_MAPS, max_displacement=4, pad_size=4)

for kind in ("relu", "sigmoid", "tanh", "softrelu"):
    case("Activation", between(-2, 2, MAPS), act_type=kind, note=kind, train=1)
for kind in ("leaky", "elu", "gelu"):
    case("LeakyReLU", between(-2, 2, MAPS), act_type=kind, note=kind, train=1)
case("LeakyReLU", between(-2, 2, MAPS), CHANNELS, act_type="prelu", note="prelu", train=2)
case("Dropout", M, p=0.3, mode="always", train=1)
case("LayerNorm", TOKENS, (512,), (512,), train=3)
case("InstanceNorm", MAPS, CHANNELS, CHANNELS, train=3)
case("GroupNorm", MAPS, (8,), (8,), num_groups=8, train=3)
case("L2Normalization", MAPS, mode="channel", train=1)
case("LRN", MAPS, nsize=5, train=1)
case("BatchNorm", MAPS, *[CHANNELS] * 4, fix_gamma=False, train=3)
case("_contrib_BatchNormWithReLU BatchNorm_v1", MAPS, *[CHANNELS] * 4)
case("_contrib_SyncBatchNorm", MAPS, *[CHANNELS] * 4, key="norm")
case("softmax log_softmax", LOGITS, train=1)
case("softmax log_softmax", (16384, 21), note="short rows", train=1)
case("softmax", (4, 21, 64, 64), axis=1, note="over channels", train=1)
case("softmax", (32, 128, 128), whole(128, (32, 128), "int32", low=1), use_length=True, note="with lengths", train=1)
case("softmin SoftmaxActivation MakeLoss", LOGITS)
case("softmax_cross_entropy SVMOutput", LOGITS, whole(1000, (256,)))
case("SoftmaxOutput", LOGITS, whole(1000, (256,)), train=1)
case("LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput", M, M, train=1)
case("IdentityAttachKLSparseReg", M, (512,))
case("CTCLoss", (80, 32, 40), whole(40, (32, 20), low=1), train=1)

for mode, gates in (("lstm", 4), ("gru", 3), ("rnn_tanh", 1)):
    weights, states = between(-0.1, 0.1, (gates * 200 * 402,)), [(1, 32, 200)] * (2 if mode == "lstm" else 1)
    case("RNN", (35, 32, 200), weights, *states, state_size=200, num_layers=1, mode=mode, note=mode, train=2)
case("_rnn_param_concat", (1 << 17,), (1 << 17,), dim=0)
LENGTHS = whole(64, (32,), low=1)
case("SequenceMask SequenceLast SequenceReverse", (64, 32, 256), LENGTHS, use_sequence_length=True, train=1)

case("UpSampling", (8, 64, 14, 14), scale=2, sample_type="nearest", note="nearest", train=1)
case("UpSampling", (8, 64, 14, 14), (64, 1, 4, 4), scale=2, sample_type="bilinear", num_filter=64, note="bilinear")
case("Crop", MAPS, h_w=(24, 24), center_crop=True)
case("BilinearSampler", MAPS, between(-1, 1, (8, 2, 28, 28)), train=2)
case("GridGenerator", (8, 6), transform_type="affine", target_shape=(128, 128))
case("SpatialTransformer", MAPS, (8, 6), target_shape=(28, 28), transform_type="affine", sampler_type="bilinear")
case("_contrib_BilinearResize2D", (4, 64, 28, 28), height=56, width=56, train=1)
case("_contrib_AdaptiveAvgPooling2D", MAPS, output_size=6, train=1)

ATTENTION = (32, 128, 128)
case("_contrib_div_sqrt_dim _contrib_round_ste _contrib_sign_ste", M)
case("_contrib_interleaved_matmul_selfatt_qk", (128, 4, 1536), heads=8, train=1)
case("_contrib_interleaved_matmul_selfatt_valatt", (128, 4, 1536), ATTENTION, heads=8, train=2)
case("_contrib_interleaved_matmul_encdec_qk", (128, 4, 512), (128, 4, 1024), heads=8, train=2)
case("_contrib_interleaved_matmul_encdec_valatt", (128, 4, 1024), ATTENTION, heads=8, train=2)


def boxes(*shape: int, side: float = 1, leading: tuple[int | None, ...] = ()) -> Input:
    return Input("boxes", (*shape, len(leading) + 4), (side, *leading))


ANCHORS, FEATURES, REGIONS = 8732, (1, 64, 38, 50), boxes(128, side=600, leading=(1,))
SCORES, PER_ANCHOR = Input("probabilities", (2, 21, ANCHORS), (1,)), (4, ANCHORS)
SEVEN = {"pooled_size": (7, 7), "spatial_scale": 1 / 16}
case("_contrib_box_iou", boxes(ANCHORS), boxes(32))
matched = (whole(2, PER_ANCHOR), whole(16, PER_ANCHOR), boxes(*PER_ANCHOR), boxes(4, 16))
case("_contrib_box_encode", *matched, (4,), (4,))
case("_contrib_box_decode", (*PER_ANCHOR, 4), boxes(1, ANCHORS))
case("_contrib_bipartite_matching", (ANCHORS, 16), threshold=1e-12)
detections = boxes(2, 40000, leading=(20, None))
case("_contrib_box_nms", detections, overlap_thresh=0.45, valid_thresh=0.01, topk=400, id_index=0, note="best 400")
case("_contrib_box_nms", boxes(1, 3000, leading=(1, None)), overlap_thresh=0.7, force_suppress=True, note="all")
case("_contrib_MultiBoxPrior", (1, 8, 64, 64), sizes=(0.1, 0.2), ratios=(1, 2, 0.5))
case("_contrib_MultiBoxTarget", boxes(1, ANCHORS), boxes(2, 8, leading=(20,)), SCORES, negative_mining_ratio=3)
case("_contrib_MultiBoxDetection", SCORES, (2, 4 * ANCHORS), boxes(1, ANCHORS), nms_topk=400)
offsets, image = between(-0.2, 0.2, (1, 48, 38, 50)), literal(600, 800, 1, shape=(1, 3))
case("_contrib_Proposal _contrib_MultiProposal", (1, 24, 38, 50), offsets, image)
case("ROIPooling _contrib_ROIAlign", FEATURES, REGIONS, train=1, **SEVEN)
case("_contrib_ROIAlign", FEATURES, REGIONS, sample_ratio=2, note="2 samples", train=1, **SEVEN)
case("_contrib_RROIAlign", FEATURES, literal(0, 300, 300, 120, 80, 30, shape=(128, 6)), sampling_ratio=2, **SEVEN)
SENSITIVE = {"spatial_scale": 1 / 16, "output_dim": 8, "pooled_size": 7, "group_size": 7}
case("_contrib_PSROIPooling", (1, 392, 38, 50), REGIONS, train=1, **SENSITIVE)
shifts = {"sample_per_part": 2, "trans_std": 0.1}
case("_contrib_DeformablePSROIPooling", (1, 392, 38, 50), REGIONS, (128, 2, 7, 7), **SENSITIVE, **shifts)
DEFORMED, OFFSETS, KERNEL = {"num_filter": 32, "no_bias": True, **THREE}, (2, 18, 28, 28), (32, 32, 3, 3)
case("_contrib_DeformableConvolution", SMALL_MAPS, OFFSETS, KERNEL, train=3, **DEFORMED)
case("_contrib_ModulatedDeformableConvolution", SMALL_MAPS, OFFSETS, (2, 9, 28, 28), KERNEL, train=4, **DEFORMED)

events = ((64, 256), whole(8, (64, 256), "int32"), literal(256, shape=(64,)), literal(300, shape=(64,)))
case("_contrib_hawkesll", (64, 8), (8,), (8,), (64, 8), *events)
case("_contrib_backward_hawkesll", (64,), (64, 8), (64, 8), (8,), (8,), (64, 8), *events)
case("_contrib_arange_like _contrib_index_array", M)
case("_contrib_index_copy", M, Input("counting", (128,), (), "int64"), (128, 512))
case("_contrib_backward_index_copy", M, M, Input("counting", (128,), (), "int64"), (128, 512))
case("_contrib_boolean_mask", M, whole(2, (512,)))
case("_contrib_quadratic", M, a=1, b=2, c=3)
case("_contrib_backward_quadratic", M, M, a=1, b=2, c=3)
case("_contrib_gradientmultiplier", M, scalar=0.5, train=1)
case("_contrib_backward_gradientmultiplier", M, scalar=0.5)
case("_contrib_allclose", M, M)
case("_contrib_count_sketch", M, whole(128, (1, 512)), (1, 512), out_dim=128)
case("_contrib_fft _contrib_ifft", M)
