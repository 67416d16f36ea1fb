"""`lk.read`: files, with options for what they leave unclear."""

from collections.abc import Iterable
from typing import Literal

from likelier.data.files.file_table import FileTable
from likelier.data.files.input_files import Location, find_inputs
from likelier.data.files.options import DELIMITER_NAMES, Options, several
from likelier.errors import DataError


def read(
    path: Location,
    *,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    columns: Iterable[str] | None = None,
    na_values: Iterable[object] | None = None,
    date_format: str | None = None,
    first_year: int | None = None,
    text: Iterable[str] = (),
    case: Literal["merge", "keep"] | None = None,
    sheet: str | int | None = None,
) -> FileTable:
    """CSV, Parquet or Excel files as a table that every estimator takes as `X`.

    What an option leaves open is told from the file. Where the file cannot tell, a `DataError`
    names the option. The rows are parsed when they are first needed, and only once, however many
    models use them. Past ``lk.config(memory=...)`` they are streamed from a temporary file.

    Parameters
    ----------
    path : str, path, list of those, or open file
        A file, a glob or a folder. Text may be compressed with gzip, bzip2 or Zstandard.
    delimiter : str, optional
        One character, or ``"tab"``.
    decimal : {".", ","}, optional
    thousands : str, optional
        What groups digits. ``""`` means that nothing does.
    encoding : str, optional
        UTF-8, UTF-16 and Windows's encodings are told from the file's words.
    skip_rows : int, optional
        The lines above the header, or with `columns`, above the data.
    skip_footer : int, optional
        The lines below the data, not counting blank ones.
    columns : list of str, optional
        Names for a file that has no header.
    na_values : list, optional
        What stands for a missing value. In columns of text these replace the usual spellings, so
        ``[]`` keeps ``NA`` as a level. An empty cell is always missing.
    date_format : str, optional
        As for `strptime`, such as ``"%d/%m/%Y"``.
    first_year : int, optional
        The earliest year that two digits can stand for. With 1930, ``55`` is 1955 and ``29`` is
        2029.
    text : list of str, optional
        Columns that hold labels, whatever they look like.
    case : {"merge", "keep"}, optional
        Whether levels that differ only by letter case are one level or several.
    sheet : str or int, optional
        A workbook's sheet, by its name or its position from 0.

    Examples
    --------
    >>> import io
    >>> read(io.StringIO("day;kg\\n01/02/2024;1,5\\n"), date_format="%d/%m/%Y").to_pandas()
             day   kg
    0 2024-02-01  1.5
    """
    options = Options(
        DELIMITER_NAMES.get(delimiter or "", delimiter),
        decimal,
        thousands,
        encoding,
        skip_rows,
        skip_footer,
        None if columns is None else several(columns),
        None if na_values is None else several(na_values),
        date_format,
        first_year,
        several(text),
        case,
        sheet,
    )
    origins = find_inputs(path)
    by_format = {origin.format == "parquet": origin.name for origin in origins}
    if len(by_format) > 1:
        raise DataError(
            f"{by_format[True]!r} is a Parquet file and {by_format[False]!r} is not. Choose the "
            "files of one format with a glob, such as '*.parquet'."
        )
    if True in by_format:
        from likelier.data.files.parquet import ParquetReader

        return FileTable(ParquetReader(origins, options))
    from likelier.data.files.text import TextReader

    return FileTable(TextReader(origins, options))
