"""One network from each further family of GluonCV's model zoo, hybridized, on a small input."""

import gluoncv as gcv

import mxnet as mx
from downstream.harness import scenario
from downstream.pictures import noise
from downstream.vision import prepared

FROM_SCRATCH = {"pretrained_base": False}
FAMILIES = {
    "resnest14": ((1, 3, 64, 64), {}),
    "se_resnet18_v2": ((1, 3, 64, 64), {}),
    "resnet18_v1b_0.89": ((1, 3, 64, 64), {}),
    "mobilenetv3_small": ((1, 3, 64, 64), {}),
    "shufflenet_v1": ((1, 3, 224, 224), {}),
    "shufflenet_v2": ((1, 3, 224, 224), {}),
    "googlenet": ((1, 3, 224, 224), {}),
    "nasnet_4_1056": ((1, 3, 224, 224), {}),
    "cifar_resnext29_32x4d": ((1, 3, 32, 32), {}),
    "cifar_residualattentionnet56": ((1, 3, 32, 32), {}),
    "hrnet_w18_small_v1_s": ((1, 3, 64, 64), {}),
    "ssd_300_vgg16_atrous_voc": ((1, 3, 300, 300), FROM_SCRATCH),
    "center_net_resnet18_v1b_dcnv2_voc": ((1, 3, 64, 64), FROM_SCRATCH),
    "center_net_dla34_voc": ((1, 3, 64, 64), FROM_SCRATCH),
    "deeplab_resnet50_ade": ((1, 3, 32, 32), FROM_SCRATCH | {"crop_size": 32}),
    "danet_resnet50_citys": ((1, 3, 32, 32), FROM_SCRATCH | {"crop_size": 32}),
    "icnet_resnet50_citys": ((1, 3, 96, 96), FROM_SCRATCH | {"crop_size": 96}),
    "fastscnn_citys": ((1, 3, 64, 64), {"height": 64, "width": 64}),
    "mobile_pose_mobilenetv3_small": ((1, 3, 64, 64), {}),
}
VIDEO_FAMILIES = {
    "r2plus1d_resnet18_kinetics400": (1, 3, 8, 32, 32),
    "i3d_nl5_resnet50_v1_kinetics400": (1, 3, 8, 64, 64),
    "slowfast_4x16_resnet50_kinetics400": (1, 3, 36, 32, 32),
}


@scenario(model=list(FAMILIES))
def family(model):
    shape, settings = FAMILIES[model]
    image = noise(*shape)
    outputs = prepared(gcv.model_zoo.get_model(model, **settings), image, hybridize=True)(image)
    if model.startswith(("ssd", "center_net")):
        return {"scores": outputs[1]}  # rounding decides the order of boxes whose scores are close
    return {"outputs": outputs}


@scenario(model=list(VIDEO_FAMILIES))
def action_recognition(model):
    clip = noise(*VIDEO_FAMILIES[model])
    with mx.autograd.train_mode():  # after a prediction, MXNet cannot overwrite the weights of a 3-D convolution
        net = prepared(gcv.model_zoo.get_model(model, **FROM_SCRATCH), clip)
    net.hybridize()
    return {"scores": net(clip)}


@scenario()
def group_norm():
    """GluonCV's own, which cannot be hybridized."""
    features = noise(2, 8, 5, 5)
    return {"output": prepared(gcv.nn.GroupNorm(2, in_channels=8), features)(features)}
