"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import fastsvm

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    blocks = examples(page)
    if "skl2onnx" in "".join(blocks):
        pytest.importorskip("skl2onnx", exc_type=ImportError)
    monkeypatch.setenv("MPLBACKEND", "agg")
    # With -c, the worker processes of a cluster do not run the examples again.
    command = [sys.executable, "-c", "\n".join(blocks)]
    finished = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=200, check=False
    )
    assert finished.returncode == 0, finished.stderr


@by_page
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_architecture_names_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    names = re.findall(r"`([\w/]+\.(?:py|pyx|pxd|h|hpp|cpp))`", page)
    folders = ROOT, ROOT / "fastsvm"
    assert names
    assert [name for name in names if not any((each / name).exists() for each in folders)] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in fastsvm.__all__ if not re.search(rf"`{name}\b", reference)] == []
