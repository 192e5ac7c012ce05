"""`dfs run`."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from dfs.cli import options
from dfs.cli.job_file import JobFile, keys_of
from dfs.cli.sections import Option, SectionedCommand, section
from dfs.errors import InputError

_COMMANDS = ("select", "rank", "compare", "apply", "report")


def _variables(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        # An empty value is nearly always an unset shell variable, and would turn ${runs}/x into /x.
        if not name or not value:
            raise click.BadParameter(f"{name!r} has no value. Write NAME=VALUE.")
        if variables.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given two values. Keep one.")
    return variables


@click.command(cls=SectionedCommand)
@click.argument("job", metavar="JOB.toml", type=Path)
@section(
    "Variables",
    Option(
        "--set",
        "NAME=VALUE",
        "Fills ${NAME}. Repeatable.",
        keyword="variables",
        multiple=True,
        callback=_variables,
    ),
)
@options.cluster
@section("Output", options.OUT, options.OVERWRITE, options.JSON, options.QUIET, options.DRY_RUN)
@click.pass_context
def run(context: click.Context, job: Path, variables: dict[str, str], **others: Any) -> None:
    """Run a command from a job file.

    \b
      command = "select"
      data = "lake/date=${date}"
      target = "y"
      out = "runs/${date}"

    Keys are the command's options, and paths start at the file's folder. Options given here win.
    """
    known = getattr(context.find_root().command, "commands", {})
    command, values = JobFile(job, variables).read({name: known[name] for name in _COMMANDS})
    parsed = _parsed(job, command, values, context)
    for parameter in context.command.params:
        name = str(parameter.name)
        if name not in others or context.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
            continue
        if name not in parsed:
            raise InputError(f"{job} runs {command.name}, which has no {parameter.opts[0]}. Leave it out.")
        # Credentials given here join the storage options that the file has.
        parsed[name] = parsed[name] | others[name] if isinstance(parsed[name], dict) else others[name]
    context.invoke(command, **parsed)


def _parsed(
    job: Path, command: click.Command, values: dict[str, Any], parent: click.Context
) -> dict[str, Any]:
    try:
        return command.make_context(command.name, [], parent, default_map=values).params
    except click.BadParameter as error:
        key = next(key for key, parameter in keys_of(command).items() if parameter is error.param)
        raise InputError(f"{job}: the key {key!r}: {error.message}") from error
