"""Results go to standard output, and everything else to standard error."""

import json
import sys
from dataclasses import replace
from typing import Any

from likelier.cli.flag_wording import in_flags
from likelier.errors import printable


def tell(text: str, kind: str = "note") -> None:
    print(f"{kind}: {printable(in_flags(text))}", file=sys.stderr, flush=True)


def reworded(summary: Any) -> Any:
    """A `Summary` whose notes name flags."""
    return replace(summary, notes=list(map(in_flags, summary.notes)))


def show(result: Any) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(str(result).encode(encoding, "backslashreplace").decode(encoding))


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))
