"""What this installation can do, under the names of MXNet's build options."""

import importlib.util
from typing import ClassVar, NamedTuple, Self, cast

from glueball.backends import device_count

# Programs test these to decide what they may call, so one is on only if its calls work as in such a build.
_NEVER = """
BLAS_APPLE BLAS_ATLAS BLAS_MKL BLAS_OPEN CAFFE CPU_AVX CPU_AVX2 CPU_SSE CPU_SSE2 CPU_SSE3 CPU_SSE4A CPU_SSE4_1
CPU_SSE4_2 CUDNN CXX14 DEBUG F16C JEMALLOC MKLDNN NCCL OPENMP SIGNAL_HANDLER SSE
TENSORRT TVM_OP
""".split()  # noqa: SIM905


class Feature(NamedTuple):
    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Each feature, and whether it is on."""
    found = {
        **dict.fromkeys(("CUDA", "CUDA_RTC"), device_count("gpu") > 0),
        "DIST_KVSTORE": importlib.util.find_spec("mpi4py") is not None,
        "LAPACK": True,
        "PROFILER": True,
        "OPENCV": importlib.util.find_spec("cv2") is not None,
        "INT64_TENSOR_SIZE": True,
    }
    return [Feature(*pair) for pair in (found | dict.fromkeys(_NEVER, False)).items()]


class Features(dict[str, Feature]):
    """Every feature, by name. There is one such object, which each call brings up to date."""

    instance: ClassVar["Features | None"] = None

    def __new__(cls) -> Self:
        if type(cls.instance) is not cls:
            cls.instance = super().__new__(cls)
        return cast(Self, cls.instance)

    def __init__(self) -> None:
        self.update({feature.name: feature for feature in feature_list()})

    def __repr__(self) -> str:
        return str(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        """Whether a feature, such as "CUDA", is on. Case does not matter."""
        if feature_name.upper() not in self:
            raise RuntimeError(f"there is no feature {feature_name!r}; the features are: {', '.join(self)}")
        return self[feature_name.upper()].enabled
