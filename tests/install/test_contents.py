"""What the wheel and the sdist hold, and whether their requirements can be met on other platforms."""

import tarfile
import tomllib
import zipfile

import pytest

from support.installing import ROOT, run, uv

EXTRAS = set(tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"])
PLATFORMS = {
    "linux": "x86_64-manylinux_2_28",
    "linux_arm": "aarch64-manylinux_2_28",
    "macos_arm": "aarch64-apple-darwin",
    "windows": "x86_64-pc-windows-msvc",
}


def tracked(repository):
    return set(run("git", "ls-files", cwd=repository).splitlines())


def test_the_wheel_holds_all_of_the_source_its_type_stubs_and_nothing_else(wheel, repository):
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    sources = {name.removeprefix("src/") for name in tracked(repository) if name.startswith("src/")}
    added = {name for name in names if ".dist-info/" not in name} ^ sources
    assert {"mxnet/__init__.pyi", "mxnet/ndarray/op.pyi", "mxnet/symbol/op.pyi"} <= added
    assert all(name.endswith(".pyi") and name.removesuffix("i") in sources for name in added)
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


def test_the_sdist_holds_all_but_the_files_of_git_and_ci(dist, repository):
    with tarfile.open(*dist.glob("glueball-*.tar.gz")) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert not {name for name in tracked(repository) if not name.startswith(".")} - names


def test_no_two_names_differ_only_in_case(repository):
    """Windows and macOS would keep one of the two files."""
    names = tracked(repository)
    assert len({name.lower() for name in names}) == len(names)


@pytest.mark.parametrize("python", ["3.11", "3.13"])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_extra_resolves_to_wheels(platform, python, wheel):
    for cuda in sorted(name for name in EXTRAS if name.startswith("cuda")):  # these exclude each other
        extras = ",".join([cuda, *(name for name in EXTRAS if not name.startswith("cuda"))])
        target = ["--python-platform", PLATFORMS[platform], "--python-version", python, "--only-binary", ":all:"]
        requirement = f"glueball[{extras}] @ {wheel.as_uri()}"
        command = [
            "pip",
            "compile",
            "-",
            *target,
            "--output-file",
            pins := wheel.with_name(f"{platform}{python}{cuda}"),
        ]
        uv(*command, stdin=requirement, cwd=wheel.parent)
        found = pins.read_text(encoding="utf-8")
        assert all(f"\n{name}==" in found for name in ("numpy", "llvmlite", "onnxruntime", "mpi4py"))
        assert ("\ncupy-" in found) == (platform != "macos_arm")
        assert ("\nnvidia-nccl-" in found) == platform.startswith("linux")
