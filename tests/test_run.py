"""`glueball run` and `restore_legacy_names`. They change the whole process, so they run in processes of their own."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from glueball.legacy import numpy_names
from glueball.legacy.stand_ins import LooseVersion, strtobool


@pytest.fixture
def python(tmp_path):
    def run(*arguments, **files):
        for name, source in files.items():
            path = tmp_path / f"{name.replace('__', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(source))
        return subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)

    return run


def test_a_script_gets_its_arguments_neighbours_old_names_and_exit_status(python):
    script = """
        import sys, neighbour
        print(__name__, sys.argv, neighbour.VALUE)
        sys.exit(7)
    """
    neighbour = "import numpy as np; VALUE = np.int(2.5), np.Inf"
    arguments = ["old/train.py", "-m", "--help", "--", "a b"]
    result = python("-m", "glueball", "run", *arguments, old__train=script, old__neighbour=neighbour)
    assert (result.returncode, result.stdout, result.stderr) == (7, f"__main__ {arguments} (2, inf)\n", "")


def test_a_module_runs_and_its_spawned_workers_have_the_old_names(python):
    module = """
        import multiprocessing, sys
        from numpy import NINF

        def lowest():
            return NINF

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(sys.argv[1:], pool.apply_async(lowest).get(60))
    """
    result = python("-m", "glueball", "run", "-m", "old.train", "-q", old__train=module)
    assert (result.returncode, result.stdout) == (0, "['-q'] -inf\n")


def test_an_error_in_the_script_shows_the_scripts_traceback(python):
    result = python("-m", "glueball", "run", "train.py", train="open('absent.params')")
    assert result.returncode == 1
    assert "train.py" in result.stderr.splitlines()[1]
    assert result.stderr.splitlines()[-1].startswith("FileNotFoundError")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["absent.py"], "absent.py: there is no such file"),
        (["-m", "a.b"], "no module 'a.b'"),
        ([os.devnull], "must be a regular file"),
    ],
)
def test_nothing_to_run_is_named(python, arguments, message):
    result = python("-m", "glueball", "run", *arguments)
    assert result.returncode == 1
    assert message in result.stderr


def test_only_the_function_patches_and_it_stands_in_for_absent_modules(python):
    notebook = """
        import collections, inspect, sys
        import glueball, mxnet, numpy as np
        assert "int" not in vars(np) and "Mapping" not in vars(collections)

        class WithoutSetuptools:
            def __init__(self, finder):
                self.finder = finder
            def __getattr__(self, name):
                return getattr(self.finder, name)
            def find_spec(self, name, *where):
                return None if name in ("distutils", "pkg_resources") else self.finder.find_spec(name, *where)

        sys.meta_path[:] = map(WithoutSetuptools, sys.meta_path)
        before = dict(vars(np))
        glueball.restore_legacy_names()
        glueball.restore_legacy_names()
        assert all(vars(np)[name] is value for name, value in before.items())
        assert np.float is float and isinstance({}, collections.Mapping)
        assert inspect.getargspec(lambda a, b=1, **c: 0) == (["a", "b"], None, "c", (1,))

        from distutils.util import strtobool
        from distutils.version import LooseVersion
        import pkg_resources
        assert LooseVersion.__module__ == strtobool.__module__ == "glueball.legacy.stand_ins"
        assert pkg_resources.parse_version("1.0rc1") < pkg_resources.parse_version("1.0")
        assert pkg_resources.get_distribution("numpy").version == np.__version__
        pkg_resources.working_set
    """
    assert "has no 'working_set'; `pip install" in python("notebook.py", notebook=notebook).stderr


def test_loose_versions_order_by_numbers_then_words():
    texts = ["0.9", "1.4.0", "1.9", "1.9.1", "1.9.1+glueball", "1.10", "2.0.0b1", "2.0.0b10"]
    assert all(LooseVersion(older) < newer for older, newer in zip(texts, texts[1:]))
    assert "1.4.0" <= LooseVersion("1.09") == "1.9"
    assert LooseVersion("2.0b1").version == [2, 0, "b", 1]


def test_strtobool():
    assert [strtobool(text) for text in ("Yes", "ON", "1", "f", "False")] == [1, 1, 1, 0, 0]
    with pytest.raises(ValueError, match="'maybe'"):
        strtobool("maybe")


def test_numpys_removed_functions():
    old = numpy_names.removed()
    assert old["in1d"]([[1, 2], [3, 1]], [1], invert=True).tolist() == [False, True, True, False]
    assert old["asfarray"]([1], dtype=int).dtype == np.float64
    assert old["msort"]([[2, 1], [1, 2]]).tolist() == [[1, 1], [2, 2]]
    assert (old["asscalar"](np.array([3])), old["alen"](5), old["product"]([2, 3])) == (3, 1, 6)
