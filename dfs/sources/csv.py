"""CSV and TSV files, parsed once and kept as Arrow."""

import codecs
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dfs.engine import Engine, Job
from dfs.errors import InputError, listing
from dfs.notes import Note
from dfs.sources.assembly import Part
from dfs.sources.csv_cells import MISSING, Resemblance, doubt, resemblances, typed
from dfs.sources.csv_dialect import Dialect, decimal_mark, find_dialect
from dfs.sources.csv_quotes import check_quotes
from dfs.sources.listing import File
from dfs.sources.parquet import Keys
from dfs.sources.staging import Store, produce
from dfs.sources.storage import Storage, redact
from dfs.sources.types import common_type, is_text

BLOCK = 32 << 20
"""Bytes of text parsed at a time."""
_HEAD = 256 << 10
_NAME = re.compile(r"\.(csv|tsv|tab|psv|txt)(?:\.(gz|bz2|zst|lz4|xz|zip))?$", re.IGNORECASE)
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_ARROW_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}


def is_csv(path: str) -> bool:
    return bool(_NAME.search(redact(path)))


@dataclass(frozen=True)
class _TextFile:
    storage: Storage
    file: File

    @property
    def origin(self) -> str:
        return self.storage.url(self.file.path)

    @property
    def compression(self) -> str:
        match = _NAME.search(self.origin)
        return (match[2] or "").lower() if match else ""

    def explaining(self) -> AbstractContextManager[None]:
        remedy = "It must be UTF-8 text with the same number of values in every row."
        return self.storage.explaining("read", self.file.path, remedy)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        with self.explaining(), self.storage.open(self.file.path, self.file.size) as raw:
            if self.compression in _ARROW_CODECS:
                yield pa.CompressedInputStream(raw, _ARROW_CODECS[self.compression])
            else:
                yield self._unpacked(raw) if self.compression else raw

    def _unpacked(self, raw: pa.NativeFile) -> Any:
        import lzma
        import zipfile

        if self.compression == "xz":
            return lzma.LZMAFile(raw)
        archive = zipfile.ZipFile(raw)
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"]
        if len(members) != 1:
            raise InputError(f"{self.origin} holds {len(members)} files. Unpack it and give the folder.")
        return archive.open(members[0])


def csv_parts(
    storage: Storage, files: Sequence[File], keys: Keys, engine: Engine, as_text: Collection[str]
) -> tuple[list[Part], list[Note], dict[str, str]]:
    """The rows, any notes, and the source's `doubts`."""
    texts = [_TextFile(storage, file) for file in files]
    plans = engine.compute([Job(_plan, text) for text in texts], "Reading headers")
    try:
        parts = _parse_all(texts, plans, keys, engine, set(as_text))
    except InputError:
        if not any(cuts for _, cuts in plans):
            raise
        # A cut may have fallen inside a quoted cell. If not, this finds the true row number of the fault.
        parts = _parse_all(texts, [(dialect, []) for dialect, _ in plans], keys, engine, set(as_text))
    dialects = [dialect for dialect, _ in plans]
    parts = _without_padding(parts, {name for dialect in dialects for name in dialect.unnamed})
    return parts, _preamble_note(texts, dialects), _doubts(parts, dialects[0].decimal or ".", engine)


def _plan(text: _TextFile) -> tuple[Dialect, list[int]]:
    """The file's dialect, and the line ends at which it can be shared between jobs."""
    with text.opened() as stream:
        head = stream.read(_HEAD)
        # Very wide rows make for a longer sample.
        while head.count(b"\n") < 20 and len(head) < BLOCK and (more := stream.read(len(head))):
            head += more
        is_whole = not stream.read(1)
        dialect = find_dialect(codecs.utf_8_decode(head, "strict", is_whole)[0], is_whole, text.origin)
        starts = () if text.compression else range(dialect.header_end + BLOCK, text.file.size, BLOCK)
        ends = {start: stream.read_at(min(_HEAD, BLOCK), start).find(b"\n") for start in starts}
    cuts = [start + end + 1 for start, end in ends.items() if end >= 0]
    return dialect, [cut for cut in cuts if cut < text.file.size]


def _parse_all(
    texts: Sequence[_TextFile],
    plans: Sequence[tuple[Dialect, list[int]]],
    keys: Keys,
    engine: Engine,
    labels: set[str],
) -> list[Part]:
    def parse(as_text: set[str]) -> list[Part]:
        store, jobs = Store.on(engine), []
        for index, (text, (dialect, cuts)) in enumerate(zip(texts, plans, strict=True)):
            spans: Any = pairwise([dialect.header_end, *cuts, text.file.size]) if cuts else [None]
            constants = {key: values[index] for key, values in keys.items()}
            jobs += [Job(_parse, text, dialect, span, as_text, constants, store) for span in spans]
        return produce(jobs, engine, "Parsing text")

    parts = parse(labels)
    kinds = defaultdict(set)
    for part in parts:
        for field in part.shape.schema:
            kinds[field.name].add(field.type)
    # Text that first shows in a later block is rare, so it is cheaper to parse again than to keep all cells.
    mixed = {name for name, found in kinds.items() if common_type(found) is None}
    return parse(labels | mixed) if mixed else parts


def _parse(
    text: _TextFile,
    dialect: Dialect,
    span: tuple[int, int] | None,
    as_text: Collection[str],
    constants: dict[str, pa.Scalar],
    store: Store,
) -> list[Part]:
    names = [name for name in dialect.names if name not in constants]
    index = dialect.unnamed[:1] if dialect.names[0] in dialect.unnamed else ()
    parts, decimal = [], dialect.decimal
    for cells in _blocks(text, dialect, span):
        numbers = [cells[name] for name in names if name not in as_text]
        decimal = decimal or decimal_mark(numbers, dialect.separator, text.origin)
        columns = [typed(cells[name], decimal or ".", name in as_text) for name in names]
        table = _without_blank_rows(pa.table(columns, names=names))
        parts.append(replace(store.keep(text.origin, table, index), constants=constants))
    if span is None or span[1] == text.file.size:
        _refuse_totals(cells, text.origin)
    return parts


def _refuse_totals(cells: pa.Table, origin: str) -> None:
    """A spreadsheet's last row may sum the others, and would be an extreme value in every column."""
    for column in cells.columns if len(cells) > 1 else ():
        label = column[-1].as_py()
        if label and _TOTAL.fullmatch(label) and pc.index(column, label).as_py() == len(column) - 1:
            raise InputError(
                f"The last row of {origin} is labelled {label!r}. Remove it, or if it is data, move it up."
            )


def _blocks(text: _TextFile, dialect: Dialect, span: tuple[int, int] | None) -> Iterator[pa.Table]:
    """The cells as text, and at least one block even if there are no rows."""
    schema = pa.schema(dict.fromkeys(dialect.names, pa.string()))
    if span is None:
        with text.opened() as stream:
            line = stream.read(dialect.header_end).count(b"\n") + 1
            check_quotes(stream, dialect.separator, line, text.origin)
    with text.opened() as stream:
        if span is None:
            stream.read(dialect.header_end)
        else:
            stream = pa.BufferReader(stream.read_at(span[1] - span[0], span[0]))
            check_quotes(stream, dialect.separator, 1, text.origin)
            stream.seek(0)
        is_empty = True
        for batch in _cells(stream, dialect, schema):
            is_empty = False
            yield pa.Table.from_batches([batch])
    if is_empty:
        yield schema.empty_table()


def _cells(stream: Any, dialect: Dialect, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    from pyarrow import csv

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.strip(f" \t\x1a{dialect.separator}") else "skip"

    try:
        yield from csv.open_csv(
            stream,
            csv.ReadOptions(column_names=dialect.names, block_size=BLOCK + _HEAD, use_threads=False),
            csv.ParseOptions(
                delimiter=dialect.separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            csv.ConvertOptions(column_types=schema, null_values=MISSING, strings_can_be_null=True),
        )
    except pa.ArrowInvalid as error:
        if "Empty CSV file" not in str(error):
            raise ValueError(re.sub(r"Row #(\d+)", r"row \1 below the header", str(error))) from error


def _without_blank_rows(table: pa.Table) -> pa.Table:
    """Spreadsheets save an empty row as a row of separators."""
    if not all(column.null_count for column in table.columns) or not len(table):
        return table
    return table.filter(reduce(pc.or_, (column.is_valid() for column in table.columns)))


def _without_padding(parts: list[Part], unnamed: set[str]) -> list[Part]:
    """Drop columns with neither a name nor a value, such as a separator at the end of each line makes."""
    used = {field.name for part in parts for field in part.shape.schema if not pa.types.is_null(field.type)}
    padding = unnamed - used
    return [replace(part, shape=part.shape.without(padding)) for part in parts] if padding else parts


def _preamble_note(texts: Sequence[_TextFile], dialects: Sequence[Dialect]) -> list[Note]:
    for text, dialect in zip(texts, dialects, strict=True):
        if dialect.preamble:
            skipped = listing([line[:60] for line in dialect.preamble], 3)
            return [Note("lines_above_header", f"In {text.origin}, {skipped} above the header is not data.")]
    return []


def _doubts(parts: Sequence[Part], decimal: str, engine: Engine) -> dict[str, str]:
    texts = [[field.name for field in part.shape.schema if is_text(field.type)] for part in parts]
    jobs = [
        Job(resemblances, part.reader, names, decimal)
        for part, names in zip(parts, texts, strict=True)
        if names
    ]
    totals: dict[str, Resemblance] = defaultdict(Resemblance)
    for found in engine.compute(jobs, "Checking text columns") if jobs else []:
        for name, resemblance in found.items():
            totals[name].add(resemblance)
    return {name: message for name, total in totals.items() if (message := doubt(name, total))}
