"""The site that `make docs` builds with Sphinx, from the repository's Markdown and the docstrings.

The sidebar follows the README's table of pages, and a page that the table lacks comes last. The API
reference has a page for each name in `likelier.__all__`.
"""

import inspect
import re
import shutil
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert as to_mathml

import likelier

ROOT = Path(__file__).resolve().parent.parent
API = ROOT / "docs" / "api"

project = html_title = "likelier"
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/api/*.rst", "examples/README.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# These make a page's links and formulas mean what they mean on GitHub.
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = myst_dmath_allow_space = False
myst_heading_anchors = 3
smartquotes_action = "D"

default_role = "literal"
autodoc_typehints = "none"
napoleon_google_docstring = napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"
python_maximum_signature_line_length = 120

html_theme = "furo"
html_static_path = ["theme"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"
# A page that is opened from disk cannot fetch the excerpts for search results.
html_show_search_summary = False
html_copy_source = html_show_copyright = False


def toctree(pages, caption):
    entries = "".join(f"{page}\n" for page in pages)
    return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def sidebar(readme, pages):
    """A section for each row of the README's last table, and one for any other pages."""
    left, text = set(pages) - {root_doc, "examples/README"}, ""
    for caption, links in re.findall(r"^\| (.+?) \| (.+) \|$", readme.split("## Manual")[1], re.M):
        listed = [page for page in re.findall(r"\]\((\S+?)\.md\)", links) if page in left]
        left -= set(listed)
        text += toctree(listed, caption) if listed else ""
    others = sorted(page for page in left if not page.startswith("docs/api/"))
    return text + toctree([*others, "examples/README"], "More")


def directive(name, thing):
    if inspect.ismodule(thing):
        members = (directive(f"{name}.{each}", getattr(thing, each)) for each in thing.__all__)
        return f"{inspect.getdoc(thing)}\n\n" + "\n".join(members)
    if not inspect.isclass(thing):
        return f".. autofunction:: likelier.{name}\n"
    if issubclass(thing, Exception):
        return f".. autoexception:: likelier.{name}\n"
    options = "   :members:\n   :undoc-members:\n   :inherited-members:\n"
    return f".. autoclass:: likelier.{name}\n{options}"


def write_api_pages(app):
    shutil.rmtree(API, ignore_errors=True)
    API.mkdir()
    for name in likelier.__all__:
        body = directive(name, getattr(likelier, name))
        (API / f"{name}.rst").write_text(f"{name}\n{'=' * len(name)}\n\n{body}", encoding="utf-8")


def api_index():
    """A table of every public name, with the first sentence of its docstring."""
    names = sorted(likelier.__all__, key=str.lower)
    lines = ["\n| Name | What it is |", "|---|---|"]
    for name in names:
        first = " ".join(inspect.getdoc(getattr(likelier, name)).split("\n\n")[0].split())
        summary = first.split(". ")[0].rstrip(".").replace("|", r"\|")
        lines.append(f"| [`{name}`](api/{name}.rst) | {summary} |")
    return "\n".join(lines) + "\n" + toctree([f"api/{name}" for name in names], "Names")


def add_contents(app, page, source):
    if page == root_doc:
        source[0] += sidebar(source[0], app.env.found_docs)
    elif page == "docs/reference":
        source[0] += api_index()


def is_foreign(app, kind, name, member, skip, options):
    """Leave out plain fields, and the methods that scikit-learn's base classes add."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    ours = callable(function) and str(getattr(function, "__module__", "")).startswith("likelier")
    return skip or not ours or re.fullmatch(r"set_\w+_request", name) is not None


def swap_in_properties(old, new):
    """Napoleon takes what precedes a colon in a property's docstring for its type."""

    def swap(app, kind, name, member, options, lines):
        if kind == "property":
            lines[:] = [line.replace(old, new) for line in lines]

    return swap


def write_mathml(translator, node):
    """Browsers draw MathML themselves, so formulas need no script from another host."""
    is_block = isinstance(node, nodes.math_block)
    formula = to_mathml(node.astext(), display="block" if is_block else "inline")
    spaced = re.sub(r"<mi>(log|exp)</mi>", r'<mo lspace="0.1em" rspace="0.2em">\1</mo>', formula)
    translator.body.append(f'<div class="math-wrapper">{spaced}</div>' if is_block else spaced)
    raise nodes.SkipNode


def write_front_page(app, error):
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("builder-inited", write_api_pages)
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", is_foreign)
    app.connect("autodoc-process-docstring", swap_in_properties(":", "\0"), priority=400)
    app.connect("autodoc-process-docstring", swap_in_properties("\0", ":"), priority=600)
    app.connect("build-finished", write_front_page)
