import gc
import multiprocessing
import os
import pickle
import random
import signal
import threading
import time

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import data
from mxnet.gluon.data import _channel
from mxnet.gluon.data.vision import transforms

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")
KINDS = [
    pytest.param({}, id="alone"),
    pytest.param({"num_workers": 2, "thread_pool": True}, id="threads"),
    pytest.param({"num_workers": 2}, id="processes"),
]


def numbers(count, fn=lambda index: index):
    return data.SimpleDataset(range(count)).transform(fn)


def as_lists(loader):
    return [batch.asnumpy().tolist() for batch in loader]


def test_views_of_a_data_set():
    ten = numbers(10)
    assert [list(ten.shard(3, index)) for index in range(3)] == [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert list(ten.filter(lambda x: x % 3 == 0).take(3)) == [0, 3, 6]
    assert list(ten.sample(data.SequentialSampler(2, start=5))) == [5, 6]
    pairs = data.ArrayDataset([1, 2], mx.nd.array([3, 4]))
    assert list(pairs.transform_first(lambda x: -x)) == [(-1, 3), (-2, 4)]
    assert list(pairs.transform(lambda x, y: x * y, lazy=False)) == [3, 8]
    with pytest.raises(IndexError):
        list(ten.transform(lambda x: [0][x]))
    with pytest.raises(ValueError, match=r"lengths are \[2, 1\]"):
        data.ArrayDataset([1, 2], [3])


@pytest.mark.parametrize(
    ("last_batch", "epochs"),
    [
        ("keep", [[[0, 1], [2]]] * 2),
        ("discard", [[[0, 1]]] * 2),
        ("rollover", [[[0, 1]], [[2, 0], [1, 2]], [[0, 1]]]),
    ],
)
def test_the_last_batch(last_batch, epochs):
    loader = data.DataLoader(numbers(3), 2, last_batch=last_batch)
    assert [(len(loader), as_lists(loader)) for _ in epochs] == [(len(epoch), epoch) for epoch in epochs]


def test_shuffling_is_numpys():
    np.random.seed(3)
    expected = np.arange(9)
    np.random.shuffle(expected)
    np.random.seed(3)
    loader = data.DataLoader(numbers(9), 9, shuffle=True)
    assert as_lists(loader) == [expected.tolist()] != as_lists(loader)


@pytest.mark.parametrize("options", [{}, {"auto_reload": True}, {"prefetch": 0, "pin_memory": True}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_batches_come_whole_and_in_order(kind, options):
    images, labels = np.random.randn(11, 4000).astype("float32"), np.arange(11, dtype="int32")
    loader = data.DataLoader(data.ArrayDataset(mx.nd.array(images), labels), 3, **kind, **options)
    next(iter(loader))  # an abandoned epoch leaves nothing behind for the next ones, which run interleaved
    for epoch in zip(*zip(loader, loader)):
        for found, expected in zip(zip(*epoch), (images, labels)):
            np.testing.assert_array_equal(np.concatenate([part.asnumpy() for part in found]), expected, strict=True)
    assert epoch[0][0].context == (mx.cpu_pinned() if "pin_memory" in options else mx.cpu())


@pytest.mark.parametrize("kind", KINDS)
def test_numpy_mode_reaches_the_workers(kind):
    mx.npx.set_np()
    [batch] = data.DataLoader(numbers(2, lambda index: (mx.np.array(index), mx.is_np_array())), 2, **kind)
    assert [(type(part), part.asnumpy().tolist()) for part in batch] == [
        (mx.np.ndarray, [0, 1]),
        (mx.np.ndarray, [1, 1]),
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_dtype_reaches_the_workers(kind):
    loader = data.DataLoader(numbers(2, lambda _: mx.np.ones(1)), 2, **kind)
    with mx.np_default_dtype():
        assert [batch.dtype for batch in loader] == [np.float64]
    assert [batch.dtype for batch in loader] == [np.float32]


@pytest.mark.parametrize("kind", KINDS)
def test_errors_of_the_data_set_arrive_in_their_turn(kind):
    batches = iter(data.DataLoader(numbers(4, lambda index: 6 // (2 - index)), 2, **kind))
    assert next(batches).asnumpy().tolist() == [3, 6]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(data.DataLoader(numbers(4, lambda _: next(iter(()))), 2, **kind))


def test_a_batch_that_cannot_be_pickled_is_an_error():
    with pytest.raises(TypeError, match="cannot pickle"):
        list(data.DataLoader(numbers(2), 2, batchify_fn=lambda _: threading.Lock(), num_workers=1))


def test_workers_draw_distinct_and_repeatable_numbers():
    def run(workers):
        for module in (random, np.random, mx.random):
            module.seed(1)
        noise = numbers(4, lambda _: [random.random(), np.random.rand(), mx.nd.random.uniform(shape=1).asscalar()])
        loader = data.DataLoader(noise, 1, num_workers=workers)
        return np.ravel([as_lists(loader), as_lists(loader)]).tolist()

    drawn = run(2)
    assert len(set(drawn)) == 24 and run(3) == drawn


@pytest.mark.parametrize(
    ("die", "cause"),
    [
        (lambda: os._exit(3), "exited with 3"),
        pytest.param(lambda: signal.raise_signal(9), "was ended by signal 9", marks=needs_posix),
    ],
)
def test_a_dead_worker_is_an_error_and_the_next_epoch_works(die, cause, tmp_path):
    def load(index):
        if index == 2 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            die()
        return index

    loader = data.DataLoader(numbers(4, load), 1, num_workers=2)
    with pytest.raises(RuntimeError, match=f"worker with process id \\d+ {cause}"):
        list(loader)
    assert as_lists(loader) == [[0], [1], [2], [3]]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_stuck_worker_times_out(kind):
    with pytest.raises(multiprocessing.TimeoutError, match="raise `timeout`"):
        list(data.DataLoader(numbers(1, lambda _: time.sleep(1)), 1, timeout=0.05, **kind))


def test_workers_live_as_long_as_the_loader_or_its_iterator():
    before = set(multiprocessing.active_children())
    batches = iter(data.DataLoader(np.arange(20), 1, num_workers=2))
    workers = set(multiprocessing.active_children()) - before
    assert len(workers) == 2 and len(as_lists(batches)) == 20
    del batches
    gc.collect()
    assert not any(worker.is_alive() for worker in workers)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a batch_size"),
        ({"batch_size": 0}, "positive integer"),
        ({"batch_size": 1, "last_batch": "pad"}, "'keep', 'discard' or 'rollover'"),
        ({"batch_size": 1, "shuffle": True, "sampler": [0]}, "shuffle cannot be used"),
        ({"batch_size": 1, "batch_sampler": [[0]]}, "takes the place of"),
        ({"batch_size": 2}, "differ in shape"),
    ],
)
def test_bad_arguments_and_ragged_samples(options, message):
    with pytest.raises(ValueError, match=message):
        list(data.DataLoader([[1], [2, 3]], **options))


@pytest.mark.parametrize(
    "make",
    [
        transforms.RandomFlipLeftRight,
        transforms.RandomFlipTopBottom,
        lambda: transforms.RandomBrightness(0.5),
        lambda: transforms.RandomContrast(0.5),
        lambda: transforms.RandomSaturation(0.5),
        lambda: transforms.RandomHue(0.2),
        lambda: transforms.RandomLighting(0.5),
        lambda: transforms.RandomColorJitter(0.2, 0.2, 0.2, 0.2),
        lambda: transforms.RandomRotation((-30, 30)),
        lambda: transforms.RandomApply([lambda x: 255 - x]),
    ],
)
def test_random_transforms_vary_also_when_composed(make):
    random.seed(0)
    image, transform = (
        mx.nd.array(np.random.uniform(50, 200, (5, 4, 3))),
        transforms.Compose([transforms.Cast(), make()]),
    )
    results = [transform(image).asnumpy() for _ in range(12)]
    assert {result.shape for result in results} == {image.shape}
    assert len({result.tobytes() for result in results}) > 1


def test_large_arrays_cross_in_shared_memory():
    sent = [mx.nd.arange(100_000), mx.nd.ones((2, 2), mx.cpu(1), "int8")]
    near, far = multiprocessing.Pipe()
    with near, far:
        _channel.Parcel(sent).send(near)
        pickled, buffers = _channel.receive(far)
    assert len(pickled) < 2000 and [buffer.nbytes for buffer in buffers] == [400_000]
    for found, expected in zip(pickle.loads(pickled, buffers=buffers), sent, strict=True):
        found += 1
        assert found.context == expected.context
        np.testing.assert_array_equal(found.asnumpy(), expected.asnumpy() + 1, strict=True)
