"""A report, read back as its reader meets it."""

import re
from html.parser import HTMLParser

JARGON = (
    r"(?i)posterior|\bprior\b|integrated out|likelihood|log.odds|log loss|variance|coefficient"
    r"|standard error|residual|collinear|converge|overdispers|calibrat|\bBIC\b"
    r"|\b(?-i:[EV][EVI]{2})\b"
)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text, self.marks = set(), [], "", {}
        self.feed(re.sub(r"<(style|title)>.*?</\1>", "", path.read_text("utf-8"), flags=re.S))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.marks.setdefault(tag, len(self.text))
        self.sources += [value for name, value in attributes if name in ("src", "href")]
        self.text += "\n" * (tag in ("h1", "h2", "h3", "p", "li", "tr")) + " " * (tag == "td")

    def handle_endtag(self, tag):
        self.marks.setdefault(f"/{tag}", len(self.text))

    def handle_data(self, data):
        self.text += data.replace("\N{NO-BREAK SPACE}", " ").replace("\N{MINUS SIGN}", "-")

    def first(self, tag):
        return self.text[self.marks[tag] : self.marks[f"/{tag}"]].strip()

    @property
    def verdict(self):
        return self.first("h1")

    @property
    def advice(self):
        return self.first("ol")

    @property
    def opening(self):
        return self.text[: self.marks["/ol"]]

    @property
    def main(self):
        """All but what is folded away for the analyst."""
        return self.text[: self.marks["details"]]

    def section(self, heading):
        return self.main.split(f"\n{heading}\n", 1)[1]


def number(text):
    return float(text.replace(",", ""))
