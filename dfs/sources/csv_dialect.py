"""How a CSV file is laid out, learnt from its first lines: separator, header and decimal mark."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from dfs.errors import InputError
from dfs.sources.unifying import check_unique

_SEPARATORS = ("\t", ";", "|", ",")
_LINES = 200
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_REMEDY = "Save it with one header row, commas between values and decimal points."


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: tuple[str, ...]
    unnamed: tuple[str, ...]
    """The names made up for columns whose header cell is empty."""
    header_end: int
    """Bytes up to the first row of data."""
    preamble: tuple[str, ...]
    """What stands above the header."""
    decimal: str


def find_dialect(head: str, is_whole: bool, origin: str) -> Dialect:
    """`head` is the start of the file, or all of it if `is_whole`."""
    lines = io.StringIO(head.removeprefix("\ufeff"), newline="").readlines()
    lines = (lines if is_whole else lines[:-1])[: 10 * _LINES]
    tables = {separator: _rows(lines[:_LINES], separator) for separator in _SEPARATORS}
    if not tables[","]:
        raise InputError(f"{origin} is empty. Remove it, or give it a header row.")
    separator = max(_SEPARATORS, key=lambda each: _regularity(tables[each]))
    if not _regularity(tables[separator]):
        separator = ","
    rows = _rows(lines, separator)
    start = _header_index([cells for _, cells in rows])
    line, header = rows[start]
    _check_header(header, origin)
    names = [cell or f"column_{place}" for place, cell in enumerate(header, 1)]
    check_unique(names, origin)
    return Dialect(
        separator,
        tuple(names),
        tuple(name for name, cell in zip(names, header, strict=True) if not cell),
        len("".join(lines[:line]).encode()) + 3 * head.startswith("\ufeff"),
        tuple(" ".join(filter(None, cells)) for _, cells in rows[:start]),
        _decimal_mark([cell for _, cells in rows[start + 1 :] for cell in cells], separator, origin),
    )


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that hold something, each with the number of the line on which it ends."""
    reader = csv.reader(lines, delimiter=separator)
    rows = []
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append((reader.line_num, stripped))
    except csv.Error:  # A cell too long for this parser; the rows before it are sample enough.
        pass
    return rows


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _regularity(rows: list[tuple[int, list[str]]]) -> int:
    """How many rows a separator cuts into the same number of cells."""
    width = _usual_width([cells for _, cells in rows])
    return sum(len(cells) == width for _, cells in rows) if width > 1 else 0


def _header_index(rows: list[list[str]]) -> int:
    width = _usual_width(rows)
    in_use = len({place for cells in rows for place, cell in enumerate(cells) if cell})
    for index, (cells, below) in enumerate(pairwise(rows)):
        filled = sum(map(bool, cells))
        # A title or a note fills few of the cells that the rows below it do.
        is_full = 2 * filled > min(width, in_use)
        if len(cells) != width:
            is_header = is_full and any(map(_NUMBER.fullmatch, below))  # And the parser will refuse it.
        else:
            is_header = is_full or (width == 2 and not cells[0]) or (filled > 1 and _is_mostly_numbers(below))
        if is_header:
            return index
    return 0


def _is_mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _check_header(header: list[str], origin: str) -> None:
    numbers = [cell for cell in header if _NUMBER.fullmatch(cell)]
    # Labels may be numbers, such as years or wavelengths, but then they count upwards.
    values = [float(cell.replace(",", ".")) for cell in numbers]
    is_series = len(values) > 2 and sorted(set(values)) in (values, values[::-1])
    is_count = numbers == [str(number) for number in range(len(numbers))]
    if _is_mostly_numbers(header) and not (is_series or is_count):
        raise InputError(
            f"{origin} seems to have no header: it starts with {header[:5]}. Add a row of names."
        )


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, and perhaps another mark between thousands."""
    point, thousands = (
        (r"\.", "[, '\u2019\u00a0\u202f]") if decimal == "." else (",", "[. '\u2019\u00a0\u202f]")
    )
    whole = rf"([1-9]\d{{0,2}}({thousands}\d{{3}})+|\d+)"
    return rf"^[-+\u2212]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$".replace(r"\u2212", "\u2212")


def _decimal_mark(cells: list[str], separator: str, origin: str) -> str:
    marked = {cell for cell in cells if "," in cell or "." in cell}
    as_point, as_comma = (set(filter(re.compile(number_pattern(mark)).match, marked)) for mark in ".,")
    only_point, only_comma = as_point - as_comma, as_comma - as_point
    if only_point or only_comma:
        return "," if len(only_comma) > len(only_point) else "."
    doubtful = sorted(cell for cell in as_point if separator == ";" or (separator != "," and "," in cell))
    if doubtful:
        raise InputError(
            f"In {origin}, {doubtful[0]!r} could be a fraction or a number of thousands. {_REMEDY}"
        )
    return "."
