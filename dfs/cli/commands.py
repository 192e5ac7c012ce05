"""The commands."""

from collections.abc import Callable
from typing import Any

import click

import dfs
from dfs.cli import options
from dfs.cli.options import Command, section
from dfs.cli.submit import submit
from dfs.errors import ClusterError, InputError

BAD_INPUT, UNFIT_RESULT, INTERRUPTED = 2, 3, 130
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
            context.exit(BAD_INPUT if isinstance(error, InputError) else 1)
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
    *options.FITS,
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
@section("Options", options.WHERE, ("--overwrite", None, "Replace an earlier OUTPUT."), options.QUIET)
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


main.add_command(submit)


def _run(command: Callable[..., Any], as_json: bool, quiet: bool, **given: Any) -> None:
    from dfs.engine import stop_on_sigterm
    from dfs.results.folder import to_json

    with stop_on_sigterm():
        result = command(**given, progress=not quiet)
    failed = result.run["failed"]
    for note in result.notes:
        if note.code in failed or not quiet:
            click.echo(
                f"{'Failed' if note.code in failed else 'Note'} [{note.code}]: {note.message}", err=True
            )
    click.echo(to_json(result.run).rstrip() if as_json else result)
    if failed:
        raise click.exceptions.Exit(UNFIT_RESULT)
