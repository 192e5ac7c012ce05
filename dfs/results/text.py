"""A result as a short table of plain text."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from dfs.results.record import Record

_ROWS_SHOWN = 20
_SELECTED_SHOWN = 50
_FIGURES = (
    "score",
    "low",
    "high",
    "statistic",
    "std_error",
    "p_value",
    "relevance",
    "redundancy",
    "frequency",
)
_LONGEST_NAME = 60


def describe(record: Record) -> str:
    run = record.run
    task = f"{run['task']} of {run['target']!r}" if run["task"] else "no target"
    heading = f"{run['input']['name']}: {run['rows']:,} rows, {run['columns']:,} candidate columns, {task}"
    sections = {"rank": _rankings, "select": _selection, "compare": _comparison}[run["command"]](record)
    footing = [_intervals(run["intervals"])] if "intervals" in run else []
    return "\n\n".join([heading, *sections, *footing])


def _intervals(made: dict[str, Any]) -> str:
    counts = " or ".join(f"{count:,}" for count in sorted(set(made["replicates_by_method"].values())))
    draws = {"subsample": "subsamples", "bootstrap": "bootstrap draws"}[made["resample"]]
    return f"low, high and ranks are {100 * made['level']:g}% intervals, from {counts} {draws}."


def _comparison(record: Record) -> list[str]:
    found = record.run["comparison"]
    rows = [
        [_name(each["method"]), _name(each["model"]), f"{each['size']:,}", _number(each["score"]),
         _number(each["std_error"], 2), _remark(each, found)]
        for each in found["standings"] + found["baselines"]
    ]  # fmt: skip
    heads = ["method", "model", "columns", found["metric"], "±", ""]
    constant = ["constant", "", "0", _number(found["constant_score"]), "", "baseline"]
    title = f"Each method at its best, over {found['folds']} folds"
    return [_verdict(found), f"{title}\n{align([heads, *rows, constant], text_columns=(0, 1, 5))}"]


def _remark(standing: dict[str, Any], found: dict[str, Any]) -> str:
    if standing in found["baselines"]:
        return "baseline"
    if standing["method"] == found["winner"]:
        return "winner"
    if not standing["beats_chance"]:
        return "no better than chance"
    return "within noise of the winner" if standing["within_noise"] else ""


def _verdict(found: dict[str, Any]) -> str:
    if found["winner"] is None:
        return "No method beats chance."
    columns = f"{found['size']:,} column{'s' * (found['size'] != 1)}"
    winner = f"{found['winner']} wins, with {found['model']} on {columns}."
    if found["runner_up"] is None:
        return winner
    lead = f"{_number(found['lead'], 2)} ± {_number(found['lead_std_error'], 2)}"
    side = "within" if found["within_noise"] else "beyond"
    return f"{winner} Its lead over {found['runner_up']}, {lead}, is {side} noise."


def _rankings(record: Record) -> list[str]:
    by_method = record.ranking.groupby("method", sort=False)
    return [f"{method}\n{_columns(rows, _ROWS_SHOWN)}" for method, rows in by_method]


def _selection(record: Record) -> list[str]:
    run = record.run
    rule = {
        "k": "the top of the ranking",
        "fraction": "the top of the ranking",
        "fdr": "false discovery rate",
    }
    how = f"{next(iter(run['methods']))}, {rule.get(run['rule']['name'], run['rule']['name'])}"
    kept = record.ranking[record.ranking["selected"]]
    sections = [f"Keep {len(kept):,} of {run['columns']:,} columns ({how})"]
    if len(kept):
        sections[0] += "\n" + _columns(kept, _SELECTED_SHOWN)
    return [*sections, _check(run["scores"])] if run.get("scores") else sections


def _check(scores: dict[str, Any]) -> str:
    heads, rows = ["", "columns", scores["metric"], "±", "prediction time"], []
    for name in ("all", "selected"):
        seconds = scores["predict_seconds"][name]
        figures = [_number(scores[name]), _number(scores["std_error"][name], 2), f"{1000 * seconds:.3g} ms"]
        rows.append([name, f"{scores['columns'][name]:,}", *figures])
        if "out_of_bag" in scores:
            rows[-1].append(_number(scores["out_of_bag"][name]))
    heads += ["out of bag"] * ("out_of_bag" in scores)
    title = "{model}, fitted on {rows_fitted:,} rows and scored on {rows_scored:,} untouched rows".format(
        **scores
    )
    return f"{title}\n{align([heads, *rows], text_columns=(0,))}"


def _columns(ranking: pd.DataFrame, most: int) -> str:
    shown = ranking.head(most)
    figures = [name for name in _FIGURES if name in shown and shown[name].notna().any()]
    if "statistic" in figures and shown["statistic"].equals(shown["score"]):
        figures.remove("statistic")
    spans = ["ranks"] * ("rank_low" in shown)
    rows = [
        [
            str(row["rank"]),
            _name(row["feature"]),
            *(_number(row[name]) for name in figures),
            *(_span(row["rank_low"], row["rank_high"]) for _ in spans),
            row["status"] * (row["status"] != "ok"),
        ]
        for row in shown.to_dict("records")
    ]
    heads = ["rank", "feature", *figures, *spans, ""]
    table = align([heads, *rows], text_columns=(1, len(heads) - 1))
    return table if len(ranking) <= most else f"{table}\n  … and {len(ranking) - most:,} more"


def _span(low: int | None, high: int | None) -> str:
    return "" if pd.isna(low) else str(low) if low == high else f"{low}–{high}"


def _name(name: str) -> str:
    # A name must not move the cursor or colour the terminal.
    name = name if name.isprintable() else repr(name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 21]}…{name[-20:]}"


def _number(value: float | None, digits: int = 4) -> str:
    return "" if value is None or pd.isna(value) else f"{value:.{digits}g}"


def align(rows: Sequence[Sequence[str]], text_columns: Sequence[int]) -> str:
    """Text to the left and numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = (
        [(str.ljust if k in text_columns else str.rjust)(cell, widths[k]) for k, cell in enumerate(row)]
        for row in rows
    )
    return "\n".join(("  " + "  ".join(cells)).rstrip() for cells in padded)
