"""`witness.py REPORT SCRIPT ARGUMENT...` runs a script, and reports what its process used. The tests read that."""

import json
import os
import runpy
import shutil
import sys
from pathlib import Path


def can_write(folder):
    try:
        Path(folder, "probe").touch()
    except OSError:
        return False
    Path(folder, "probe").unlink()
    return True


def mapped_files():
    if sys.platform != "linux":
        return None
    lines = Path("/proc/self/maps").read_text(encoding="utf-8").splitlines()
    return sorted({line[line.index("/") :] for line in lines if "/" in line})


report, *sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
facts = {
    "python": "{}.{}".format(*sys.version_info),
    "numpy": sys.modules["numpy"].__version__,
    "homes": [sys.modules[name].__file__ for name in ("mxnet", "glueball")],
    "compiled": "glueball.backends.cpu.llvm.jit" in sys.modules,
    "c_compilers": list(filter(shutil.which, ["cc", "gcc", "clang", "cl", "c++", "as", "ld"])),
    "cache_is_writable": can_write(os.environ["GLUEBALL_CACHE"]),
    "mapped": mapped_files(),
}
Path(report).write_text(json.dumps(facts), encoding="utf-8")
