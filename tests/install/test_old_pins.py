"""The lines of docs/installing.md for a project that requires `mxnet==1.9.1`."""

import platform
import sys
import zipfile

import pytest

from support.installing import uv

STAND_IN = "1.9.1+glueball"
OLD_PROJECT = """
[project]
name = "old-project"
version = "1"
requires-python = ">=3.11"
dependencies = ["mxnet==1.9.1"]

[tool.setuptools]
packages = []
"""
has_apaches_wheel = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="Apache's 1.9.1 is not built for every platform"
)


@pytest.fixture
def old_project(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "pyproject.toml").write_text(OLD_PROJECT, encoding="utf-8")
    return tmp_path / "old"


def assert_glueball_is_whole(environment):
    """Every file has the size that the wheel recorded, and `mxnet` computes on Glueball's engine."""
    code = """
import importlib.metadata, sys, mxnet
changed = [f for f in importlib.metadata.files("glueball") if f.size and f.locate().stat().st_size != f.size]
print(changed, (mxnet.nd.ones(3) * 2).sum().asscalar(), "glueball.runtime" in sys.modules)
"""
    assert environment.evaluate(code) == "[] 6.0 True"
    assert not list(environment.folder.glob("**/mxnet/libmxnet*"))


def test_the_stand_in_has_no_files(dist):
    with zipfile.ZipFile(*dist.glob("mxnet-*.whl")) as archive:
        assert {name.partition("/")[0] for name in archive.namelist()} == {f"mxnet-{STAND_IN}.dist-info"}
        assert b"\nRequires-Dist: glueball" in archive.read(f"mxnet-{STAND_IN}.dist-info/METADATA")


def test_pip(environment, repository, old_project):
    ours = environment("3.11")
    ours.install_dependencies()
    ours.pip("install", repository, repository / "stand-in", old_project)
    ours.pip("install", "--upgrade", "mxnet==1.9.1")
    ours.pip("check")
    assert ours.versions()["mxnet"] == STAND_IN and ours.doctor()["mxnet"]["status"] == "ok"
    ours.pip("uninstall", "--yes", "mxnet")
    assert "mxnet" not in ours.versions()
    assert_glueball_is_whole(ours)


def test_uv_pip_with_a_git_url(environment, repository, old_project):
    ours = environment("3.13")
    url = f"git+{repository.as_uri()}"
    ours.uv_pip("install", f"glueball @ {url}", f"mxnet @ {url}#subdirectory=stand-in", old_project)
    ours.uv_pip("check")
    assert ours.versions()["mxnet"] == STAND_IN
    ours.uv_pip("uninstall", "mxnet")
    assert_glueball_is_whole(ours)


def test_a_uv_project(environment, repository, old_project):
    ours = environment("3.13")
    command = ["add", "--python", ours.folder, repository, repository / "stand-in"]
    uv(*command, cwd=old_project, UV_PROJECT_ENVIRONMENT=ours.folder)
    assert ours.versions()["mxnet"] == STAND_IN
    assert_glueball_is_whole(ours)


@has_apaches_wheel
def test_without_the_stand_in_apaches_wheel_arrives_and_the_documented_repair_works(environment, dist, wheel):
    ours = environment("3.11")
    ours.uv_pip("install", wheel, "numpy<2")
    ours.uv_pip("install", "mxnet==1.9.1")
    assert ours.versions()["mxnet"] == "1.9.1" and ours.doctor(status=1)["mxnet"]["status"] == "problem"
    ours.pip("uninstall", "--yes", "mxnet", "glueball")
    ours.pip("install", *dist.glob("*.whl"), "mxnet==1.9.1")
    assert ours.versions()["mxnet"] == STAND_IN
    assert_glueball_is_whole(ours)
