"""A text file as slabs: runs of whole rows in UTF-8, which threads can parse independently."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from likelier.data.files.input_files import InputFile
from likelier.data.files.options import remedy
from likelier.errors import DataError

READ_BYTES = 2**21
MAX_ROW_BYTES = 2**25
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp874", "cp932", "gb18030", "cp949", "big5"),
)
# A unit or a sign, as in °C or £5, is too short to be a word.
_WORD = re.compile(rb"[\x80-\xff]{2}|[@-\xff]{3}")
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'


def utf8_blocks(origin: InputFile, encoding: str | None, size: int) -> Iterator[bytes]:
    """ASCII says nothing of the encoding, so it is detected in the first block with other bytes."""
    decoder = None
    with origin.stream() as stream:
        try:
            while data := stream.read(size):
                if decoder is None and encoding is None and data.isascii():
                    yield data
                    continue
                if decoder is None:
                    if not (encoding or origin.encoding):
                        data += stream.read(READ_BYTES // 8)
                        # The sample must not end inside a character.
                        rest = bytearray(data[-2:])
                        while not rest[-2:].isascii() and len(rest) < 2**16:
                            if not (more := stream.read(2)):
                                break
                            rest += more
                        data += rest[2:]
                        origin.encoding = _encoding_of(data)
                    decoder = codecs.getincrementaldecoder(encoding or origin.encoding)()
                yield decoder.decode(data).encode()
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise DataError(
                f"{origin.name!r} is not text in one encoding ({error}). Save it as UTF-8, or name "
                f"its encoding, as in {remedy('encoding', 'cp1252')}."
            ) from None


def _encoding_of(data: bytes) -> str:
    # The detector sees only some of the words, so it can miss that all the bytes are valid UTF-8.
    with suppress(UnicodeDecodeError):
        if not codecs.utf_8_decode(data)[0].isascii():
            return "utf-8-sig"
    import chardet

    # The detector expects prose. Numbers, symbols and repeats would drown a table's few words.
    cells = dict.fromkeys(re.split(rb'[\x00-\x1f,;"]', data))
    words = b" ".join(cell for cell in cells if not cell.isascii() and _WORD.search(cell))
    found = chardet.detect(words, include_encodings=_ENCODINGS, empty_input_encoding="cp1252")
    return found["encoding"] or "utf-8"


def cut_slabs(blocks: Iterable[bytes], marks: str, size: int, name: str) -> Iterator[bytes]:
    """Slabs of about `size` bytes, none of which ends inside a quoted cell.

    A quote opens a cell only at the start of a line, or after one of `marks`.
    """
    left, is_open = b"", False
    for block in blocks:
        if len(left) + len(block) < size:
            left += block
            continue
        # A cell that is open stays so until a quote comes, so `left` need not be scanned again.
        has_quote = b'"' in block
        end = 0 if is_open and not has_quote else _last_row_end(left, block, marks)
        is_open = not end and not has_quote and (is_open or b"\n" in block)
        if end:
            yield left + memoryview(block)[:end]
            left = b""
        left += block[end:]
        if len(left) > MAX_ROW_BYTES:
            raise DataError(
                f"{name!r} has a row of over 32 MiB, which is the limit. It starts {left[:40]!r}. "
                "Look there for a quote that is never closed."
            )
    if (opened := _open_quote(left, marks)) < len(left):
        raise DataError(
            f"{name!r} has a quote that is never closed, at "
            f"{left[opened : opened + 40].decode(errors='replace')!r}. Close it, or remove it."
        )
    if left:
        yield left


def _last_row_end(left: bytes, block: bytes, marks: str) -> int:
    """The place in `block` after its last whole row, or 0. `left` starts a row and precedes it."""
    end = _last_line_end(block, len(block))
    if b'"' not in left and b'"' not in block:
        return end
    while end and (opened := _open_quote(left + block[:end], marks) - len(left)) < end:
        end = _last_line_end(block, max(opened, 0))
    return end


def _last_line_end(block: bytes, stop: int) -> int:
    return block.rfind(b"\n", 0, stop) + 1 or block.rfind(b"\r", 0, max(stop - 1, 0)) + 1


def _open_quote(rows: bytes, marks: str) -> int:
    """Where a cell's opening quote has no closing one, or else the end."""
    if b'"' not in rows:
        return len(rows)
    text = np.frombuffer(b"\n" + rows, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    # Counting is enough, unless some quote stands within a cell, as in 5'10".
    if not len(quotes) % 2 and np.isin(text[quotes[::2] - 1], list(f'{marks}\r\n"'.encode())).all():
        return len(rows)
    inside = rb"[^\r\n%s]" % re.escape(marks).encode()
    closed = re.match(rb'(?:[^"]++|(?<=%s)"|%s)*+' % (inside, _QUOTED), rows)
    return closed.end() if closed else 0


def without_padded_quotes(slab: bytes, delimiter: str) -> bytes:
    """The parser takes a quote as one only at the very start of a cell."""
    start = rb"(?<![^\r\n%s])" % re.escape(delimiter).encode()
    return re.sub(rb"%s *(%s)" % (start, _QUOTED), rb"\1", slab)


def without_footer(slabs: Iterable[bytes], lines: int, delimiter: str) -> Iterator[bytes]:
    """Leave out the last lines that are not blank."""
    blank, held = b" \t\r\n" + delimiter.encode(), []
    for slab in slabs:
        held.append(slab)
        if len(held) > 2:
            yield held.pop(0)
    tail = b"".join(held)
    end = len(tail)
    for _ in range(min(lines, end)):
        while end and tail[end - 1] in blank:
            end -= 1
        end = _last_line_end(tail, end)
    if end:
        yield tail[:end]
