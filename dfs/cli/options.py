"""Options that several commands share. Each has the name of the library's keyword."""

import json
from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Sectioned(click.Option):
    def __init__(self, *arguments: Any, section: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.section = section


class Command(click.Command):
    """Lists its options by section."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(context):
            if isinstance(parameter, click.Option) and (line := parameter.get_help_record(context)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(line)
        for title, lines in sections.items():
            with formatter.section(title):
                formatter.write_dl(lines, col_max=34)


def section(
    title: str, *options: tuple[str, str | None, str] | tuple[str, str | None, str, dict[str, Any]]
) -> Decorator:
    """Each option is its flag, its value's name or None for a switch, its help, and any settings for click."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for flag, metavar, text, *more in reversed(options):
            kind = {"metavar": metavar} if metavar else {"is_flag": True}
            command = click.option(
                *flag.split(), cls=Sectioned, section=title, help=text, **kind | dict(*more)
            )(command)
        return command

    return decorate


def _row_count(_context: click.Context, _option: click.Parameter, text: str | None) -> int | str | None:
    return int(text) if text is not None and text.replace("_", "").isdecimal() else text


def sizes(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(size) for size in text.split(",")]
    except ValueError as error:
        raise click.BadParameter(
            f"write whole numbers between commas, as in 5,10,20, not {text!r}."
        ) from error


def _storage_options(
    _context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any] | None:
    options = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter("write it as KEY=VALUE.")
        try:
            options[key] = json.loads(value) if value in ("true", "false") or value.startswith("{") else value
        except ValueError as error:
            raise click.BadParameter(f"the value of {key} is not JSON.") from error
    return options or None


MANY, WHOLE, REAL = {"multiple": True}, {"type": int}, {"type": float}
WHERE = (
    "--where",
    '"COL OP VALUE"',
    "Use only rows that pass: =, !=, <, <=, >, >=, in, is null, is not null.",
    MANY,
)
STORAGE = (
    "--storage-option storage_options",
    "KEY=VALUE",
    "Passed to fsspec, as in endpoint_url=... or anon=true.",
    MANY | {"callback": _storage_options},
)

rule = section(
    "Rule (one, or none for automatic elimination)",
    ("--k", "N", "Keep the best N columns.", WHOLE),
    ("--fraction", "F", "Keep the best share, as in 0.2.", REAL),
    ("--probes", "N", "Keep what beats N shuffled columns. 20 let about 5% of noise through.", WHOLE),
    ("--fdr", "Q", "Keep what is significant at this false discovery rate.", REAL),
    ("--tolerance", "T", "Eliminate while the score stays within T, or T% of the gain."),
    ("--step", "N", "Eliminate N columns a round. By default steps shrink as they go.", WHOLE),
    ("--against", "best|previous", "What each round is compared with. [default: best]"),
)
columns = section(
    "Columns (repeatable; @FILE reads a list)",
    ("--features", "GLOB", "The candidates. [default: all without a role]", MANY),
    ("--exclude", "GLOB", "Not candidates.", MANY),
    ("--always-keep", "COL", "Selected whatever its score.", MANY),
    ("--categorical", "GLOB", "Numbers that are really labels.", MANY),
    ("--together", "NAME=GLOB|auto", "Score and select these as one.", MANY),
)
rows = section(
    "Rows",
    ("--target", "COL", "The column to predict."),
    ("--task", "regression|classification", "What the target is. [default: from its values]"),
    WHERE,
    ("--weight", "COL", "Row weights."),
    ("--group", "COL", "Rows that belong together, such as a customer's, and are never split."),
    ("--time", "COL", "Train on the past and score on the future."),
    ("--balance", "weights|downsample", "Make the classes equal."),
)
MODEL = ("--model", "NAME[:KEY=VALUE,...]", "boosted, forest, linear or pkg.module.Class. [default: boosted]")


def fits(metric: str, folds: str) -> tuple[Any, ...]:
    """The options of model fits, with these defaults in their help."""
    return (
        ("--metric", "NAME", f"A scikit-learn scorer. [default: {metric}]"),
        ("--folds", "N", f"Cross-validation folds. [default: {folds}]", WHOLE),
        (
            "--fit-rows",
            "N|all",
            "The most rows in one fit. [default: up to a million]",
            {"callback": _row_count},
        ),
        ("--clip/--no-clip", None, "Tame a few extreme targets. [default: clip]", {"default": True}),
    )


models = section(
    "Models",
    MODEL,
    *fits("r2 or neg_log_loss", "5, or 3 above 20,000 rows"),
    ("--holdout", "DATA", "Score on this table, not on a fifth of the rows."),
)
uncertainty = section(
    "Uncertainty",
    ("--intervals", None, "Add confidence intervals for scores and ranks."),
    ("--resample", "subsample|bootstrap", "How replicates are drawn. [default: subsample]"),
    ("--replicates", "N", "[default: 100; 20 for model methods; 10 for elimination]", WHOLE),
    ("--level", "L", "The confidence level. [default: 0.95]", REAL),
)
cluster = section(
    "Where it runs",
    (
        "--cluster",
        "threads|local|ADDRESS|FILE",
        "Where tasks run. [default: DASK_SCHEDULER_ADDRESS, or threads]",
    ),
    ("--workers", "N", "How many to start, or to wait for.", WHOLE),
    ("--memory", "SIZE", "Per worker, as in 4GB."),
    ("--wait", "SECONDS", "How long a cluster may be without workers. [default: 600]", REAL),
    STORAGE,
)
OUT = ("--out", "DIR", "Write a run folder. The same command resumes there, or is already done.")
OVERWRITE = ("--overwrite", None, "Replace the run that --out holds.")
JSON = ("--json as_json", None, "Print run.json instead of a table.")
QUIET = ("--quiet", None, "Show no progress and no notes.")
DRY_RUN = ("--dry-run", None, "Print the plan and stop: rows, bytes, passes, fits and memory.")
PREVIOUS = ("--previous", "DIR", "Report what entered and left since this run, or the last in this folder.")
output = section(
    "Output",
    OUT,
    OVERWRITE,
    ("--fail-on", "CODE", "Exit with 3 on this note, such as possible_leak. Repeatable.", MANY),
    ("--seed", "N", "Of samples, folds and models. [default: 0]", WHOLE | {"default": 0}),
    JSON,
    QUIET,
    DRY_RUN,
)
