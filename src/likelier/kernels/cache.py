"""Compiled kernels on disk. A file that is stale or damaged is compiled again and replaced.

numba chooses the folder and serialises the code, but its own files are not used. Their stamp misses
a callee in another module, and nothing checks their bytes. Their index is also written before the
code that it names, so a write that fails leaves old code under a new stamp.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.cpu import CPUContext
from numba.core.serialize import dumps

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def _build_stamp() -> bytes:
    """A hash of every file of kernels, since any may call another, and of what compiles them."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    # Editors keep hidden lock files beside the files that they have open.
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("[!.]*.py"))]
    return hashlib.sha256(repr(versions).encode() + b"\0".join(sources)).digest()


class KernelCache(FunctionCache):
    """One file for each signature: a checksum of the stamp and the code, and then the code."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # numba's own stamp covers a package that is zipped or frozen, and so has no files to read.
        self._stamp = _build_stamp() + repr(self._impl.locator.get_source_stamp()).encode()

    def _load_overload(self, sig: object, target_context: CPUContext) -> CompileResult | None:
        path = self._path(sig, target_context.codegen())
        # Whatever keeps a file from loading, compiling again gives the right code.
        with suppress(Exception):
            content = path.read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == self._checksum(path, code):
                saved_for, parts = pickle.loads(code)
                # Two types can print alike, and so share a file.
                if saved_for == sig:
                    return self._impl.rebuild(target_context, parts)
        return None

    def _save_overload(self, sig: object, data: CompileResult) -> None:
        if not self._impl.check_cachable(data):
            return
        path, code = self._path(sig, data.codegen), dumps((sig, self._impl.reduce(data)))
        # Another process must never read half a file.
        draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(self._checksum(path, code) + code)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, sig: object, codegen: Codegen) -> Path:
        """numba's key tells signatures and processors apart, but not code that checks bounds."""
        key = self._index_key(sig, codegen), vars(numba.config)["BOUNDSCHECK"]
        name = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._impl.filename_base}.{name}.nbc")

    def _checksum(self, path: Path, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + path.name.encode() + code).digest()
