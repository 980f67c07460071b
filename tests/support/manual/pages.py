"""The manual's pages, and the blocks of code in them.

| Block | Is |
|---|---|
| `python` | run, in one namespace for each page |
| `python`, with a path as its first comment: `# serve.py` | saved under that path, for a later command |
| `sh` | run line by line; commands that install or build are only checked for their targets and extras |
| `text` | all that the block before it prints; `…` stands for anything |

A comment on the line before a block holds it back: `<!-- needs: gpu, torch -->` until this machine has the GPU, the
modules or the programs, and `<!-- not run: the reason -->` always. Its Python is still compiled.
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(
    r"^(?:<!-- (?:needs: (?P<needs>[^\n]+)|not run: (?P<reason>[^\n]+)) -->\n+)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Block:
    page: Path
    line: int  # of its first line of text
    language: str
    text: str
    needs: list[str]
    why_not_run: str | None

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def saved_as(self):
        found = re.match(r"# ([\w/]+\.py)\n", self.text)
        return found and found[1]

    def compiled(self):
        """Its code, with the page's line numbers for tracebacks and warnings."""
        return compile("\n" * (self.line - 1) + self.text, str(self.page), "exec")

    def commands(self):
        """The words of each command line."""
        lines = self.text.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def read(page):
    return page.read_text(encoding="utf-8")


def blocks_of(page):
    text = read(page)
    return [
        Block(
            page,
            text.count("\n", 0, found.start("text")) + 1,
            found["language"],
            re.sub(f"(?m)^{found['indent']}", "", found["text"]),
            found["needs"].split(", ") if found["needs"] else [],
            found["reason"],
        )
        for found in _BLOCK.finditer(text)
    ]


def prose_of(page):
    return _BLOCK.sub("", read(page))
