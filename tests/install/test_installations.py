"""The main example outside the checkout: from the wheel and from a git URL, by pip and by uv, on a bare machine."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support.installing import ROOT, run, uv

THREADING_LIBRARIES = re.compile(r"lib([gi]?omp|dnnl|mkl|tbb)")
# Root ignores permissions, unless it gives up the right to.
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
AS_A_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if IS_ROOT else []

LAYERS = """
import mxnet as mx
from mxnet.gluon import nn

net = nn.HybridSequential()
net.add(nn.Conv2D(32, 3, activation="relu"), nn.MaxPool2D(), nn.Dense(10))
net.initialize(mx.init.Constant(1 / 64))
net.hybridize()
with mx.autograd.record():
    scores = net(mx.nd.ones((16, 8, 34, 34)))
scores.backward()
print(scores.mean().asscalar(), net[2].weight.grad().mean().asscalar())
"""


def witnessed(environment, script, *arguments, cache):
    """What the script prints and what its process used, with nothing but the environment's programs on the path."""
    folder = environment.folder.parent
    command = [environment.python, shutil.copy(Path(__file__).with_name("witness.py"), folder), "facts.json", script]
    prefix = [shutil.which(AS_A_USER[0]), *AS_A_USER[1:]] if AS_A_USER else []
    variables = {"PATH": environment.scripts, "GLUEBALL_CACHE": cache, "OMP_NUM_THREADS": 2}
    printed = run(*prefix, *command, *arguments, cwd=folder, **variables)
    facts = json.loads((folder / "facts.json").read_text(encoding="utf-8"))
    assert facts["compiled"] and not facts["c_compilers"]
    assert all(Path(home).is_relative_to(environment.folder) for home in facts["homes"])
    return printed, facts


def threading_libraries(facts):
    return [path for path in facts["mapped"] or [] if THREADING_LIBRARIES.search(Path(path).name)]


def run_the_example(environment, cache):
    script = shutil.copy(ROOT / "examples" / "train_digits.py", environment.folder.parent)
    printed, facts = witnessed(environment, script, "--epochs", "3", cache=cache)
    assert float(re.search(r"held-out images: ([\d.]+)%", printed)[1]) >= 95
    assert "360 of 360 predictions agree" in printed
    assert all("scikit_learn.libs" in path for path in threading_libraries(facts))  # it brings its own libgomp
    return facts


def run_the_layers(environment, cache):
    """Without scikit-learn in the process, no such library is loaded at all."""
    script = environment.folder.with_name("layers.py")
    script.write_text(LAYERS, encoding="utf-8")
    printed, facts = witnessed(environment, script, cache=cache)
    assert printed.split() == ["144.0", "18.0"] and not threading_libraries(facts)
    assert facts["mapped"] is None or any("llvmlite" in path for path in facts["mapped"])
    return facts


def kernels_in(cache):
    return {path: path.read_bytes() for path in cache.glob("*.kernel")}


def newest_numpy(python, folder):
    uv("pip", "compile", "-", "--python-version", python, "--output-file", "numpy.txt", stdin="numpy", cwd=folder)
    return re.search(r"^numpy==(\S+)", (folder / "numpy.txt").read_text(encoding="utf-8"), re.MULTILINE)[1]


def test_the_wheel_by_pip_with_the_lowest_versions_and_a_damaged_cache(environment, wheel, tmp_path):
    old, cache = environment("3.11"), tmp_path / "cache"
    old.install_dependencies("--extra", "examples", "--resolution", "lowest-direct")
    old.pip("install", f"{wheel}[examples]")
    lowest = {"numpy": "1.26.", "scipy": "1.11.", "llvmlite": "0.45.", "opencv-python-headless": "4.8."}
    assert all(old.versions()[name].startswith(version) for name, version in lowest.items())
    assert old.doctor()["mxnet"]["status"] == "ok"

    run_the_layers(old, cache)
    sound = kernels_in(cache)
    assert len(sound) >= 4
    for number, (path, content) in enumerate(sound.items()):
        path.write_bytes([b"", content[:-1], content[:200] + bytes(len(content) - 200), content[::-1]][number % 4])
    facts = run_the_example(old, cache)
    assert (facts["python"], facts["numpy"][:5]) == ("3.11", "1.26.")
    run_the_layers(old, cache)
    assert sound.items() <= kernels_in(cache).items()  # each has been replaced


@pytest.mark.skipif(os.name == "nt", reason="a folder's mode does not make it read-only")
def test_the_wheel_by_uv_with_the_newest_versions_and_a_read_only_cache(environment, wheel, tmp_path):
    new, cache = environment("3.13"), tmp_path / "cache"
    new.uv_pip("install", f"{wheel}[examples]")
    run_the_layers(new, cache)
    before = set(cache.iterdir())
    cache.chmod(0o500)
    facts = run_the_example(new, cache)
    assert not facts["cache_is_writable"] and set(cache.iterdir()) == before
    assert (facts["python"], facts["numpy"]) == ("3.13", newest_numpy("3.13", tmp_path))


def test_a_git_url_by_uv_with_numpy_1_and_a_file_in_place_of_the_cache(environment, repository, tmp_path):
    old, cache = environment("3.11"), tmp_path / "cache"
    old.uv_pip("install", f"glueball[examples] @ git+{repository.as_uri()}", "numpy==1.26.*")
    cache.write_bytes(b"not a folder")
    facts = run_the_example(old, cache)
    assert (facts["python"], facts["numpy"][:5], cache.read_bytes()) == ("3.11", "1.26.", b"not a folder")


def test_a_git_url_by_pip_with_the_newest_versions_and_no_cache_yet(environment, repository, tmp_path):
    new, cache = environment("3.13"), tmp_path / "not" / "yet" / "there"
    new.install_dependencies("--extra", "examples")
    new.pip("install", f"glueball[examples] @ git+{repository.as_uri()}")
    facts = run_the_example(new, cache)
    assert (facts["python"], facts["numpy"]) == ("3.13", newest_numpy("3.13", tmp_path))
    assert facts["cache_is_writable"] and kernels_in(cache)
