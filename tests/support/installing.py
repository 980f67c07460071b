"""Other Pythons, and virtual environments in which nothing of the checkout is visible."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_OF_THE_CALLER = ("PYTHON", "GLUEBALL_", "MXNET_", "VIRTUAL_ENV", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def run(*command, cwd=None, status=0, stdin="", **variables):
    """What the command printed."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_OF_THE_CALLER)}
    env = inherited | {"PYTHONIOENCODING": "utf-8"} | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True, encoding="utf-8")
    assert done.returncode == status, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def uv(*arguments, **options):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments, **options)


@functools.cache
def interpreter(version):
    """A Python that is installed if there is one, and else one that conda-forge or uv provides."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    fetched = ROOT / "build" / f"python{version}"
    for path in (*pyenv.glob(f"versions/{version}.*/bin/python"), fetched / "bin" / "python", fetched / "python.exe"):
        if path.exists():
            return path
    search = [sys.executable, "-m", "uv", "python", "find", "--system", "--no-project", version]
    if found := subprocess.run(search, capture_output=True, encoding="utf-8").stdout.strip():
        return found
    if shutil.which("micromamba"):
        run("micromamba", "create", "--yes", "--prefix", fetched, "--channel", "conda-forge", f"python={version}")
        return fetched
    return version  # uv downloads it


class Environment:
    def __init__(self, folder, version):
        self.folder = folder
        self.scripts = folder / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.scripts / "python"
        uv("venv", "--no-project", "--python", interpreter(version), folder)

    def uv_pip(self, command, *arguments, **options):
        return uv("pip", command, "--python", self.folder, *arguments, cwd=self.folder.parent, **options)

    def pip(self, *arguments):
        if "pip" not in self.versions():
            self.uv_pip("install", "pip")
        return run(self.python, "-m", "pip", *arguments, cwd=self.folder.parent, PIP_NO_COMPILE="0")

    def versions(self):
        listing = run(sys.executable, "-m", "uv", "pip", "list", "--python", self.folder, "--format", "json")
        return {one["name"]: one["version"] for one in json.loads(listing)}

    def install_dependencies(self, *options):
        """All that Glueball declares, by uv. pip, which would unpack them for a minute, then only checks them."""
        self.uv_pip("install", "--only-binary", ":all:", "--requirement", ROOT / "pyproject.toml", *options)

    def evaluate(self, code):
        return run(self.python, "-c", code, cwd=self.folder.parent, GLUEBALL_CACHE="off").strip()

    def doctor(self, status=0):
        report = run(self.scripts / "glueball", "doctor", "--json", status=status, GLUEBALL_CACHE="off")
        return json.loads(report)["checks"]
