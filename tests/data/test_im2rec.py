import contextlib
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

import mxnet as mx
from glueball.cli import main


@pytest.fixture
def im2rec(tmp_path, monkeypatch):
    """Runs the command beside ten images in two folders."""
    monkeypatch.chdir(tmp_path)
    for number in range(10):
        folder = tmp_path / "root" / ("chat" if number < 4 else "été")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.png").write_bytes(cv2.imencode(".png", np.full((8, 12, 3), number, np.uint8))[1])
    return lambda *options: main(["im2rec", "set", "root", *options])


def stored(name="set"):
    reader = mx.recordio.MXIndexedRecordIO(f"{name}.idx", f"{name}.rec", "r")
    return [mx.recordio.unpack_img(reader.read_idx(key)) for key in reader.keys]


def test_listing_and_packing(im2rec, tmp_path, capsys):
    with contextlib.suppress(OSError):  # Windows lets only some users make links
        (tmp_path / "root" / "chat" / "up").symlink_to("..", target_is_directory=True)
    assert im2rec("--list", "--recursive") == 0
    assert capsys.readouterr().out == "chat 0\nété 1\n"
    lines = (tmp_path / "set.lst").read_text("utf-8").splitlines()
    assert "5\t1.000000\tété/5.png" in lines
    assert im2rec("--resize", "4", "--encoding", ".png", "--num-thread", "3") == 0
    assert [header.id for header, _ in stored()] == [int(line[0]) for line in lines] != list(range(10))
    for header, image in stored():
        assert (header.label, image.tolist()) == (header.id >= 4, np.full((4, 6, 3), header.id).tolist())
    assert im2rec("--center-crop", "--color", "0") == 0
    assert stored()[0][1].shape == (8, 8)


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ("--train-ratio 0.55 --test-ratio 0.25", {"set_train": 5, "set_test": 2, "set_val": 3}),
        ("--train-ratio 0.75 --test-ratio 0.25", {"set_train": 8, "set_test": 2}),
        ("--chunks 3", {"set_0": 4, "set_1": 4, "set_2": 2}),
    ],
)
def test_a_split_loses_no_image(im2rec, options, counts):
    assert im2rec("--list", "--recursive", *options.split()) == im2rec() == 0
    assert {name: len(stored(name)) for name in counts} == counts
    assert sorted(header.id for name in counts for header, _ in stored(name)) == list(range(10))


def test_unreadable_images_are_named_and_left_out(im2rec, tmp_path, capsys):
    (tmp_path / "set.lst").write_text("0\t1\t2\tchat/1.png\n1\t3\t4\tgone.png\n")
    assert im2rec("--pack-label", "--pass-through") == 1
    assert "gone.png: cannot be read" in capsys.readouterr().err
    assert [header.label.tolist() for header, _ in stored()] == [[1, 2]]
    (tmp_path / "set.lst").write_text("1\t3\t4\tgone.png\n")
    assert im2rec() == 1
    assert "--pack-label stores all" in capsys.readouterr().err
    (tmp_path / "set.lst").write_text("")
    assert im2rec() == 0
    assert "it is empty" in capsys.readouterr().err
    assert len(stored()) == 1  # the earlier files stay
    assert sorted(os.listdir()) == ["root", "set.idx", "set.lst", "set.rec"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [("", "make one with --list"), ("--list", "--recursive looks in"), ("--list --test-ratio 0.5", "more than 1")],
)
def test_mistakes_get_one_line(im2rec, capsys, options, cause):
    assert im2rec(*options.split()) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_it_runs_as_a_module(tmp_path):
    done = subprocess.run([sys.executable, "-m", "glueball", "im2rec", "x", tmp_path / "no"], capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (1, f"glueball im2rec: {tmp_path}/no: there is no such folder\n")
