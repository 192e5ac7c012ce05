"""The commands."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import click

import dfs
from dfs.cli import options
from dfs.cli.options import Command, section
from dfs.cli.run import run as run_job
from dfs.cli.submit import submit
from dfs.errors import ClusterError, InputError

FAILURE, BAD_INPUT, UNFIT_RESULT, INTERRUPTED = 1, 2, 3, 130
_METHODS = (
    "spearman, pearson, f_test, chi2, mutual_info, mrmr, pca, ols, "
    "model_importance, permutation, drop_column or shap"
)


class _Main(click.Group):
    command_class = Command

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (InputError, ClusterError) as error:
            click.echo(f"Error: {error}", err=True)
            context.exit(BAD_INPUT if isinstance(error, InputError) else FAILURE)
        except KeyboardInterrupt:
            click.echo("Stopped.", err=True)
            context.exit(INTERRUPTED)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(dfs.__version__, prog_name="dfs")
def main() -> None:
    """Find the columns worth keeping in a table of any size.

    \b
    Try:  dfs select example:wine
    Then: dfs select lake/train --target y --out run

    DATA is a Parquet file, folder, glob or URL, a Delta or Iceberg table, a CSV file, or example:NAME.

    Exit codes: 0 done, 2 bad input, 3 nothing selected or --fail-on met, 1 any other failure.
    """


@main.command()
@click.argument("data")
@section("Method", ("--method", "NAME[:KEY=VALUE,...]", f"{_METHODS}. [default: permutation]", options.MANY))
@options.rows
@options.rule
@options.columns
@options.models
@options.uncertainty
@options.cluster
@options.output
@section("Output", options.PREVIOUS)
def select(method: tuple[str, ...], **given: Any) -> None:
    """Choose the columns to keep.

    By default, the fewest that predict as well as all of them. With another rule, giving --model also
    scores the selection against all columns.
    """
    _run(dfs.select, method=method[0] if len(method) == 1 else method or "permutation", **given)


@main.command()
@click.argument("data")
@section(
    "Method (repeatable)",
    ("--method", "NAME[:KEY=VALUE,...]", f"{_METHODS}. [default: mutual_info]", options.MANY),
)
@options.rows
@options.columns
@options.models
@options.uncertainty
@options.cluster
@options.output
def rank(method: tuple[str, ...], **given: Any) -> None:
    """Score every column.

    Methods given together share their passes over the data.
    """
    _run(dfs.rank, method=method or "mutual_info", **given)


@main.command()
@click.argument("data")
@section(
    "What to compare",
    (
        "--method methods",
        "NAME[:KEY=VALUE,...]",
        "Repeatable. [default: all that suit the table]",
        options.MANY,
    ),
    (
        "--model models",
        "NAME[:KEY=VALUE,...]",
        "Repeatable. [default: linear, forest, boosted]",
        options.MANY,
    ),
    ("--sizes", "5,10,20", "How many of each method's best columns to fit.", {"callback": options.sizes}),
    *options.fits("r2 or neg_log_loss; neg_brier_score for classes with linear", "5"),
)
@options.rows
@options.columns
@options.cluster
@options.output
def compare(methods: tuple[str, ...], models: tuple[str, ...], **given: Any) -> None:
    """Find which method's top columns predict best.

    Columns are ranked inside each training fold, and set against all columns and random ones.
    """
    _run(dfs.compare, methods=list(methods) or None, models=list(models) or None, **given)


@main.command()
@click.argument("run", metavar="DIR")
@click.argument("data")
@click.argument("output")
@section("Options", options.WHERE, ("--overwrite", None, "Replace all of an earlier OUTPUT."), options.QUIET)
@options.cluster
def apply(quiet: bool, **given: Any) -> None:
    """Write DATA with only the selected columns, as Parquet.

    DIR is the run folder of a selection. The target, role columns and Hive partitions are kept.
    """
    from dfs.engine import stop_on_sigterm
    from dfs.sources import redact

    with stop_on_sigterm():
        rows = dfs.apply(**given, progress=not quiet)
    click.echo(f"Wrote {rows:,} rows to {redact(given['output'])}")


@main.command()
@click.argument("run", metavar="DIR")
@section("Options", options.STORAGE)
def report(run: str, storage_options: dict[str, Any] | None) -> None:
    """Rebuild report.html from a run folder, reading no data."""
    from dfs.results import RunFolder

    folder = RunFolder(run, storage_options)
    folder.write_report(dfs.load(run, storage_options).to_html())
    click.echo(f"{folder.name}/report.html")


main.add_command(run_job)
main.add_command(submit)


def _run(command: Callable[..., Any], as_json: bool, quiet: bool, **given: Any) -> None:
    from dfs.engine import stop_on_sigterm
    from dfs.results.folder import to_json

    # An estimator that prints must not get into the result.
    with stop_on_sigterm(), redirect_stdout(sys.stderr):
        result = command(
            **{name: each for name, each in given.items() if each is not None}, progress=not quiet
        )
    if given["dry_run"]:
        click.echo(to_json(result.to_dict()).rstrip() if as_json else result)
        return
    _tell(result.run, quiet)
    click.echo(to_json(result.run).rstrip() if as_json else result)
    if result.run["failed"]:
        raise click.exceptions.Exit(UNFIT_RESULT)


def _tell(run: dict[str, Any], quiet: bool) -> None:
    """Notes, on standard error. Those that fail the run are shown even under --quiet."""
    for note in run["notes"]:
        if (fatal := note["code"] in run["failed"]) or not quiet:
            click.echo(f"{'Failed' if fatal else 'Note'} [{note['code']}]: {note['message']}", err=True)
    if not quiet and (changes := run.get("changes")) and not changes["entered"] + changes["left"]:
        click.echo(f"No column entered or left since {changes['previous']}.", err=True)
