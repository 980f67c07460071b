"""Key-value stores, which sum gradients over contexts and over the processes of a job. Also `mx.kv`."""

from mxnet.kvstore import base, kvstore
from mxnet.kvstore.base import KVStoreBase, create
from mxnet.kvstore.kvstore import KVStore

__all__ = ["KVStore", "KVStoreBase", "create"]
