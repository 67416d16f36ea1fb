"""Rewrite what is derived: reference.md from the docstrings, and images/ from the examples."""

import inspect
import os
import re
import shutil
import tempfile
import warnings
from pathlib import Path

import likelier as lk

DOCS = Path(__file__).resolve().parent
_BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```\n(?:\n!\[.*?\]\((images/.*?)\))?", re.M | re.S)


def signature(name, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return name
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def prose(thing):
    """A numpydoc string as Markdown, without its examples."""
    text, *sections = re.split(r"\n(\w+)\n-{3,}\n", inspect.cleandoc(thing.__doc__ or ""))
    for title, body in zip(sections[::2], sections[1::2]):
        if title != "Examples":
            items = (item.split("\n", 1) for item in re.split(r"\n(?=\S)", body.strip()))
            lines = (
                f"- `{head}` {' '.join(''.join(rest).split())}".strip() for head, *rest in items
            )
            text += f"\n{title}:\n\n" + "\n".join(lines) + "\n"
    return text.split("\n>>>")[0].strip().replace("``", "`")


def methods(kind):
    for name, member in inspect.getmembers(kind):
        function = getattr(member, "fget", member)
        ours = str(getattr(function, "__module__", "")).startswith("likelier") and callable(
            function
        )
        if ours and not name.startswith("_") and not re.fullmatch(r"set_\w+_request", name):
            title = name if function is not member else signature(name, member)
            first = " ".join((function.__doc__ or "").split("\n\n")[0].split()).replace("``", "`")
            yield f"- `{title}` {first}".strip()


def entry(name, thing, with_methods):
    is_error = inspect.isclass(thing) and issubclass(thing, Exception)
    parts = [f"### {name}", "" if is_error else f"`{signature(name, thing)}`", prose(thing)]
    if with_methods and inspect.isclass(thing) and (listed := "\n".join(methods(thing))):
        parts += ["Methods and properties:", listed]
    return "\n\n".join(filter(None, parts))


def reference():
    parts = ["# API reference", "Made from the docstrings by `python docs/rebuild.py`."]
    for title, module in (
        ("likelier", lk),
        ("likelier.plot", lk.plot),
        ("likelier.distributions", lk.distributions),
    ):
        things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
        parts.append(f"## {title}")
        parts += [entry(n, t, module is lk) for n, t in things.items() if not inspect.ismodule(t)]
    return "\n\n".join(parts) + "\n"


def draw_images():
    """A picture that follows a block of code is the figure that the code draws."""
    import doctest

    from matplotlib import pyplot

    for page in sorted(DOCS.glob("*.md")):
        blocks, variables = (
            _BLOCK.findall(page.read_text(encoding="utf-8")),
            {"__name__": "example"},
        )
        for language, code, image in blocks if any(block[2] for block in blocks) else ():
            examples = doctest.DocTestParser().get_examples(code)
            exec(code if language == "python" else "".join(e.source for e in examples), variables)
            if image and pyplot.get_fignums():
                pyplot.savefig(DOCS / image, dpi=110, metadata={"Software": None})
            pyplot.close("all")


if __name__ == "__main__":
    (DOCS / "reference.md").write_text(reference(), encoding="utf-8")
    os.environ["MPLBACKEND"] = "Agg"
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        shutil.copytree(DOCS.parent / "examples", Path(folder, "examples"))
        os.chdir(folder)
        draw_images()
        os.chdir(DOCS)
