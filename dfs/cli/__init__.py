"""The `dfs` command: parse, call the library, print. Nothing heavy is imported before it is needed."""

from dfs.cli.commands import main

__all__ = ["main"]
