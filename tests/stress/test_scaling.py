"""Work grows as the size does. Calls are counted, function by function, so even a small quadratic part shows."""

from pathlib import Path

from glueball.core.grouping import Grouping
from support.children import output_of

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
COUNTING = """
import cProfile, os, sys
sys.path.insert(0, sys.argv[1])
os.chdir(sys.argv[2])
from scaling_stories import STORIES

def calls(name, size):
    with cProfile.Profile(builtins=False) as profile:
        for stage in STORIES[name][0](size):
            if stage == "calibrate and quantize":  # what follows needs the onnx package
                break
    return {entry.code: entry.callcount for entry in profile.getstats()}

def is_judged(code):
    # Not machine code, which is made once for each kind of kernel; nor a search whose bound these sizes are below.
    is_ours = "glueball" in code.co_filename or "mxnet" in code.co_filename
    return is_ours and "llvm" not in code.co_filename and "_cheap_sources" not in code.co_qualname

for name, size in zip(sys.argv[3::2], map(int, sys.argv[4::2])):
    small, large = calls(name, size), calls(name, 4 * size)
    for code, count in large.items():
        if is_judged(code) and count > 40 * size and count > 9 * small.get(code, 0):
            print(f"{name}:{code.co_qualname}:{small.get(code, 0)}:{count}")
"""
SIZES = {"symbol_depth": 6, "symbol_width": 6, "block_depth": 4, "block_width": 6, "tape": 20}


def test_no_function_is_called_quadratically_often(tmp_path):
    stories = [word for pair in SIZES.items() for word in pair]
    assert output_of(COUNTING, BENCHMARKS, tmp_path, *stories, GLUEBALL_COMPILE="always") == []


def test_a_group_with_ever_more_predecessors_is_not_searched_again_and_again():
    class Counted(set):
        def __iter__(self):
            looked_at.append(len(self))
            return super().__iter__()

    grouping, looked_at, links = Grouping(), [], 2000
    whole = grouping.add("start", [])
    whole.predecessors = Counted()
    for link in range(links):
        grouping.add(("weight", link), [])
        whole = grouping.merge(whole, grouping.add(link, [whole.members[-1], ("weight", link)]))
    assert len(whole.members) == links + 1
    assert sum(looked_at) < 2 * links
