"""Every example in the README and the manual runs, in a scratch folder that holds `examples/`.

A page's blocks share their variables. `python` blocks must run, `pycon` blocks must also print
what they show, and in `sh` blocks each `likelier` command must succeed.
"""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|pycon|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


def run_commands(script):
    from likelier.cli.main import main

    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("likelier "):
            assert main(shlex.split(line, comments=True)[1:]) == 0, line


@pytest.mark.filterwarnings("ignore::likelier.DataWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "example"}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "sh":
            run_commands(code)
        elif language == "python":
            exec(compile(code, page.name, "exec", dont_inherit=True), variables)
        else:
            session = doctest.DocTestParser().get_doctest(code, variables, page.name, None, 0)
            assert not runner.run(session, clear_globs=False).failed
            variables = session.globs


def text_outside_code(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    """As GitHub and the site make them from the headings."""
    headings = re.findall(r"^#+ (.+)", text_outside_code(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        prose = re.sub(r"`.*?`|\$.*?\$", "", text_outside_code(page))
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {name}#{anchor}"
