"""What the ranks of the distributed tests run. The training functions also serve as their one-process oracle."""

import importlib
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import gluon, nd

BATCH, STEPS, WORDS = 12, 4, 40
MOMENTUM = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01}


def share(step, rank, size):
    """This rank's part of a step's batch."""
    generator = np.random.default_rng(step)
    words, labels = generator.integers(0, WORDS, (BATCH, 2)), generator.integers(0, 3, BATCH)
    return nd.array(words[rank::size]), nd.array(labels[rank::size])


def seed(rank):
    """Each rank draws other weights, so only a broadcast can make them equal."""
    mx.random.seed(rank)
    np.random.seed(rank)


def network(sparse, contexts=None):
    net = gluon.nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(gluon.nn.Embedding(WORDS, 4, sparse_grad=sparse), gluon.nn.Dense(5, "tanh"), gluon.nn.Dense(3))
    net.initialize(mx.init.Normal(0.5), ctx=contexts)
    net.hybridize()
    return net


def backward(net, words, labels, contexts):
    parts = zip(*(gluon.utils.split_and_load(array, contexts) for array in (words, labels)))
    with mx.autograd.record():
        losses = [gluon.loss.SoftmaxCrossEntropyLoss()(net(x), y) for x, y in parts]
    mx.autograd.backward(losses)


def weights_of(net):
    return {name: parameter.list_data()[-1].asnumpy() for name, parameter in net.collect_params().items()}


def train_gluon(kvstore, rank, size, sparse=False, contexts=1, device=mx.cpu, **options):
    seed(rank)
    contexts = [device(at) for at in range(contexts)]
    net = network(sparse, contexts)
    trainer = gluon.Trainer(net.collect_params(), "sgd", MOMENTUM, kvstore, **options)
    for step in range(STEPS):
        backward(net, *share(step, rank, size), contexts)
        trainer.step(BATCH)
    return weights_of(net)


def train_module(kvstore, rank, size, sparse=False):
    seed(rank)
    embedded = mx.sym.Embedding(mx.sym.var("data"), input_dim=WORDS, output_dim=4, sparse_grad=sparse, name="table")
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(mx.sym.FullyConnected(embedded, num_hidden=3, name="fc"), name="softmax")
    )
    words, labels = (nd.concat(*parts, dim=0) for parts in zip(*(share(step, rank, size) for step in range(STEPS))))
    batches = mx.io.NDArrayIter(words, labels, BATCH // size)
    module.fit(batches, kvstore=kvstore, optimizer_params=MOMENTUM, initializer=mx.init.Normal(0.5), num_epoch=2)
    return {name: array.tostype("default").asnumpy() for name, array in module.get_params()[0].items()}


TRAININGS = {
    "gluon": (train_gluon, "dist_sync", {}),
    "gluon_sparse": (train_gluon, "dist_sync", {"sparse": True}),
    "gluon_two_contexts": (train_gluon, "dist_device_sync", {"contexts": 2, "update_on_kvstore": False}),
    "module": (train_module, "dist_sync", {}),
    "module_sparse": (train_module, "dist_device_sync", {"sparse": True}),
}


def pulled(store, key, shape, dtype="float32"):
    store.pull(key, out := nd.zeros(shape, dtype=dtype))
    return out.asnumpy()


def error_of(call):
    try:
        call()
    except mx.MXNetError as error:
        return str(error)
    return "no error"


def store_calls(rank, size):
    from mxnet.kvstore import _exchange

    _exchange.BUCKET_BYTES = 64  # so that these small arrays fill several
    store, found = mx.kv.create("dist_sync"), {}
    kinds = [("float32", 7), ("float16", 5), ("float32", 30), ("int64", 3), ("float32", 2), ("float32", 0)]
    with mx.np_shape():
        values = [nd.array(np.arange(count) * (rank + 1), dtype=dtype) for dtype, count in kinds]
        store.init(list(range(len(kinds))), values)
        found["initial"] = pulled(store, 0, 7)
        store.pushpull(list(range(len(kinds))), values)
    found["summed"] = np.concatenate([value.asnumpy() for value in values])

    store.init(10, nd.sparse.zeros("row_sparse", (10**9, 2)))  # dense, it would take 8 GB
    store.push(10, nd.sparse.row_sparse_array((np.ones((2, 2), "float32"), [rank, 10**8]), shape=(10**9, 2)))
    store.row_sparse_pull(10, rows := nd.sparse.zeros("row_sparse", (10**9, 2)), row_ids=nd.array([1, 7, 10**8]))
    found["rows"] = np.column_stack([rows.indices.asnumpy(), rows.data.asnumpy()])

    found["shapes_at_init"] = error_of(lambda: store.init(11, nd.zeros((2, 3 + (rank == 1)))))
    found["keys_at_push"] = error_of(lambda: store.push(*((0, values[0]) if rank else (2, values[2]))))

    store.set_gradient_compression({"type": "2bit", "threshold": 2})
    gradient, sent = nd.array([5, -1.5, 0, 2, 1, -9, 2 * (rank == 0)]), []
    for _ in range(2):
        store.push(0, gradient)
        sent.append(pulled(store, 0, 7))
    return found | {"compressed": sent}


def uneven_steps(rank, size):
    """Each rank reaches another parameter and names another batch size; then rank 0 alone sets a weight."""
    parameters = [gluon.Parameter(f"w{at}", shape=(1,)) for at in range(size + 1)]
    for parameter in parameters:
        parameter.initialize("zeros")
    trainer = gluon.Trainer(parameters, "sgd", {"learning_rate": 1}, "dist_sync")
    for _ in range(2):
        with mx.autograd.record():
            loss = parameters[rank].data() * 6
        loss.backward()
        trainer.step(rank + 1, ignore_stale_grad=True)
        if rank == 0:
            parameters[-1].set_data(nd.array([7]))
    return {"weights": [parameter.data().asscalar() for parameter in parameters]}


def save(folder, name, rank, arrays):
    np.savez(Path(folder, f"{name}-{rank}.npz"), **arrays)


def synchronous(folder, *names):
    store = mx.kv.create("dist_sync")
    rank, size = store.rank, store.num_workers
    for name in names or TRAININGS:
        train, kvstore, options = TRAININGS[name]
        save(folder, name, rank, train(kvstore, rank, size, **options))
    for calls in () if names else (store_calls, uneven_steps):
        save(folder, calls.__name__, rank, calls(rank, size))


def on_gpu(folder):
    store = mx.kv.create("dist_device_sync")
    save(folder, "gpu", store.rank, train_gluon(store, store.rank, store.num_workers, device=mx.gpu))


def asynchronous(folder):
    """Rank 1 does nothing until rank 0 has made all its pushes, which would be a deadlock if they waited for it."""
    store, found = mx.kv.create("dist_async"), {}
    rank, keys, done = store.rank, ["a", "b", "c", "d"], Path(folder, "done")
    store.init(keys, [nd.full(3, 100 + rank)] * 4)
    found["without_optimizer"] = error_of(lambda: store.push("a", nd.ones(3)))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    while rank and not done.exists():
        time.sleep(0.01)
    for _ in range(5):
        store.push(keys, [nd.ones(3)] * 4)
    found["after_own"] = [pulled(store, key, 3) for key in keys]
    found["kept_here"] = list(store._shard.store._values)
    done.touch()
    store._barrier()

    store.init("table", nd.ones((6, 2)).tostype("row_sparse"))
    store.push("table", nd.sparse.row_sparse_array((np.ones((1, 2), "float32"), [rank]), shape=(6, 2)))
    store.set_gradient_compression({"type": "2bit", "threshold": 2})
    store.push("a", nd.array([9, 1, -3]))
    store._barrier()
    store.row_sparse_pull("table", rows := nd.sparse.zeros("row_sparse", (6, 2)), row_ids=nd.array([0, 1, 4]))
    save(folder, "calls", rank, found | {"rows": rows.asnumpy()[:, 0], "compressed": pulled(store, "a", 3)})

    # When the ranks take turns, the result is that of one process which takes all their steps.
    seed(rank)
    net = network(sparse=False)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1}, "dist_async")
    net(share(0, 0, 1)[0])
    for step in range(STEPS):
        if step == 2:
            trainer.save_states(Path(folder, f"states{rank}"))
            trainer.load_states(Path(folder, f"states{rank}"))
        if step % 2 == rank:
            trainer._kvstore.pull(list(range(5)), [parameter.data() for parameter in trainer._params])
            trainer.set_learning_rate(0.1 / (step + 1))
            backward(net, *share(step, 0, 1), [mx.cpu()])
            trainer.step(BATCH)
        store._barrier()
    save(folder, "turns", rank, weights_of(net))
    save(folder, "module", rank, train_module("dist_async", rank, 2))


def resumable(folder, fault="none"):
    """Trains from the last checkpoint, if there is one. Rank 1 meets `fault` in the third step."""
    store = mx.kv.create("dist_sync")
    seed(store.rank)
    net, first = network(sparse=False), len(list(Path(folder).glob("*.states")))
    trainer = gluon.Trainer(net.collect_params(), "sgd", MOMENTUM, store)
    if first:
        net.load_parameters(f"{folder}/{first - 1}.params")
        trainer.load_states(f"{folder}/{first - 1}.states")
    for step in range(first, STEPS):
        backward(net, *share(step, store.rank, store.num_workers), [mx.cpu()])
        store._barrier()  # the last checkpoint is whole
        if step == 2 and store.rank == 1 and fault != "none":
            Path(folder, "fault").touch()
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if fault == "leave":
                return
            raise ValueError("a fault on purpose")
        trainer.step(BATCH)
        if store.rank == 0:
            net.save_parameters(f"{folder}/{step}.params")
            trainer.save_states(f"{folder}/{step}.states")
    save(folder, "resumed", store.rank, weights_of(net) | {"first": first})


def fails_before_joining(how):
    if how == "raise within MPI":
        importlib.import_module("mpi4py.MPI")
    if os.environ["PMI_RANK"] == "1":
        if how == "sys.exit":
            sys.exit("a fault on purpose")
        raise (SystemExit if how == "exit" else ValueError)("a fault on purpose")
    mx.kv.create("dist_sync")


def leaves_without_a_fault():
    """Ranks that share no store. The second ends well, long before the first."""
    if os.environ["PMI_RANK"] == "0":
        time.sleep(1)
        print("the first has finished")
        return
    try:
        sys.exit(3)
    except SystemExit as caught:
        print("caught", caught.code)
    sys.exit(0)


def other_widths():
    net = gluon.nn.Dense(3 + mx.kv.create("dist_sync").rank, in_units=2)
    net.initialize()
    gluon.Trainer(net.collect_params(), "sgd", kvstore="dist_sync")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
