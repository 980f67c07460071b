"""The stores of one process, and training through them."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd
from mxnet.kvstore._compression import packed, unpacked
from support import distributed_programs as programs
from support.distributed_programs import pulled

TWO = [mx.cpu(0), mx.cpu(1)]


def rows(indices, height=6):
    values = np.ones((len(indices), 2), "float32")
    return nd.sparse.row_sparse_array((values, indices), shape=(height, 2))


@pytest.mark.parametrize("kind", ["local", "device", "nccl"])
@pytest.mark.parametrize("keys", [[1, 2], ["a", "b"]])
def test_a_push_stores_the_sum_and_keeps_no_link_to_its_arrays(kind, keys):
    store, given = mx.kv.create(kind), nd.ones(2)
    store.init(keys, [given, given])
    store.push(keys, [[nd.full(2, 3, ctx) for ctx in TWO], given])
    given += 5
    assert [pulled(store, key, 2).tolist() for key in keys] == [[6, 6], [1, 1]]
    assert (store.type, store.rank, store.num_workers) == (kind, 0, 1)


def test_float16_is_summed_in_float32():
    store = mx.kv.create()
    store.init(0, nd.zeros(1, dtype="float16"))
    store.push(0, [nd.array([value], dtype="float16") for value in (60000, 60000, -60000)])
    assert pulled(store, 0, 1).tolist() == [60000]


def test_an_optimizer_applies_pushes_and_its_states_can_be_saved(tmp_path):
    stores = [mx.kv.create() for _ in range(2)]
    for store, start in zip(stores, (1, 0)):
        store.init("w", nd.full(1, start))
        store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, momentum=0.5))
    stores[0].push("w", [nd.ones(1), nd.ones(1)])
    stores[0].save_optimizer_states(tmp_path / "states")
    stores[1].load_optimizer_states(tmp_path / "states")
    for store in stores:
        store.pushpull("w", gradient := nd.ones(1))
        assert gradient.asscalar() == -1


def test_rows_are_summed_and_pulled_as_rows():
    store, height = mx.kv.create(), 10**9
    store.init(0, rows([], height))
    store.push(0, [rows([1, 4], height), rows([4, 9], height)])
    outs = [rows([0], height), rows([0], height)]
    store.row_sparse_pull(0, outs, row_ids=[nd.array([[4, 2], [4, 1]]), nd.array([10])])
    assert [out.indices.asnumpy().tolist() for out in outs] == [[1, 2, 4], [10]]
    assert outs[0].data.asnumpy().tolist() == [[1, 1], [0, 0], [2, 2]]  # one for each id, as programs expect


def test_compression_delays_what_it_does_not_send():
    store, total = mx.kv.create("device"), 0
    store.set_gradient_compression({"type": "2bit", "threshold": 1})
    store.init(0, nd.zeros(4))
    for _ in range(8):
        store.push(0, [nd.array([0.25, -0.5, 3, 0]), nd.array([0.125, 0.5, 0, 0])])
        total += pulled(store, 0, 4)
    assert total.tolist() == [3, 0, 8, 0]


def test_signs_take_two_bits():
    signs = np.random.default_rng(0).integers(-1, 2, 400).astype("int8")
    assert packed(signs).nbytes == 100
    np.testing.assert_array_equal(unpacked(packed(signs)), signs)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda s: s.init(0, nd.ones((6, 2))), mx.MXNetError, "initialized already"),
        (lambda s: s.init("a", nd.ones(1)), mx.MXNetError, "all integers or all strings"),
        (lambda s: s.push([0, 1], [nd.ones((6, 2))] * 2), mx.MXNetError, "key 1 is not initialized"),
        (lambda s: s.push(0, nd.ones(2)), mx.MXNetError, r"\(6, 2\), but value has \(2,\)"),
        (lambda s: s.pushpull(0, nd.ones((6, 2)), nd.ones(2)), mx.MXNetError, "but out has"),
        (lambda s: s.push([0], nd.ones((6, 2))), ValueError, "one entry for each"),
        (lambda s: s.push(0.5, nd.ones(1)), TypeError, "integer or a string"),
        (lambda s: s.pull(0), TypeError, "out for the key 0"),
        (lambda s: s.row_sparse_pull(0, rows([]), row_ids=nd.array([6])), mx.MXNetError, "has 6 rows"),
        (lambda s: s.row_sparse_pull(0, nd.ones((6, 2)), row_ids=nd.ones(1)), mx.MXNetError, "fills row-sparse"),
        (lambda s: s.set_gradient_compression({"type": "2bit", "threshold": 0}), mx.MXNetError, "positive"),
        (lambda s: s.set_gradient_compression({"type": "2bit", "bits": 2}), mx.MXNetError, "'bits'"),
        (lambda s: s.save_optimizer_states("never"), mx.MXNetError, "call set_optimizer"),
    ],
)
def test_a_refused_call_names_its_cause_and_changes_nothing(call, error, cause):
    store = mx.kv.create()
    store.init(0, nd.zeros((6, 2)))
    with pytest.raises(error, match=cause):
        call(store)
    assert not pulled(store, 0, (6, 2)).any()


class Keeper(mx.kv.KVStoreBase):
    """A plug-in that keeps the weights and applies the updates."""

    type, rank, num_workers = "keeper", 0, 1

    def __init__(self):
        self.values = {}

    def is_capable(self, capability):
        return True

    def set_optimizer(self, optimizer):
        self.updater = mx.optimizer.get_updater(optimizer)

    def broadcast(self, key, value, out, priority=0):
        self.values[key] = value.copy()
        for target in out:
            self.values[key].copyto(target)

    def pushpull(self, key, value, out=None, priority=0):
        self.updater(key, nd.add_n(*value), self.values[key])
        for target in out:
            self.values[key].copyto(target)


@pytest.fixture
def keeper(monkeypatch):
    monkeypatch.setattr(mx.kv.KVStoreBase, "kv_registry", dict(mx.kv.KVStoreBase.kv_registry))
    mx.kv.KVStoreBase.register(Keeper)


def assert_close(found, expected):
    for name, weight in expected.items():
        np.testing.assert_allclose(found[name], weight, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("kvstore", "sparse"),
    [("device", False), ("nccl", True), ("teststore", False), ("teststore", True), ("Keeper", False)],
)
def test_three_contexts_reach_the_weights_of_one(kvstore, sparse, keeper):
    assert_close(programs.train_gluon(kvstore, 0, 1, sparse, 3), programs.train_gluon(None, 0, 1, sparse))


@pytest.mark.parametrize("kvstore", ["teststore", "keeper"])
def test_a_module_trains_through_a_plug_in(kvstore, keeper):
    assert_close(programs.train_module(kvstore, 0, 1), programs.train_module(None, 0, 1))


def descend(trainer, weight, gradient=1.0, halves=False):
    with mx.autograd.record():
        losses = [w * gradient for w in weight.list_data()]
    mx.autograd.backward(losses)
    if halves:
        trainer.allreduce_grads()
    (trainer.update if halves else trainer.step)(1)
    return weight.data(TWO[1]).asscalar()


@pytest.fixture
def weight():
    made = gluon.Parameter("w", shape=(1,))
    made.initialize("zeros", ctx=TWO)
    return made


@pytest.mark.parametrize("kvstore", ["local", "keeper"])
def test_new_values_reach_the_store_and_momenta_stay(kvstore, weight, keeper):
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1, "momentum": 0.5}, kvstore)
    assert descend(trainer, weight) == -2
    weight.set_data(nd.array([10]))
    assert descend(trainer, weight) == 7


def test_a_store_that_the_user_holds_has_the_weights(weight):
    store = mx.kv.create()
    descend(gluon.Trainer([weight], "sgd", {"learning_rate": 1}, store), weight)
    assert pulled(store, 0, 1).tolist() == [-2]


def test_whole_and_half_steps_can_alternate_but_not_repeat(weight):
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1})
    assert [descend(trainer, weight, halves=halves) for halves in (False, True, False)] == [-2, -4, -6]
    with pytest.raises(UserWarning, match="step has summed and applied them"):
        trainer.allreduce_grads()


def test_gradients_that_the_program_wrote_are_summed(weight):
    for at, gradient in enumerate(weight.list_grad()):
        gradient[:] = at + 1
    gluon.Trainer([weight], "sgd").allreduce_grads()
    assert [gradient.asscalar() for gradient in weight.list_grad()] == [3, 3]


def test_rows_that_were_fetched_before_recording_get_a_gradient():
    table = gluon.Parameter("table", shape=(3, 1), stype="row_sparse", grad_stype="row_sparse")
    table.initialize("ones", ctx=TWO)
    trainer = gluon.Trainer([table], "sgd", {"learning_rate": 0.25})
    fetched = table.list_row_sparse_data(nd.array([1]))
    with mx.autograd.record():
        losses = [part.square() for part in fetched]
    mx.autograd.backward(losses)
    trainer.step(1)
    assert table.row_sparse_data(nd.arange(3, ctx=TWO[1])).asnumpy().ravel().tolist() == [1, 0, 1]


def test_a_trainer_compresses_each_contexts_gradient(weight):
    compression = {"type": "2bit", "threshold": 1}
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1}, compression_params=compression)
    assert [descend(trainer, weight, 0.5) for _ in range(4)] == [0, -2, -2, -4]
