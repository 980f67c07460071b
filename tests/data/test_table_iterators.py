import gzip

import numpy as np
import pytest

import mxnet as mx
from support.data_cases import FIXTURES, epochs, path

ROWS = [[1.5, -2], [30, 4]]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="таблица.txt"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


def csv(file, **options):
    return mx.io.CSVIter(**{"data_csv": file, "data_shape": (2,), "batch_size": 2} | options)


def libsvm(file, **options):
    return mx.io.LibSVMIter(**{"data_libsvm": file, "data_shape": (2,), "batch_size": 2} | options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1.5,-2\r\n\r\n3e1,4  \r\n\r\n",
        "1.5, -2\r30,\t4",
        "1.5;-2\n;\n30;4;\n",
        "1.5\t-2\n30\t4\n",
        '"1.5","-2"\n,\n"30", "4",\n',
    ],
)
def test_untidy_csv(saved, text):
    assert epochs(csv(saved(text)))[0].tolist() == [ROWS]


def test_a_title_and_a_header_are_skipped_with_a_warning(saved):
    with pytest.warns(UserWarning, match="header above line 4 is skipped: 'Report for 2024'"):
        assert epochs(csv(saved(b"Report for 2024\n\ngr\xf6\xdfe,info\n1.5,-2\n30,4\n")))[0].tolist() == [ROWS]


@pytest.mark.parametrize("heading", ["2020 sales", "Results, 2020", "id,1st,2nd", "2024-01-31", "0h;6h;12h"])
def test_a_heading_may_have_digits(saved, heading):
    with pytest.warns(UserWarning, match="header above line 2 is skipped"):
        assert epochs(csv(saved(f"{heading}\n1,2,3\n4,5,6"), data_shape=(3,)))[0].tolist() == [[[1, 2, 3], [4, 5, 6]]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.000.000,2 000\n1,2\n", "line 1: column 1: '1.000.000' is not a number"),
        ("1,5;2\n", "line 1: column 1: '1,5' is not a number.*decimals with a point"),
        ("1,5,2\n", "line 1: the row has 3 values.*decimal comma"),
        ("1,2\n\n3\n", "line 3: the row has 1 values"),
        ("1,2\n,4\n", "line 2: column 1: the value is missing"),
        ("1,2\nx,y\n", "line 2: column 1: 'x' is not a number"),
        ("id,2024\n1,2\n", "line 1: column 1: 'id' is not a number"),
        ("a,b\n", "line 1: neither 'a,b' nor any later line holds numbers"),
        ("1,2\n".encode("utf-16"), "line 1: this is not UTF-8"),
        ("", "it holds no examples"),
    ],
)
def test_bad_csv(saved, text, cause):
    with pytest.raises(mx.MXNetError, match=f"таблица.txt: {cause}"):
        epochs(csv(saved(text)))


def test_integers_stay_exact(saved):
    assert epochs(csv(saved("9007199254740993,3.0e0\n"), dtype="int64"))[0].tolist() == [[[2**53 + 1, 3]] * 2]
    for text in ("1,2.5", "1,3000000000"):
        with pytest.raises(mx.MXNetError, match="column 2.*that int32 holds"):
            csv(saved(text), dtype="int32")


def test_labels_must_line_up(saved):
    data = saved("1,2\n3,4\n5,6\n")
    iterator = csv(data, label_csv=saved("7\n8\n", "labels"))
    assert iterator.next().label[0].asnumpy().tolist() == [7, 8]  # the batch before the fault is not lost
    with pytest.raises(mx.MXNetError, match="labels: it has 2 rows"):
        iterator.next()
    with pytest.warns(UserWarning, match="more rows than the data"):
        epochs(csv(data, label_csv=saved("0\n7\n8\n9\n", "labels")))


def test_a_folder_without_rounding(saved):
    saved("5,6\n", "b.csv")
    iterator = csv(saved("1,2\n3,4\n", "a.csv").parent, round_batch="False", data_name="x")
    data, _, pads = epochs(iterator, 2)
    assert (data.tolist(), pads.tolist()) == ([[[1, 2], [3, 4]], [[5, 6], [0, 0]]] * 2, [0, 1] * 2)
    assert iterator.iter_next()
    assert (iterator.getdata().shape, iterator.getindex().tolist()) == (dict(iterator.provide_data)["x"], [0, 1])


def test_options_are_checked(saved):
    with pytest.warns(UserWarning, match="no option round_batches.*did you mean round_batch"):
        csv(saved("1,2"), round_batches=True)
    with pytest.raises(mx.MXNetError, match="batch_size must be a positive integer, not 0"):
        csv(saved("1,2"), batch_size=0)
    with pytest.raises(mx.MXNetError, match="CSVIter needs batch_size and data_shape"):
        mx.io.CSVIter(data_csv="x")


def test_untidy_libsvm(saved):
    batch = libsvm(saved("\ufeff# comment\r\n+1 qid:3 1:-2\t0:1.5 \r\n\r\n-1 0:3e1 1:4 # why\r\n")).next()
    assert (batch.data[0].stype, batch.data[0].indices.asnumpy().tolist()) == ("csr", [0, 1, 0, 1])
    assert (batch.data[0].asnumpy().tolist(), batch.label[0].asnumpy().tolist()) == (ROWS, [1, -1])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2:1", r"the index 2 lies outside the shape \(2,\); indices count from 0"),
        ("1 -1:1", "the index -1 lies outside"),
        ("1 0:1,5", "index:value is expected, not '0:1,5'; write decimals with a point"),
        ("1 0:1 0:2", "the index 0 appears twice"),
        ("yes 0:1", "a label is expected"),
        ("0:1 1:2", "a label is expected"),
    ],
)
def test_bad_libsvm(saved, line, cause):
    with pytest.raises(mx.MXNetError, match=f"line 2: {cause}"):
        libsvm(saved(f"1 0:1\n{line}\n"))


def test_libsvm_parts_with_sparse_labels(saved):
    data = saved("".join(f"0 1:{row}\n" for row in range(5)))
    options = {"label_libsvm": saved("".join(f"0 2:{row}\n" for row in range(5)), "y"), "label_shape": (3,)}
    parts = [epochs(libsvm(data, num_parts=2, part_index=part, batch_size=1, **options)) for part in range(2)]
    assert [data[:, 0, 1].tolist() for data, _, _ in parts] == [[0, 1], [2, 3, 4]]
    assert [labels[:, 0, 2].tolist() for _, labels, _ in parts] == [[0, 1], [2, 3, 4]]


def test_gzipped_and_shuffled_mnist(saved):
    images = saved(gzip.compress((FIXTURES / "digits.ubyte").read_bytes()))
    data, labels, _ = epochs(mx.io.MNISTIter(image=images, label=path("classes.ubyte"), batch_size=5, flat=True), 2)
    order = (data[0, :, 0] * 256 / 48).astype(int)
    assert sorted(order) == list(range(5)) != order.tolist()
    assert labels.tolist() == [np.array([3, 1, 4, 1, 5])[order].tolist()] * 2
    with pytest.raises(mx.MXNetError, match="classes.ubyte: at byte 0: this is not an IDX file of bytes with 3 axes"):
        mx.io.MNISTIter(image=path("classes.ubyte"), label=images)
