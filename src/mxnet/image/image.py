"""Everything for plain images, under the module name that programs import it from."""

from mxnet.image.augmenters import *  # noqa: F403
from mxnet.image.functions import *  # noqa: F403
from mxnet.image.functions import _get_interp_method as _get_interp_method
from mxnet.image.iterator import *  # noqa: F403
from mxnet.image.rotation import *  # noqa: F403
