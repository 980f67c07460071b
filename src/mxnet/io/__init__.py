"""`mx.io`: iterators over batches."""

from mxnet.io.io import DataBatch, DataDesc, DataIter

__all__ = ["DataBatch", "DataDesc", "DataIter"]
