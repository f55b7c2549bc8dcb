"""The examples in docs and docstrings run, and the docs' links lead somewhere."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

from monolith.job.spec import load_job
from tests.checkout import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [*ROOT.glob("monolith/**/*.py"), *ROOT.glob("*/monolith_*/*.py")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_exist(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text(program := "\n".join(blocks(page, "python")))
    exec(compile(program, "page.py", "exec"), {"__name__": "page"})
    for job in blocks(page, "yaml"):
        Path("job.yaml").write_text(job)
        assert load_job("job.yaml").all_features
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"\W+", "-", heading).strip("-") for heading in headings]


@pytest.mark.parametrize(
    "source", sorted(s for s in SOURCES if ">>>" in s.read_text()), ids=lambda source: source.name
)
def test_docstring_examples(source):
    name = re.search(r"/(monolith\w*/.*)\.py", f"/{source.relative_to(ROOT)}")[1].replace("/", ".")
    assert doctest.testmod(importlib.import_module(name)).failed == 0
