"""Model files: one zip of a JSON header and `.npy` arrays."""

import hashlib
import io
import json
import math
import os
import zipfile
from importlib import metadata
from typing import Any

import numpy as np
from numpy.lib import format as npy

from likelier.arrays import Array
from likelier.errors import DataError
from likelier.store.atomic import written_atomically
from likelier.store.document import ARRAY_KINDS, MAX_LENGTH, Document, from_json, to_json
from likelier.store.kinds import read_model, write_model

FORMAT_VERSION = 2
MAX_HEADER_BYTES = 2**28
MAX_FILE_BYTES = 2**32
_HEADER, _CHECKSUM = "model.json", "sha256"


class _NewerFileError(Exception):
    pass


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model or policy, atomically. The file holds no training rows and no code.

    Examples
    --------
    >>> import likelier as lk
    >>> path = getfixture("tmp_path") / "line.lk"
    >>> save(lk.LinearRegression().fit([[0], [1], [2]], [1, 3, 5]), path)
    >>> load(path).predict([[10]])
    array([21.])
    """
    arrays: list[Array] = []
    document = to_json(write_model(model), arrays)
    try:
        read_model(Document(from_json(document, dict(enumerate(arrays)))))
    except ValueError as error:
        raise DataError(
            f"The model's file could not be loaded again, as {error}. If an attribute was changed "
            "after the fit, fit the model again."
        ) from None
    header = {
        "format": "likelier",
        "version": FORMAT_VERSION,
        "written_by": _release(),
        "arrays": len(arrays),
        "model": document,
    }
    text = json.dumps(header, allow_nan=False).encode()
    if (
        len(text) > MAX_HEADER_BYTES
        or len(text) + sum(a.nbytes + 512 for a in arrays) > MAX_FILE_BYTES
    ):
        raise DataError(
            "The model is over the limits of a model file: 4 GiB, and 256 MiB of names."
        )
    with written_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        checksum = hashlib.sha256(text)
        for number, array in enumerate(arrays):
            member = io.BytesIO()
            npy.write_array(member, array, version=(1, 0), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{number}.npy"), member.getvalue())
            checksum.update(member.getvalue())
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), checksum.hexdigest())


def _release() -> str:
    try:
        return f"likelier {metadata.version('likelier')}"
    except metadata.PackageNotFoundError:
        # A copy that was bundled with an application has no record of its version.
        return "likelier"


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is unpickled, imported or evaluated."""
    name = os.fspath(path)
    with open(name, "rb") as file:  # noqa: PTH123
        try:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_FILE_BYTES:
                raise ValueError(f"it has {size:,} bytes, which is too large: the limit is 4 GiB")
            with zipfile.ZipFile(file) as archive:
                return _read(archive, size, name)
        except _NewerFileError as error:
            raise DataError(str(error)) from None
        except Exception as error:
            # Damage can surface as nearly any error, from the zip's checksums to a constructor.
            raise DataError(
                f"{name!r} is not a likelier model file, or is damaged ({type(error).__name__}: "
                f"{str(error)[:200]}). Restore it, or save the model again."
            ) from None


def _read(archive: zipfile.ZipFile, size: int, name: str) -> Any:
    # Members are stored uncompressed, so an honest file never unpacks to more than its own size.
    unpacked = sum(member.file_size for member in archive.infolist())
    if (
        unpacked > min(max(size, 2**24), MAX_FILE_BYTES)
        or archive.getinfo(_HEADER).file_size > MAX_HEADER_BYTES
    ):
        raise ValueError(f"it would unpack to {unpacked:,} bytes, which is too large")
    # Only these methods stop unpacking at the size that a member declares.
    if {m.compress_type for m in archive.infolist()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("it is compressed in a way that cannot be bounded")
    header = json.loads(text := _member(archive, _HEADER))
    if header["format"] != "likelier":
        raise ValueError("its header names another format")
    if header["version"] > FORMAT_VERSION:
        raise _NewerFileError(
            f"{name!r} has the newer format version {header['version']}, and this likelier "
            f"reads up to version {FORMAT_VERSION}. Upgrade likelier."
        )
    if len(archive.infolist()) != header["arrays"] + 2:
        raise ValueError("its members are not those that its header lists")
    arrays, checksum = [], hashlib.sha256(text)
    for number in range(header["arrays"]):
        checksum.update(data := _member(archive, f"{number}.npy"))
        arrays.append(_read_array(data))
    if _member(archive, _CHECKSUM) != checksum.hexdigest().encode():
        raise ValueError("its checksum is wrong, so it was altered after it was saved")
    if header["version"] == 1:
        from likelier.store.format_1 import migrate

        return read_model(Document(migrate(header, arrays)))
    if header["version"] != FORMAT_VERSION:
        raise ValueError("its header names no version that was ever written")
    return read_model(Document(from_json(header["model"], dict(enumerate(arrays)))))


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def _read_array(data: bytes) -> Array:
    member = io.BytesIO(data)
    if npy.read_magic(member) != (1, 0):
        raise ValueError("an array is not in version 1.0 of NumPy's format")
    shape, _, dtype = npy.read_array_header_1_0(member)
    if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
        raise ValueError(f"an array holds {dtype}, which is not plain data")
    # NumPy would allocate whatever shape is declared.
    if (
        member.tell() + math.prod(shape) * dtype.itemsize != len(data)
        or max(shape, default=0) > MAX_LENGTH
    ):
        raise ValueError("an array does not have the size that it declares")
    member.seek(0)
    return np.asarray(npy.read_array(member, allow_pickle=False))
