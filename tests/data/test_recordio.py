import copy
import multiprocessing
import os
import pickle
import random
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxnet as mx
from mxnet.recordio import IRHeader, MXIndexedRecordIO, MXRecordIO
from support.children import posix_only
from support.data_cases import FIXTURES, MAGIC, PAYLOADS

forking = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def write(folder, records, name="données"):
    files = folder / f"{name}.idx", folder / f"{name}.rec"
    with MXIndexedRecordIO(*files, "w") as writer:
        for key, record in enumerate(records):
            writer.write_idx(key, record)
    return files


def read_all(file):
    return list(iter(MXRecordIO(file, "r").read, None))


def test_files_are_byte_for_byte_those_of_mxnet(tmp_path):
    theirs = FIXTURES / "payloads.idx", FIXTURES / "payloads.rec"
    assert [file.read_bytes() for file in write(tmp_path, PAYLOADS)] == [file.read_bytes() for file in theirs]
    reader = MXIndexedRecordIO(*theirs, "r")
    assert read_all(theirs[1]) == [reader.read_idx(key) for key in reader.keys] == PAYLOADS
    reader.seek(2)
    assert (reader.read(), reader.read()) == (PAYLOADS[2], PAYLOADS[3])
    reader.reset()
    assert reader.read() == b""


def test_any_bytes_come_back(tmp_path):
    draws = random.Random(0)
    records = [b"".join(draws.choices([MAGIC, MAGIC[:2], b"x", bytes(4)], k=draws.randrange(9))) for _ in range(300)]
    others = ["größe", bytearray(b"ab"), np.arange(3, dtype=np.uint8)]
    assert read_all(write(tmp_path, records + others)[1]) == [*records, "größe".encode(), b"ab", b"\0\1\2"]


def test_headers():
    assert mx.recordio.pack((5, [3, 8], 5, 1), "é") == struct.pack("<IfQQ2f", 2, 0, 5, 1, 3, 8) + "é".encode()
    assert mx.recordio.unpack(mx.recordio.pack(IRHeader(7, 1.5, 2**63, 0), b"x")) == ((0, 1.5, 2**63, 0), b"x")
    header, _ = mx.recordio.unpack(mx.recordio.pack((0, mx.nd.array([1, 2]), 0, 0), b""))
    assert (header.flag, header.label.tolist()) == (2, [1, 2])
    with pytest.raises(mx.MXNetError, match="ids from 0"):
        mx.recordio.pack((0, 1, -1, 0), b"")
    with pytest.raises(mx.MXNetError, match="4294967295 labels"):
        mx.recordio.unpack(b"\xff" * 30)


def test_images_are_packed():
    image = np.random.randint(0, 256, (5, 7, 3), np.uint8)
    record = mx.recordio.pack_img((0, 1, 2, 0), image, img_fmt=".png")
    np.testing.assert_array_equal(mx.recordio.unpack_img(record)[1], image)
    assert mx.recordio.unpack_img(record, 0)[1].shape == (5, 7)
    assert len(mx.recordio.pack_img((0, 1, 2, 0), image, 10)) < len(mx.recordio.pack_img((0, 1, 2, 0), image, 100))
    with pytest.raises(mx.MXNetError, match="cannot be decoded"):
        mx.recordio.unpack_img(record[:30])
    with pytest.raises(mx.MXNetError, match="cannot be encoded as '.nope'"):
        mx.recordio.pack_img((0, 1, 2, 0), image, img_fmt=".nope")


def test_an_untidy_index_reads_like_a_clean_one(tmp_path):
    index, file = write(tmp_path, [b"a", b"b"])
    index.write_bytes(b"\xef\xbb\xbffirst one\t0  \r\n\r\nsecond 12\r\n\r\n")
    assert MXIndexedRecordIO(index, file, "r", key_type=str).idx == {"first one": 0, "second": 12}
    with pytest.raises(mx.MXNetError, match=r"données.idx: line 1: a key \(int\)"):
        MXIndexedRecordIO(index, file, "r")
    index.write_text("")
    with pytest.warns(UserWarning, match="données.idx is empty"):
        MXIndexedRecordIO(index, file, "r")
    index.write_text("0\t4\n1\t24\n")
    for key, cause in enumerate(["at byte 4: no record starts here", "at byte 24: the file is cut short"]):
        with pytest.raises(mx.MXNetError, match=f"données.rec: {cause}"):
            MXIndexedRecordIO(index, file, "r").read_idx(key)


def test_misuse_is_named(tmp_path):
    writer = MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "w", key_type=str)
    for action, cause in [
        (writer.read, "opened for writing"),
        (lambda: writer.write_idx("a\tb", b""), "cannot be stored"),
        (lambda: writer.write(5), "bytes or text"),
        (lambda: pickle.dumps(writer), "until it is closed"),
        (lambda: MXRecordIO(tmp_path / "a.rec", "r"), "close its writer first"),
        (lambda: MXRecordIO(tmp_path / "b.rec", "r"), "b.rec: cannot be read"),
        (lambda: MXIndexedRecordIO(tmp_path / "no" / "c.idx", tmp_path / "c.rec", "w"), "c.idx: cannot be written"),
        (lambda: (writer.close(), writer.write(b"")), "is closed"),
    ]:
        with pytest.raises((mx.MXNetError, TypeError), match=cause):
            action()
    assert sorted(os.listdir(tmp_path)) == ["a.idx", "a.rec"]


def test_threads_share_a_reader_and_a_writer(tmp_path):
    files, records = (tmp_path / "a.idx", tmp_path / "a.rec"), [b"%d" % key * key for key in range(200)]
    with MXIndexedRecordIO(*files, "w") as writer, ThreadPoolExecutor(4) as threads:
        list(threads.map(writer.write_idx, range(200), records))
    reader = MXIndexedRecordIO(*files, "r")
    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(lambda _: reader.read(), range(200))) == sorted(records)
        assert list(threads.map(reader.read_idx, range(200))) == records


def test_a_copied_reader_is_independent(tmp_path, monkeypatch):
    write(tmp_path, [b"a", b"b"], "x")
    monkeypatch.chdir(tmp_path)
    reader = MXIndexedRecordIO("x.idx", "x.rec", "r")
    monkeypatch.chdir(tmp_path.parent)
    assert reader.read() == b"a"
    assert [twin.read_idx(0) for twin in (pickle.loads(pickle.dumps(reader)), copy.deepcopy(reader))] == [b"a"] * 2
    assert reader.read() == b"b"


def test_records_that_cannot_replace_an_open_file_are_kept(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    files = write(tmp_path, [b"old"])
    with monkeypatch.context() as as_on_windows, pytest.raises(mx.MXNetError, match="Access is denied") as caught:
        as_on_windows.setattr(os, "replace", refuse)
        write(tmp_path, [b"new", b"newer"])
    assert read_all(files[1]) == [b"old"]
    for renaming in str(caught.value).partition("rename ")[2].split(" and "):
        os.replace(*renaming.split(" to "))
    assert MXIndexedRecordIO(*files, "r").read_idx(1) == b"newer"


@forking
@posix_only
def test_a_forked_child_disturbs_neither_reader_nor_writer(tmp_path):
    reader = MXIndexedRecordIO(*write(tmp_path, [b"a", b"b", b"c"]), "r")
    writer = MXRecordIO(tmp_path / "out.rec", "w")
    writer.write(reader.read())

    def child():
        assert (reader.read_idx(2), reader.read_idx(0), reader.read()) == (b"c", b"a", b"b")
        with pytest.raises(mx.MXNetError, match="only the process that opened"):
            writer.write(b"x")
        writer.close()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    writer.write(reader.read())
    writer.close()
    assert (process.exitcode, read_all(tmp_path / "out.rec")) == (0, [b"a", b"b"])


@forking
@pytest.mark.parametrize("thread_pool", [False, True])
def test_a_loader_reads_records_in_workers(tmp_path, thread_pool):
    dataset = mx.gluon.data.RecordFileDataset(write(tmp_path, map(str, range(40)))[1]).transform(int)
    loader = mx.gluon.data.DataLoader(dataset, 4, num_workers=2, thread_pool=thread_pool)
    assert np.concatenate([batch.asnumpy() for batch in loader]).tolist() == list(range(40))


@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ("", b"new"),
        ("os._exit(9)", b"old"),
        ("raise KeyboardInterrupt", b"old"),
        pytest.param(
            "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))\n"
            "try: w.write(bytes(99))\nexcept Exception: pass",
            b"old",
            marks=posix_only,
        ),
    ],
    ids=["never closed", "killed", "interrupted", "disk full"],
)
def test_only_a_whole_file_replaces_the_earlier_one(tmp_path, ending, kept):
    _, file = write(tmp_path, [b"old"])
    script = "import os, sys, mxnet as mx\nw = mx.recordio.MXRecordIO(sys.argv[1], 'w')\nw.write('new')\n"
    done = subprocess.run([sys.executable, "-c", script + "print('written', flush=True)\n" + ending, file], stdout=-1)
    assert (done.stdout.strip(), read_all(file)) == (b"written", [kept])
