"""Adds the type stubs to a wheel as it is built. Everything else about the package is in pyproject.toml."""

import os
import subprocess
import sys

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithStubs(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:  # a stub would hide later changes to its module
            # MXNet's own variables could change the names, or start the profiler.
            environment = {name: text for name, text in os.environ.items() if not name.startswith("MXNET_")}
            command = [sys.executable, "-B", "-m", "mxnet._stubs", "."]
            subprocess.run(command, cwd=self.build_lib, env=environment, check=True)


setup(cmdclass={"build_py": BuildWithStubs})
