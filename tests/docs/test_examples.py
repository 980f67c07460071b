"""The code in the manual runs, and prints what the pages show. support/manual/pages.py explains the kinds of block."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.manual.pages import PAGES, ROOT, blocks_of, read
from support.manual.reader import PROGRAMS, is_runnable, split_variables

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
# These need the network, or are this suite itself.
INSTALLERS = {"pip", "uv", "make", "git", "cd", "docker"}


def follow(page, folder):
    """The finished process that followed the page. Examples change global state, so each page has its own."""
    environment = {name: value for name, value in os.environ.items() if name != "GLUEBALL_COMPILE"} | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")])),
        "PYTHONUTF8": "1",
        "MXNET_HOME": str(folder / "home"),
    }
    command = [sys.executable, "-m", "support.manual.reader", page]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("page", [one for one in PAGES if any(map(is_runnable, blocks_of(one)))], ids=lambda p: p.name)
def test_the_page_can_be_followed(page, tmp_path):
    done = follow(page, tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("```python\nx = 1\n```\n```python\nprint(x + 1)\n```\n```text\n3\n```\n", "page.md:8 shows"),
        ("<!-- needs: json -->\n```python\n1 / 0\n```\n", "line 3"),
        ("```sh\nCODE=5 python -c \"import os; exit(int(os.environ['CODE']))\"\n```\n", "exits with 5"),
    ],
    ids=["output", "exception", "command"],
)
def test_a_wrong_page_is_noticed(text, complaint, tmp_path):
    (tmp_path / "page.md").write_text(text)
    done = follow(tmp_path / "page.md", tmp_path)
    assert done.returncode != 0 and complaint in done.stderr


def test_no_fence_is_overlooked():
    for page in PAGES:
        assert len(re.findall(r"^ *```", read(page), re.MULTILINE)) == 2 * len(blocks_of(page)), page.name


def test_every_block_is_well_formed():
    parsers = {"python": lambda block: block.compiled(), "sh": lambda block: block.commands()}
    parsers |= {"json": lambda block: json.loads(block.text), "toml": lambda block: tomllib.loads(block.text)}
    for block in BLOCKS:
        if block.language in parsers:
            parsers[block.language](block)
        else:
            assert block.language in ("", "text", "dockerfile"), f"{block}: blocks of {block.language} are not run"
            assert block.language or not re.match(r"(\$ )?glueball |import |from ", block.text), f"{block} is not run"


def test_a_command_that_is_not_run_installs_or_says_why():
    for block in BLOCKS:
        if block.language == "sh" and not block.why_not_run:
            programs = {words[0] for _, words in map(split_variables, block.commands()) if words}
            assert programs <= INSTALLERS | set(PROGRAMS), f"{block} needs <!-- not run: the reason -->"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_make_targets_and_extras_exist(page):
    targets = re.findall(r"^([\w-]+):", read(ROOT / "Makefile"), re.MULTILINE)
    assert set(re.findall(r"(?:`|^)make ([\w-]+)(?=`|$| +[#A-Z])", read(page), re.MULTILINE)) <= set(targets)
    extras = tomllib.loads(read(ROOT / "pyproject.toml"))["project"]["optional-dependencies"]
    named = re.findall(r"""(?:glueball|["' ]\.)\[([\w,]+)\]""", read(page))
    assert {extra for several in named for extra in several.split(",")} <= set(extras)
