"""docs/environment.md lists the variables that the source reads, and no others."""

import ast
import re

from support.manual.pages import ROOT, read

OURS = re.compile(r"(MXNET|GLUEBALL)_[A-Z0-9_]+")
# In a module that touches the environment, every text of this form is taken for a variable's name.
ANYONES = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+|[A-Z]{5,}")


def variables_in_source():
    found = set()
    for path in (ROOT / "src").rglob("*.py"):
        source = read(path)
        form = ANYONES if re.search(r"\b(environ|getenv)\b", source) else OURS
        if form.search(source):
            texts = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
            found |= {text for text in texts if isinstance(text, str) and form.fullmatch(text)}
    return found - {"TVM_OP"}  # a feature, named beside the helpers that set variables


def first_columns(text):
    return set(re.findall(r"`([A-Z][A-Z0-9_*]+)`", "".join(re.findall(r"^\|[^|]*", text, re.MULTILINE))))


def test_the_page_agrees_with_the_source():
    in_use, unused = map(first_columns, read(ROOT / "docs" / "environment.md").split("## Variables without effect"))
    in_source = variables_in_source()
    assert in_use == in_source
    patterns = [name.replace("*", ".*") for name in unused]
    assert patterns and [name for name in in_source if any(re.fullmatch(one, name) for one in patterns)] == []
