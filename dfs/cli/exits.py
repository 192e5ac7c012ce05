"""Exit codes, and the failures that end in one message rather than a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from dfs.errors import ClusterError, InputError

FAILURE, BAD_INPUT, UNFIT_RESULT, INTERRUPTED = 1, 2, 3, 130


@contextmanager
def exit_on_failure() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        _exit(BAD_INPUT, f"Error: {error}")
    except ClusterError as error:
        _exit(FAILURE, f"Error: {error}")
    except KeyboardInterrupt:
        _exit(INTERRUPTED, "Stopped.")


def _exit(code: int, message: str) -> NoReturn:
    click.echo(message, err=True)
    raise click.exceptions.Exit(code)
