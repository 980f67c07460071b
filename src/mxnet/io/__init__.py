"""`mx.io`: iterators over batches."""

from mxnet._frontend.old_homes import forward_to_package as _forward_to_package
from mxnet.io.arrays import NDArrayIter
from mxnet.io.image_records import ImageDetRecordIter, ImageRecordInt8Iter, ImageRecordIter, ImageRecordUInt8Iter
from mxnet.io.io import DataBatch, DataDesc, DataIter
from mxnet.io.streams import MXDataIter
from mxnet.io.tables import CSVIter, LibSVMIter, MNISTIter
from mxnet.io.wrappers import PrefetchingIter, ResizeIter

ImageRecordIter_v1, ImageRecordUInt8Iter_v1 = ImageRecordIter, ImageRecordUInt8Iter


_forward_to_package("mxnet.io.io")
