"""Every example in the README, the docs and the docstrings runs."""

import doctest
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import daskclust

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Commands that install, build or benchmark need a checkout or a network.
NOT_RUN = re.compile(r"\s*(\w+=\S+ )*(make|git|uv|pip|\.ci/run|cd daskclust|python3? -m (pip|venv|benchmarks))\b")
LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")
MODULES = [module.name for module in pkgutil.walk_packages(daskclust.__path__, "daskclust.")]


def examples(page):
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


def script_of(page):
    """One program for the page, so that each example sees the names and files that earlier ones made."""
    parts = ["import subprocess as _subprocess"]
    for language, code in examples(page):
        if language == "python":
            parts.append(code)
        else:
            lines = [line for line in code.replace("\\\n", "").splitlines() if not NOT_RUN.match(line)]
            command = ["bash", "-euo", "pipefail", "-c", "\n".join(lines)]
            parts.append(f"_subprocess.run({command!r}, check=True)")
    return "\n".join(parts)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_from_top_to_bottom(page, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "-c", script_of(page)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_files_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    assert not [target for target in LINK.findall(prose) if not (page.parent / target).exists()]


def test_docstring_examples_print_what_they_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    results = {name: doctest.testmod(importlib.import_module(name), optionflags=flags) for name in MODULES}
    assert sum(result.attempted for result in results.values())
    assert not [name for name, result in results.items() if result.failed]
