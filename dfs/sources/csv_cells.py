"""From the text of CSV cells to numbers, booleans and dates."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dfs.sources.base import Reader
from dfs.sources.csv_dialect import number_pattern
from dfs.sources.types import decoded

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N"]
# Among words these may be levels, but among numbers they can only be gaps.
_GAPS = ["-", "--", "\u2013", "\u2014", "?", ".", "None", "none", "na", "n.a.", "NaT"]
_MOMENTS = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns"))
_DATE = r"\d+[-/.]\d+[-/.]\d+|\d{1,2}[ -][A-Za-z]{3,9}\.?[ -]\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}"
# Digits with a currency, a unit, brackets or marks that no number has.
_DECORATED = r"([-+(<>~'\s\p{Sc}]|[A-Z]{3}\s)*[.,]?\p{Nd}[\p{Nd}\s\p{P}eE+]*(\p{Sc}|°?[A-Za-z]{1,3})?"
_PADDED = r"^0\d+$"
_RESEMBLES_NUMBER = f"^({_DECORATED}|{_DATE})$"


def typed(cells: pa.ChunkedArray, decimal: str, as_text: bool = False) -> pa.ChunkedArray:
    """The cells in the first type that all of them fit, or as text."""
    if not as_text and (plain := _plain_numbers(cells, decimal)) is not None:
        as_text = _loses_zeros(cells, plain)
        if not as_text:
            return plain
    cells = _without(pc.utf8_trim_whitespace(cells), MISSING)
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells))])
    if not as_text:
        values = _without(cells, _GAPS)
        for parse in (_written_numbers, _truths, _moments):
            if (parsed := parse(values, decimal)) is not None and not _loses_zeros(values, parsed):
                return parsed
    return pa.chunked_array([cells.combine_chunks().dictionary_encode()])


def _loses_zeros(cells: pa.ChunkedArray, parsed: pa.ChunkedArray) -> bool:
    """Whole numbers padded with zeros are usually codes, among which 01 and 1 differ."""
    if not pa.types.is_integer(parsed.type):
        return False
    return (pc.max(pc.binary_length(cells.filter(pc.starts_with(cells, "0")))).as_py() or 0) > 1


def _without(cells: pa.ChunkedArray, markers: list[str]) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(cells, pa.array(markers)), None, cells)


def _cast(cells: pa.ChunkedArray, *kinds: pa.DataType) -> pa.ChunkedArray | None:
    for kind in kinds:
        try:
            cells[:64].cast(kind)  # A cast goes through every cell before it fails.
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(each, pattern), min_count=0).as_py() for each in (cells[:64], cells)
    )


def _plain_numbers(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray | None:
    if cells.null_count == len(cells):
        return None
    if (whole := _cast(cells, pa.int64(), pa.uint64())) is not None:
        return whole
    # Whole numbers too long for an integer are identifiers, which a float would merge.
    if decimal != "." or (_all_match(cells, r"^\d+$")):
        return None
    return _cast(cells, pa.float64())


def _written_numbers(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray | None:
    if not _all_match(cells, number_pattern(decimal) + r"|^[-+]?(?i:inf|infinity)$"):
        return None
    digits = pc.replace_substring_regex(cells, rf"^\+|[^-+\w\x{{2212}}{decimal}]", "")
    digits = pc.replace_substring(pc.replace_substring(digits, "\u2212", "-"), ",", ".")
    return _plain_numbers(digits, ".") if digits.null_count < len(digits) else digits.cast(pa.int64())


def _truths(cells: pa.ChunkedArray, _: str) -> pa.ChunkedArray | None:
    return cells.cast(pa.bool_()) if _all_match(cells, "^(?i:true|false)$") else None


def _moments(cells: pa.ChunkedArray, _: str) -> pa.ChunkedArray | None:
    if _all_match(cells, r"^([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?$"):
        # Arrow parses a time of day only as part of a timestamp.
        return (
            pc.binary_join_element_wise("1970-01-01", cells, " ")
            .cast(pa.timestamp("us"))
            .cast(pa.time64("us"))
        )
    if _all_match(cells, r"^\d{4}/\d\d/\d\d"):
        cells = pc.replace_substring(cells, "/", "-")
    if _all_match(cells, r"^\d\d? [A-Za-z]{3} \d{4}$"):
        import pandas as pd

        with suppress(ValueError):  # Arrow's own parser would take 31 Feb for a day in March.
            return pa.chunked_array([pd.to_datetime(cells.to_pandas(), format="%d %b %Y")]).cast(pa.date32())
    return _cast(cells, *_MOMENTS)


@dataclass
class Resemblance:
    """How much a column of text looks like numbers or dates."""

    cells: Counter[bool] = field(default_factory=Counter)
    """Counted by whether they do."""
    distinct: Counter[bool] = field(default_factory=Counter)
    """The most different cells in one batch, since one word for "missing" can fill most of a column."""
    examples: dict[int, str] = field(default_factory=dict)
    """A cell for each degree: 0 is a number, 1 is padded with zeros, 2 resembles one and 3 does not."""

    def add(self, other: "Resemblance") -> None:
        self.cells += other.cells
        self.distinct |= other.distinct
        self.examples = other.examples | self.examples


def resemblances(reader: Reader, columns: Sequence[str], decimal: str) -> dict[str, Resemblance]:
    found = {name: Resemblance() for name in columns}
    for batch in reader.read(columns, 1 << 20) if columns else ():
        for name in columns:
            cells = decoded(batch[name]).drop_null()
            close = pc.match_substring_regex(cells, _RESEMBLES_NUMBER)
            alike, others = cells.filter(close), cells.filter(pc.invert(close))
            exact = pc.match_substring_regex(alike, number_pattern(decimal))
            padded = pc.match_substring_regex(alike, _PADDED)
            degrees = (alike.filter(exact), alike.filter(padded), alike.filter(pc.invert(exact)), others)
            examples = {degree: each[0].as_py() for degree, each in enumerate(degrees) if len(each)}
            distinct = Counter({True: len(alike.unique()), False: len(others.unique())})
            found[name].add(Resemblance(Counter({True: len(alike), False: len(others)}), distinct, examples))
    return found


def doubt(name: str, resemblance: Resemblance) -> str | None:
    """What is wrong and how to write it, in a sentence that the caller ends with another way out."""
    if all(counts[True] <= counts[False] for counts in (resemblance.cells, resemblance.distinct)):
        return None
    culprit = resemblance.examples[max(resemblance.examples)]
    what, form = "numbers", "plainly and leave missing ones empty"
    if re.match(_DATE, culprit):
        what, form = "dates", "as 2024-01-31"
    elif re.match(_PADDED, culprit):
        form = "without leading zeros"
    return (
        f"Column {name!r} looks like {what} but is read as text, because of cells such as {culprit!r}. "
        f"Write the {what} {form}"
    )
