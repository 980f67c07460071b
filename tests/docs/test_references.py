"""What the manual points to exists."""

import re

import pytest

from support.manual.pages import PAGES, ROOT, prose_of, read

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def links_of(text):
    without_code = re.sub(r"`[^`\n]*`", "", text)
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", without_code) if "://" not in target]


def anchors_of(page):
    """As GitHub names headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_and_anchors_resolve(page):
    for link in links_of(prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    table = "\n".join(line for line in prose_of(readme).splitlines() if line.startswith("|"))
    assert {f"docs/{page.name}" for page in others} - set(links_of(table)) == set()


@pytest.mark.skipif(not (ROOT / ".ci").exists(), reason="the sdist leaves it out")
def test_the_readmes_last_line_names_what_ci_runs():
    named = re.findall(r"`(?:make )?([\w-]+)`", read(ROOT / "README.md").splitlines()[-1])
    assert sorted(named) == sorted(re.findall(r"^make (\w[\w-]+)", read(ROOT / ".ci" / "run"), re.MULTILINE))


@each_page
def test_the_source_files_that_a_page_names_exist(page):
    folders = ("src", "tests", "benchmarks", "examples")
    known = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix != ".pyc"]
    files = re.findall(r"[` ]((?:[\w.]+/)+\w+\.py)\b", prose_of(page))
    packages = re.findall(rf"`((?:glueball|mxnet|backends|{'|'.join(folders)})/[\w/]*\w)/?`", prose_of(page))
    assert [name for name in files + packages if not any(path.endswith(f"/{name}") for path in known)] == []


def test_the_pages_that_the_source_names_exist():
    named = {name for path in (ROOT / "src").rglob("*.py") for name in re.findall(r"docs/[\w-]+\.md", read(path))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []
