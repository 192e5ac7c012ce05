import json

from click.testing import CliRunner

from dfs.cli import main

QUICK = ("--target", "y", "--method", "pearson")


def dfs(*arguments, exits=0):
    """Run the command in this process. An exception that would be a traceback fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), prog_name="dfs", catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result


def as_json(*arguments, exits=0):
    return json.loads(dfs(*arguments, "--json", exits=exits).stdout)


def refusal(*arguments):
    """The one message of a command that exits with 2."""
    result = dfs(*arguments, exits=2)
    assert result.stdout == ""
    [message] = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    return message


def contents(folder):
    """Every file and folder below it, and when each file was written."""
    return {
        str(path.relative_to(folder)): path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }
