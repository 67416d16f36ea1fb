"""Runs a subcommand, and turns what goes wrong into one message and an exit status."""

import gc
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import likelier as lk
from likelier.cli.arguments import build_parser
from likelier.cli.console import tell

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141


def program() -> int:
    """`main`, for a process that does nothing else."""
    # Garbage collection would spend a fifth of a run on imported objects, which are never freed.
    gc.set_threshold(1_000_000)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        status = _run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except OSError as error:
        tell(f"{error.strerror}: {error.filename}" if error.filename else str(error), "error")
        return BAD_INPUT
    except MemoryError:
        tell("Out of memory. Lower --memory, or use fewer terms.", "error")
        return BAD_INPUT
    except (ValueError, NotImplementedError) as error:
        tell(str(error), "error")
        return BAD_INPUT
    return status


def _run(args: Namespace) -> int:
    from likelier.kernels.compile import on_first_compilation

    def show(message: Warning | str, *_where: Any, **_more: Any) -> None:
        tell(str(message), "warning")

    settings = lk.config(threads=args.threads, memory=args.memory, progress=sys.stderr.isatty())
    compiling = on_first_compilation(
        lambda: tell("Compiling for this machine, which happens once.")
    )
    with settings, compiling, warnings.catch_warnings():
        warnings.showwarning = show
        warnings.simplefilter("default", UserWarning)
        module, function = args.run
        return getattr(import_module(f"likelier.cli.{module}"), function)(args) or 0
