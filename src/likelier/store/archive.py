"""Model files: one zip of a JSON header and `.npy` arrays."""

import json
import math
import os
import zipfile
from typing import Any

import numpy as np
from numpy.lib import format as npy
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from likelier.arrays import Array
from likelier.errors import DataError
from likelier.store.atomic import written_atomically
from likelier.store.codec import Packer, unpack

FORMAT_VERSION = 1
MAX_HEADER_BYTES = 2**28
MAX_FILE_BYTES = 2**32
_HEADER = "model.json"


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
    packer = Packer()
    root = packer.pack(model)
    check_is_fitted(model)
    header = {"format": "likelier", "version": FORMAT_VERSION, "arrays": len(packer.arrays)}
    text = json.dumps(header | {"model": root, "objects": packer.objects}, allow_nan=False).encode()
    if (
        len(text) > MAX_HEADER_BYTES
        or len(text) + sum(a.nbytes + 512 for a in packer.arrays) > MAX_FILE_BYTES
    ):
        raise DataError(
            "The model is over the limits of a model file: 4 GiB, and 256 MiB of names."
        )
    with written_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for number, array in enumerate(packer.arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is unpickled, imported or evaluated."""
    name = os.fspath(path)
    with open(name, "rb") as file:  # noqa: PTH123
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, os.fstat(file.fileno()).st_size, name)
        except DataError:
            raise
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
    header = json.loads(archive.read(_HEADER))
    if header["format"] != "likelier":
        raise ValueError("its header names another format")
    if header["version"] != FORMAT_VERSION:
        raise DataError(
            f"{name!r} has format version {header['version']!r}, and this likelier reads up to "
            f"version {FORMAT_VERSION}. Upgrade likelier."
        )
    arrays = [_read_array(archive, f"{number}.npy") for number in range(header["arrays"])]
    model = unpack(header["model"], header["objects"], arrays)
    if not isinstance(model, BaseEstimator):
        raise ValueError("it holds no model")
    check_is_fitted(model)
    return model


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        # NumPy would allocate whatever shape is declared.
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError(f"{name} does not have the size that it declares")
        member.seek(0)
        return np.asarray(npy.read_array(member, allow_pickle=False))
