"""Results go to standard output, and everything else to standard error."""

import json
import sys
from typing import Any


def tell(text: str, kind: str = "note") -> None:
    safe = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    print(f"{kind}: {safe}", file=sys.stderr, flush=True)


def show(result: Any) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(str(result).encode(encoding, "backslashreplace").decode(encoding))


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))
