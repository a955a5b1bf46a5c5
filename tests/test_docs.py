"""The manual's examples run, and its links lead somewhere.

A page's `python` and `sh` blocks run in order, in one process, in a folder that holds the example
`skims.omx`. A block is passed over if the line before it is `<!-- not run -->`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parent.parent
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*MANUAL, *sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("spec/*.md"))]

BLOCK = re.compile(r"^(<!-- not run -->\n)? *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
PROGRAMS = {"amx": [sys.executable, "-m", "arrowmatrix"], "python": [sys.executable]}
# The script keeps the page's name and line numbers, so a traceback quotes the page.
RUNNER = """
import os, subprocess, sys

def command(arguments, variables, output):
    with open(output or os.devnull, "wb") as out:
        subprocess.run(arguments, env=os.environ | variables, stdout=out, check=True)

script = compile(sys.stdin.buffer.read(), sys.argv[1], "exec")
exec(script, {"__name__": "__main__", "_command": command})
"""


def as_python(line):
    """A command as a call. Windows has no `sh`, so only `[NAME=VALUE] amx ... [> FILE]` runs."""
    words = shlex.split(line, comments=True)
    if not words:
        return ""
    variables, output = {}, None
    while re.match(r"[A-Z_]+=", words[0]):
        name, _, variables[name] = words.pop(0).partition("=")
    if words[-2:-1] == [">"]:
        *words, _, output = words
    if words[0] not in PROGRAMS or {"|", "&&", "||", "<", ">", ">>"} & set(words):
        pytest.fail(f"`{line}` needs a shell: simplify it, or mark its block <!-- not run -->")
    return f"_command({PROGRAMS[words[0]] + words[1:]!r}, {variables!r}, {output!r})"


def script_of(text):
    lines = [""] * (text.count("\n") + 1)
    for block in BLOCK.finditer(text):
        skipped, language, code = block.groups()
        if skipped or language not in ("python", "sh"):
            continue
        margin = len(code) - len(code.lstrip(" "))
        pending = ""
        for number, line in enumerate(code.splitlines(), text.count("\n", 0, block.start(3))):
            if language == "python":
                lines[number] = line[margin:]
            elif line.endswith("\\"):
                pending += line[:-1]
            else:
                lines[number], pending = as_python(pending + line), ""
    return "\n".join(lines)


def run(page, folder):
    return subprocess.run(
        [sys.executable, "-c", RUNNER, page],
        input=script_of(page.read_text("utf-8")),
        cwd=folder,
        env=os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )


@pytest.fixture(scope="module")
def skims(tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "skims.omx"
    subprocess.run([sys.executable, ROOT / "examples/example_skims.py", path], check=True)
    return path


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.stem)
def test_the_examples_run(page, skims, tmp_path):
    shutil.copy(skims, tmp_path)
    done = run(page, tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_broken_example_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "<!-- not run -->\n```python\n1 / 0\n```\n"
        "```sh\nAMX_THREADS=1 amx \\\n  --version > version.txt\n```\n"
        "```python\nassert 'amx' in open('version.txt').read()\n```\n"
        "```sh\namx info absent.fmx\n```\n"
    )
    done = run(page, tmp_path)
    assert done.returncode == 1
    assert 'page.md", line 13' in done.stderr


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    broken = []
    for link in re.findall(r'(?:\]\(|src="|^\[[^\]]+\]: )([^\s)"]+)', text, re.MULTILINE):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if url.scheme:
            continue
        if not target.exists() or (url.fragment and url.fragment not in anchors(target)):
            broken.append(link)
    assert not broken
