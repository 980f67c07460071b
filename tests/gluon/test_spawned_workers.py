"""DataLoader workers where there is no fork: on Windows and macOS, and from Python 3.14 on."""

import multiprocessing
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import data
from mxnet.gluon.data.vision import transforms

RECORDS = Path(__file__).parents[1] / "data" / "fixtures" / "images.rec"


@pytest.fixture
def spawning():
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


def test_closures_used_blocks_record_files_and_shared_values_reach_a_worker(spawning):
    prepare = mx.gluon.nn.HybridSequential()
    prepare.add(transforms.Resize(64), transforms.ToTensor(), transforms.Normalize(0.5, 0.25))
    prepare.hybridize()
    images, loaded = data.vision.ImageRecordDataset(str(RECORDS)).take(4), multiprocessing.Value("i")

    def sample(image, _):
        loaded.value += 1
        return prepare(image)

    expected = [batch.asnumpy() for batch in data.DataLoader(images.transform(sample), 2)]
    found = [batch.asnumpy() for batch in data.DataLoader(images.transform(sample), 2, num_workers=1)]
    np.testing.assert_array_equal(found, expected)
    assert loaded.value == 8


def test_numpy_arrays_without_axes_or_elements_reach_a_worker(spawning):
    mx.npx.set_np()
    samples = data.SimpleDataset([(mx.np.array(3), mx.np.zeros((0, 2)))] * 2)
    [[numbers, empty]] = data.DataLoader(samples, 2, num_workers=1)
    assert (type(numbers), numbers.tolist(), empty.shape) == (mx.np.ndarray, [3, 3], (2, 0, 2))


def test_a_data_set_that_cannot_be_pickled_is_named(spawning):
    with pytest.raises(TypeError, match="cannot pickle") as caught:
        data.DataLoader([threading.Lock()], 1, num_workers=1)
    assert "thread_pool=True" in caught.value.__notes__[0]


PROGRAM = """
import multiprocessing, numpy as np, mxnet as mx

class Squares(mx.gluon.data.ArrayDataset):
    def __getitem__(self, index):
        return super().__getitem__(index) ** 2

def main():
    multiprocessing.set_start_method("{method}", force=True)
    loader = mx.gluon.data.DataLoader(Squares(np.arange(1_000_000)), 4, num_workers=1)
    print(next(iter(loader)).asnumpy())
"""


def run(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=240)


def test_what_a_notebook_defines_reaches_a_worker():
    done = run("-c", PROGRAM.format(method="spawn") + "main()")
    assert (done.stdout, done.stderr) == ("[0 1 4 9]\n", "")


def test_a_script_needs_a_guard_and_is_told_so(tmp_path):
    method, script = multiprocessing.get_all_start_methods()[-1], tmp_path / "train.py"  # forkserver, if there is one
    script.write_text(PROGRAM.format(method=method) + "if __name__ == '__main__': main()")
    assert run(script).stdout == "[0 1 4 9]\n"
    script.write_text(PROGRAM.format(method="spawn") + "main()")
    assert 'must be under `if __name__ == "__main__":`' in run(script).stderr.splitlines()[-1]
