"""A process that has used everything can fork, whatever its other threads are doing."""

import textwrap
from pathlib import Path

from support.children import output_of, posix_only

pytestmark = posix_only

RECORDS = Path(__file__).parents[1] / "data" / "fixtures" / "images.rec"
PRELUDE = """
import faulthandler, gc, os, sys, threading, time, traceback, warnings
import numpy as np, mxnet as mx
warnings.simplefilter("ignore", DeprecationWarning)

def in_child(check, leave=os._exit):
    if not (child := os.fork()):
        faulthandler.dump_traceback_later(100, exit=True)
        try:
            check()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        leave(0)
    assert os.waitpid(child, 0)[1] == 0

def network():
    net = mx.gluon.nn.Conv2D(16, 1, activation="tanh")
    net.initialize(mx.init.Constant(0.01))
    net.hybridize()
    return net

def predict(net, rows=64):
    np.testing.assert_allclose(net(mx.nd.ones((2, 16, rows, 64))).asnumpy(), np.tanh(0.16), rtol=1e-5)
"""


def run(script, *arguments):
    return output_of(PRELUDE + textwrap.dedent(script), *arguments, OMP_NUM_THREADS=2)


def test_children_run_and_compile_while_another_thread_of_the_parent_does():
    script = """
    def work():
        while not done.is_set():
            latest[0] = network()
            for rows in (64, 64, 64, 65):
                predict(latest[0], rows)
                mx.nd.random.uniform(shape=3)
            rounds.append(1)

    def check():
        assert gc.isenabled()
        predict(latest[0])
        other = threading.Thread(target=lambda: predict(network(), 7) or finished.append(mx.nd.random.uniform()))
        other.start(), other.join()
        assert finished

    done, latest, rounds, finished = threading.Event(), [network()], [], []
    worker = threading.Thread(target=work)
    worker.start()
    try:
        while len(rounds) < 4 and worker.is_alive():  # the first fork meets the import of LLVM
            time.sleep(0.01)
            in_child(check)
    finally:
        done.set()
    worker.join()
    print(len(rounds) >= 4)
    """
    assert run(script) == ["True"]


def test_a_fork_waits_for_a_compilation_but_not_for_ever():
    script = """
    from glueball.core import forking
    from glueball.runtime.cache import Cache

    def build_elsewhere(key, wait):
        began = threading.Event()
        threading.Thread(target=cache.fill, args=[key, lambda: began.set() or wait() or "parent's"]).start()
        began.wait()

    cache, forked = Cache(3), threading.Event()
    build_elsewhere(0, lambda: time.sleep(0.1))
    in_child(lambda: print(cache.fill(0, lambda: "child's"), gc.isenabled()))
    cache.fill(1, lambda: in_child(lambda: print(cache.fill(2, lambda: "nested"))))
    forking._PATIENCE_SECONDS = 0.05
    build_elsewhere(3, forked.wait)
    in_child(lambda: print(cache.fill(3, lambda: "child's")))
    forked.set()
    """
    assert run(script) == ["parent's", "True", "nested", "child's"]


def test_children_draw_numbers_of_their_own_unless_the_stream_was_seeded():
    script = """
    def draw():
        print(mx.nd.random.randint(0, 1 << 62, dtype="int64").asscalar())

    draw(), in_child(draw), in_child(draw), draw()
    mx.random.seed(1)
    in_child(draw), draw()
    """
    *unseeded, in_child, in_parent = run(script)
    assert len(set(unseeded)) == 4
    assert in_child == in_parent


def test_loaders_serve_the_child_and_the_parent():
    script = """
    rows = np.arange(12, dtype="float32").reshape(6, 2)
    loaders = [mx.gluon.data.DataLoader(rows, 2, num_workers=2, thread_pool=threads) for threads in (False, True)]
    iterators = [
        mx.io.PrefetchingIter(mx.io.NDArrayIter(rows, batch_size=2)),
        mx.io.ImageRecordIter(path_imgrec=sys.argv[1], data_shape=(3, 8, 8), batch_size=4, round_batch=False),
    ]

    def epochs():
        for iterator in iterators:
            iterator.reset()
        batches = [*loaders[0], *loaders[1], *(batch.data[0] for iterator in iterators for batch in iterator)]
        print(len(batches), sum(batch.asnumpy().sum() for batch in batches), sep=",")

    epochs()
    in_child(epochs)
    in_child(lambda: None, leave=sys.exit)  # which runs what the parent meant to run at its own exit
    epochs()
    """
    first, *others = run(script, RECORDS)
    assert others == [first, first]
