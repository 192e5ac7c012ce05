"""The `dfs` command as a process of its own."""

import atexit
import gc
import sys

from dfs.cli import main

_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


def run() -> None:
    # Searching the libraries' objects for garbage, as they load and at exit, is a quarter of a small run.
    if sys.argv[1:2] != ["submit"]:  # A user's script may count on the last search to close its files.
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    run()
