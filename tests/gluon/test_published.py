"""Weights, data sets and embeddings come from `MXNET_HOME`, or else from the repository."""

import bz2
import gzip
import hashlib
import io
import os
import pickle
import shutil
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import gluon
from mxnet.gluon._published import Archive
from mxnet.gluon.data import vision
from mxnet.gluon.model_zoo import model_store


def sha1(contents):
    return hashlib.sha1(contents).hexdigest()


def publish(repository, path, contents):
    (repository / path).parent.mkdir(parents=True, exist_ok=True)
    (repository / path).write_bytes(contents)
    return sha1(contents)


def zipped(name, contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, contents)
    return buffer.getvalue()


def test_weights_are_downloaded_once_and_only_if_they_are_right(repository, tmp_path, monkeypatch):
    monkeypatch.setitem(model_store._model_sha1, "alexnet", sha1(b"weights"))
    stem = f"alexnet-{sha1(b'weights')[:8]}"
    for served, complaint in (
        (zipped(f"{stem}.params", b"others"), "SHA-1"),
        (zipped("other.params", b"weights"), "does not hold"),
        (b"no archive", "is damaged"),
    ):
        publish(repository, f"gluon/models/{stem}.zip", served)
        with pytest.raises(ValueError, match=complaint):
            model_store.get_model_file("alexnet")
        assert not list((tmp_path / "models").iterdir())

    publish(repository, f"gluon/models/{stem}.zip", zipped(f"../{stem}.params", b"weights"))
    path = model_store.get_model_file("alexnet")
    assert [str(file) for file in tmp_path.rglob("*.*")] == [path] == [str(tmp_path / "models" / f"{stem}.params")]
    shutil.rmtree(repository / "gluon")
    assert model_store.get_model_file("alexnet") == path


@pytest.mark.parametrize("kind", ["MNIST", "FashionMNIST"])
def test_mnist(kind, repository, tmp_path, monkeypatch):
    kind = getattr(vision.datasets, kind)
    folder = tmp_path / "datasets" / kind._name
    with pytest.raises(FileNotFoundError, match=f"put t10k-images-idx3-ubyte.gz in {folder}"):
        kind(train=False)

    images, labels = np.random.randint(256, size=(3, 28, 28), dtype=np.uint8), np.uint8([7, 0, 9])
    for files in kind._files.values():
        for name, values in zip(files, (images, labels)):
            idx = struct.pack(f">I{values.ndim}I", 0x800 + values.ndim, *values.shape) + values.tobytes()
            monkeypatch.setitem(
                files, name, publish(repository, f"gluon/dataset/{kind._name}/{name}", gzip.compress(idx))
            )
    (folder / "t10k-labels-idx1-ubyte.gz").write_bytes(b"cut short")
    image, label = kind(train=False)[2]
    assert (image.dtype, label.dtype, label) == (np.uint8, np.int32, 9)
    assert_array_equal(image.asnumpy(), images[2, :, :, None])
    assert list(kind(transform=lambda image, label: label + 1)) == [8, 1, 10]

    if kind is vision.MNIST:
        assert_array_equal(mx.test_utils.get_mnist()["test_data"], images[:, None] / np.float32(255))
        monkeypatch.chdir(tmp_path)
        assert next(mx.test_utils.get_mnist_iterator(3, (784,))[1]).data[0].shape == (3, 784)
        mx.test_utils.get_mnist_pkl()
        parts = pickle.loads(gzip.decompress((tmp_path / "data" / "mnist.pkl.gz").read_bytes()))
        assert [(x.shape[1], y.tolist()) for x, y in parts] == [(784, [7, 0]), (784, [9]), (784, [7, 0, 9])]
    mx.npx.set_np()
    assert isinstance(kind()[0][0], mx.np.ndarray)


@pytest.mark.parametrize(
    "kind, options, column", [("CIFAR10", {}, 0), ("CIFAR100", {}, 0), ("CIFAR100", {"fine_label": True}, 1)]
)
def test_cifar(kind, options, column, repository, monkeypatch):
    kind = getattr(vision.datasets, kind)
    records = np.random.randint(256, size=(2, 3072 + (2 if kind is vision.CIFAR100 else 1)), dtype=np.uint8)
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name in kind._files[True]:
            monkeypatch.setitem(kind._files[True], name, sha1(records.tobytes()))
            entry = tarfile.TarInfo(f"batches/{name}")
            entry.size = records.size
            tar.addfile(entry, io.BytesIO(records.tobytes()))
    digest = publish(repository, f"gluon/dataset/{kind._name}/{kind._archive.name}", buffer.getvalue())
    monkeypatch.setattr(kind, "_archive", kind._archive._replace(sha1=digest))
    photos = kind(**options)
    assert len(photos) == 2 * len(kind._files[True]) and photos[1][1] == records[1, column]
    assert_array_equal(photos[1][0].asnumpy()[:, :, 2].ravel(), records[1, -1024:])


def test_cifar_is_packed_for_the_image_iterators(tmp_path, monkeypatch):
    pictures = np.random.randint(256, size=(2, 32, 32, 3), dtype=np.uint8)
    monkeypatch.setattr(vision.CIFAR10, "_paths", lambda *_: [])
    monkeypatch.setattr(vision.CIFAR10, "_read", lambda *_: (pictures, np.int32([3, 5])))
    mx.test_utils.get_cifar10(str(tmp_path))
    batch = next(
        mx.io.ImageRecordIter(path_imgrec=str(tmp_path / "cifar" / "test.rec"), data_shape=(3, 32, 32), batch_size=2)
    )
    assert_array_equal(batch.data[0].asnumpy(), pictures.transpose(0, 3, 1, 2))
    assert_array_equal(batch.label[0].asnumpy(), [3, 5])


def test_wikitext(repository, monkeypatch):
    kind, text = gluon.contrib.data.WikiText2, b" b a b \n \n c b a \n"
    digest = publish(repository, "gluon/dataset/wikitext-2/all.zip", zipped("wikitext-2/wiki.valid.tokens", text))
    monkeypatch.setattr(kind, "_archive", Archive("all.zip", digest))
    monkeypatch.setitem(kind._digests, "validation", sha1(text))
    corpus = kind(segment="validation", seq_len=3)
    assert corpus.vocabulary.idx_to_token == ["<unk>", "<eos>", "b", "a", "c"] and corpus.frequencies["b"] == 3
    assert [[part.asnumpy().tolist() for part in pair] for pair in corpus] == [
        [[2, 3, 2], [3, 2, 1]],
        [[1, 4, 2], [4, 2, 3]],
    ]


def test_published_embeddings(repository, monkeypatch):
    embedding, text = mx.contrib.text.embedding, b"2 2\nsun 1 2 \nmoon 3 4 \n"
    publish(repository, "gluon/embeddings/fasttext/wiki.simple.zip", zipped("wiki.simple.vec", text))
    monkeypatch.setitem(embedding.FastText.pretrained_file_name_sha1, "wiki.simple.vec", sha1(text))
    assert embedding.create("fasttext").idx_to_vec.asnumpy().tolist() == [[0, 0], [1, 2], [3, 4]]
    with pytest.raises(FileNotFoundError, match=r"put glove.6B.50d.txt \(or glove.6B.zip\) in .*embeddings.glove"):
        embedding.GloVe("glove.6B.50d.txt")


def test_the_test_helpers_unpack_what_they_download(repository, tmp_path):
    publish(repository, "a.zip", zipped("a.txt", b"first"))
    publish(repository, "b.bz2", bz2.compress(b"second"))
    server = os.environ["MXNET_GLUON_REPO"]
    mx.test_utils.get_zip_data(tmp_path, f"{server}/a.zip", "a.zip")
    mx.test_utils.get_bz2_data(tmp_path, "b.txt", f"{server}/b.bz2", "b.bz2")
    assert [(tmp_path / name).read_text() for name in ("a.txt", "b.txt")] == ["first", "second"]
    urls = {"symbol": f"{server}/a.zip", "params": f"{server}/b.bz2"}
    assert mx.test_utils.download_model("net", str(tmp_path), {"net": urls}) == (str(tmp_path / "net"), 0)
    assert sorted(path.name for path in tmp_path.glob("net*")) == ["net-0000.params", "net-symbol.json"]
