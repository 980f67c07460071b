"""The distributions, built once from a copy of the working tree."""

import shutil
from pathlib import Path

import pytest

from support.installing import ROOT, Environment, run, uv


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is now, with nothing that git ignores."""
    copy = tmp_path_factory.mktemp("repository") / "glueball"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "--message", "The working tree"]):
        run("git", *identity, *command, cwd=copy)
    return copy


@pytest.fixture(scope="session")
def dist(repository, tmp_path_factory) -> Path:
    """The folder of Glueball's sdist, the wheel that is built from that, and the stand-in's wheel."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder, repository)
    uv("build", "--out-dir", folder, "--wheel", repository / "stand-in")
    return folder


@pytest.fixture(scope="session")
def wheel(dist):
    [path] = dist.glob("glueball-*.whl")
    return path


@pytest.fixture
def environment(tmp_path):
    """Makes this test's virtual environment, for a version of Python."""
    yield lambda version: Environment(tmp_path / "environment", version)
    shutil.rmtree(tmp_path / "environment", ignore_errors=True)  # half a gigabyte, which pytest would keep
