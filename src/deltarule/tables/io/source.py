"""From a path or a pipe to bytes, and from bytes to blocks of whole UTF-8 lines."""

import codecs
import io
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from deltarule.support.errors import InputError, counted, suggestion
from deltarule.tables.options import ReadOptions
from deltarule.tables.schema import Schema

FIRST_BLOCK = 1 << 20
BLOCK = 8 << 20
_LONGEST_CELL = 1 << 20
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_PACKERS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\xfd7zXZ": "lzma", rb"\x28\xb5\x2f\xfd": _ZSTD}


@dataclass
class Scan:
    """One pass over one file: what is wanted, and what has been found out on the way."""

    name: str
    options: ReadOptions
    schema: Schema | None
    as_text: tuple[str, ...]
    whole: bool  # whether the caller will hold all the rows
    decimal: str | None = None  # the mark that the user gave, or that the first rows show
    code_page: str = ""
    separator: str = ""
    heading: list[list[str]] | None = None  # the rows of names and units, in formats that have rows
    value_columns: list[int] = field(default_factory=list)  # whose first rows hold numbers, dates or booleans
    types: dict[str, Any] = field(default_factory=dict)  # in which Polars can try the next rows
    respelled: set[str] = field(default_factory=set)  # columns of values that later rows turned into text
    notes: list[str] = field(default_factory=list)
    tally: Counter[tuple[str, str]] = field(default_factory=Counter)  # a note's wording, and what it counts

    def __post_init__(self) -> None:
        """What the user says of this file overrules what training found."""
        self.decimal, day_first, missing = self.options.decimal, self.options.day_first, self.options.missing
        said: dict[str, Any] = {"decimal": self.decimal, "thousands": True} if self.decimal else {}
        said |= {} if day_first is None else {"day_first": day_first, "date_marks": "-./"}
        if self.schema and (said or missing):
            columns = (replace(each, missing=each.missing + missing, **said) for each in self.schema.columns)
            self.schema = replace(self.schema, columns=tuple(columns))

    def all_notes(self) -> list[str]:
        return self.notes + [note.format(counted(n, thing)) for (note, thing), n in self.tally.items() if n]


@contextmanager
def opened(source: Any, name: str) -> Iterator[io.BufferedReader]:
    """The source's bytes, unpacked, as a stream whose start can be peeked at. Only a plain file can seek."""
    if isinstance(source, io.TextIOBase):
        raise InputError('the stream gives text; open it in binary mode ("rb"), or pass its path')
    source = sys.stdin.buffer if str(source) == "-" else source
    if not hasattr(source, "read") and not (path := Path(source)).exists():
        near = [other.name for other in path.parent.glob(f"*{path.suffix}")] if path.suffix else []
        raise InputError(f"there is no file {path}" + (f"; {suggestion(path.name, near)}" if near else ""))
    with nullcontext(source) if hasattr(source, "read") else Path(source).open("rb") as file:
        stream = file if file is not source and file.seekable() else _buffered(file.read, name)
        if stream.peek(4).startswith(b"PK\3\4"):
            stream = _buffered(_unzipped(file if stream is file else io.BytesIO(stream.read()), name), name)
        for start, packer in _PACKERS.items():
            if re.match(start, stream.peek(8)):
                stream = _buffered(import_module(packer).open(stream).read, name)
        yield stream


def _unzipped(stream: Any, name: str) -> Callable[[int], bytes]:
    """Reads the one file in a zip archive; or the archive itself, if it is a workbook."""
    try:
        archive = zipfile.ZipFile(stream)
        files = [path for path in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", path)]
        if {"[Content_Types].xml", "mimetype"}.intersection(files):
            stream.seek(0)
            return stream.read
        if len(files) == 1:
            return archive.open(files[0]).read
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise InputError(f"{name} is not a workbook or zip archive that can be read: {error}") from error
    raise InputError(f"{name} is a zip archive of {len(files):,} files; unpack it and name the table")


def _buffered(read: Callable[[int], bytes], name: str) -> io.BufferedReader:
    """Someone else's stream: read in full pieces however a pipe delivers them, and never closed."""

    class Borrowed(io.RawIOBase):
        def readable(self) -> bool:
            return True

        def readinto(self, buffer: Any) -> int:
            try:
                data = read(len(buffer))
            except Exception as error:  # each unpacker has errors of its own
                raise InputError(f"{name} is damaged or cut short: {error}") from error
            buffer[: len(data)] = data
            return len(data)

    return io.BufferedReader(Borrowed(), 1 << 16)


def blocks(stream: io.BufferedReader, scan: Scan) -> Iterator[bytes]:
    """The text in blocks that end where a row ends. The first is small; line ends are LF or CRLF."""
    start, encoding, size = stream.peek(1 << 16), scan.options.encoding, FIRST_BLOCK
    if wide := re.match(rb"\xff\xfe|\xfe\xff|.?\0", start):
        encoding = encoding or _encoding_of(start, scan)
    if wide or re.search(rb"\r(?!\n|\Z)", start):  # its lines cannot be found by their bytes
        text = io.TextIOWrapper(stream, encoding if wide else "latin-1")  # Latin-1 passes any bytes through
        stream = _buffered(lambda n: text.read(n // 4 or 1).encode("utf-8" if wide else "latin-1"), scan.name)
        encoding = "utf-8" if wide else encoding
    while block := _whole_rows(stream, size):
        if encoding is None and not block.isascii():
            # Digits and plain words would only dilute the evidence.
            telling = dict.fromkeys(cell for cell in re.split(rb"[,;\t\n]", block) if not cell.isascii())
            encoding = _encoding_of(b"\n".join(telling), scan)
        if encoding and not (codec := codecs.lookup(encoding).name).startswith("utf-8"):
            scan.code_page, block = codec, block.decode(codec).encode()
        # Files that were joined end to end bring their byte-order marks along.
        yield block.replace(codecs.BOM_UTF8, b"") if b"\xef" in block else block
        size = min(2 * size, BLOCK * (1 + scan.whole))


def _whole_rows(stream: io.BufferedReader, size: int) -> bytes:
    """About `size` bytes, up to a line end outside quotes. One that stays open too long is an inch mark."""
    parts = [stream.read(size), stream.readline()]
    quotes, left = sum(count(part, '"') for part in parts if b'"' in part), _LONGEST_CELL
    while quotes % 2 and left > 0 and (line := stream.readline()):
        parts.append(line)
        quotes, left = quotes + line.count(b'"'), left - len(line)
    return b"".join(parts)


def count(block: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _encoding_of(sample: bytes, scan: Scan) -> str:
    from chardet import EncodingEra, detect

    encoding = detect(sample, encoding_era=EncodingEra.MODERN_WEB, prefer_superset=True)["encoding"]
    if encoding is None:
        raise InputError(f"{scan.name} is not a table of text; if it is, name its encoding with --encoding")
    if not encoding.lower().startswith("utf"):
        encoding = (scan.schema and scan.schema.code_page) or codecs.lookup(encoding).name
        scan.notes.append(f"read the text as {encoding}; if letters look wrong, give --encoding")
    return encoding
