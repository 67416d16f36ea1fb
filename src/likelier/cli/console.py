"""Results go to standard output, and everything else to standard error."""

import json
import sys
from typing import Any

from likelier.errors import printable


def tell(text: str, kind: str = "note") -> None:
    print(f"{kind}: {printable(text)}", file=sys.stderr, flush=True)


def show(result: Any) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(str(result).encode(encoding, "backslashreplace").decode(encoding))


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))
