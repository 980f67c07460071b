"""A damaged file gives data or an MXNetError that names it, and never any other exception."""

import gzip
import random

import pytest

import mxnet as mx
from support.data_cases import FIXTURES, MAGIC, PAYLOADS, path

SNIPPETS = [MAGIC, b"\xff" * 4, bytes(4), b"9" * 25, *(text.encode() for text in '\n\r\t ,;:"-#.e²'), b"nan", b"inf"]
IMAGES = {"data_shape": (3, 4, 4), "batch_size": 2, "preprocess_threads": 1}


def damaged(data, draws):
    data = bytearray(data)
    for _ in range(draws.randint(1, 3)):
        start = draws.randrange(min(len(data), draws.choice([80, len(data)])) + 1)
        snippet = draws.choice([*SNIPPETS, draws.randbytes(1), draws.randbytes(4), b""])
        data[start : start + draws.choice([0, len(snippet), len(snippet), 5, len(data)])] = snippet
    return data


def by_key(index):
    reader = mx.recordio.MXIndexedRecordIO(index, path("payloads.rec"), "r")
    return map(reader.read_idx, reader.keys)


def mnist(file):
    return mx.io.MNISTIter(image=file, label=path("classes.ubyte"), batch_size=2)


READERS = [
    ("payloads.rec", lambda file: iter(mx.recordio.MXRecordIO(file, "r").read, None)),
    ("payloads.idx", by_key),
    ("images.rec", lambda file: mx.io.ImageRecordIter(path_imgrec=file, shuffle=True, **IMAGES)),
    ("objects.rec", lambda file: mx.io.ImageDetRecordIter(path_imgrec=file, rand_crop_prob=1, **IMAGES)),
    ("objects.rec", lambda file: mx.image.ImageDetIter(2, (3, 4, 4), file)),
    ("labels.lst", lambda file: mx.io.ImageRecordIter(path_imgrec=path("images.rec"), path_imglist=file, **IMAGES)),
    ("table.csv", lambda file: mx.io.CSVIter(data_csv=file, data_shape=4, batch_size=2)),
    ("labels.csv", lambda file: mx.io.CSVIter(data_csv=file, data_shape=1, batch_size=2, dtype="int32")),
    ("rows.libsvm", lambda file: mx.io.LibSVMIter(data_libsvm=file, data_shape=4, batch_size=2)),
    ("digits.ubyte", mnist),
    ("digits.ubyte.gz", mnist),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "read"), READERS, ids=[name for name, _ in READERS])
def test_damage_is_reported(tmp_path, name, read):
    clean = (FIXTURES / name.removesuffix(".gz")).read_bytes()
    clean = gzip.compress(clean, mtime=0) if name.endswith(".gz") else clean
    draws, file, messages = random.Random(name), tmp_path / name, []
    for _ in range(120):
        file.write_bytes(damaged(clean, draws))
        try:
            list(read(file))
        except mx.MXNetError as error:
            messages.append(str(error))
    assert len(messages) > 20
    assert [text for text in messages if str(tmp_path) not in text and str(FIXTURES) not in text] == []


def test_a_cut_file_never_gives_a_cut_record(tmp_path):
    whole, file = (FIXTURES / "payloads.rec").read_bytes(), tmp_path / "cut.rec"
    starts = list(mx.recordio.MXIndexedRecordIO(path("payloads.idx"), path("payloads.rec"), "r").idx.values())
    for length in range(1, len(whole)):
        file.write_bytes(whole[:length])
        reader, count = mx.recordio.MXRecordIO(file, "r"), sum(start <= length for start in starts) - 1
        assert [reader.read() for _ in range(count)] == PAYLOADS[:count]
        if length in starts:
            assert reader.read() is None
        else:
            with pytest.raises(mx.MXNetError, match=r"cut.rec: at byte \d+: the file is cut short"):
                reader.read()
