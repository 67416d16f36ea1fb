"""Redraw the manual's pictures from its examples: those of the pages named, or of every page."""

import doctest
import os
import re
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parent
_BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```\n(?:\n!\[.*?\]\((images/.*?)\))?", re.M | re.S)


def draw_images(pages):
    """A picture that follows a block of code is the figure that the code draws."""
    for page in pages:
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
    pages = [Path(name).resolve() for name in sys.argv[1:]] or sorted(DOCS.glob("*.md"))
    pyplot.switch_backend("Agg")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        shutil.copytree(DOCS.parent / "examples", Path(folder, "examples"))
        os.chdir(folder)
        draw_images(pages)
        os.chdir(DOCS)
