"""Runs the examples of the README and the docs, each page in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def program(page):
    """One Python program: the page's Python blocks, and its commands in their places."""
    parts = ["import subprocess as _subprocess"]
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        commands = re.findall(
            r"(?:^|&& )((?:deltarule|python -c) .*)", text.replace("\\\n", ""), re.MULTILINE
        )
        calls = [f"_subprocess.run({command!r}, shell=True, check=True)" for command in commands]
        parts += [text] if language == "python" else calls
    return parts


@pytest.mark.parametrize("page", [page for page in PAGES if program(page)[1:]], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-c", "\n".join(program(page))]
    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
