"""Stored types whose bytes are not their meaning: UUIDs, binary, and pandas's periods."""

from uuid import UUID

import pyarrow as pa

_UUID = pa.binary(16)
_BYTES = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)


def register_pandas_types(schema: pa.Schema) -> bool:
    """Whether the schema must be read again, now that Arrow knows a period from a plain count."""
    names = ((field.metadata or {}).get(b"ARROW:extension:name", b"") for field in schema)
    if not any(name.startswith(b"pandas.") for name in names):
        return False
    import pandas as pd

    # pandas registers its types when it first converts one.
    pa.array(pd.array([], "period[D]"))
    return True


def is_opaque(stored: pa.DataType) -> bool:
    stored = stored.value_type if pa.types.is_dictionary(stored) else stored
    return isinstance(stored, pa.BaseExtensionType) or any(test(stored) for test in _BYTES)


def spelled_out(cells: pa.Array) -> pa.Array:
    """Opaque cells as the text that people know them by, and others as they are.

    >>> spelled_out(pa.array([b"north", b"\\xff\\x00", None])).to_pylist()
    ['north', '0xff00', None]
    """
    if not is_opaque(cells.type):
        return cells
    if pa.types.is_dictionary(cells.type):
        return spelled_out(cells.dictionary).take(cells.indices)
    if not isinstance(cells.type, pa.BaseExtensionType):
        values = cells.to_pylist()
    elif cells.type.extension_name.startswith("pandas."):
        values = cells.to_pandas().astype(object).where(cells.is_valid().to_pandas(), None)
    else:
        return spelled_out(cells.storage)
    spell = (lambda value: str(UUID(bytes=value))) if cells.type == _UUID else _text
    return pa.array([None if value is None else spell(value) for value in values], pa.string())


def _text(value: object) -> str:
    if not isinstance(value, bytes):
        return str(value)
    # Hive and Impala store text as bare bytes.
    try:
        return value.decode()
    except UnicodeDecodeError:
        return f"0x{value.hex()}"
