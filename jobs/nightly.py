"""One day's selection, set against the last one that passed. Exits with 3 if it is unfit to ship.

python jobs/nightly.py 2027-01-01 lake runs --cluster local
dfs submit --cluster tcp://scheduler:8786 jobs/nightly.py 2027-01-01 lake runs
"""

import argparse
import sys

import dfs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("date")
    parser.add_argument("lake")
    parser.add_argument("runs")
    parser.add_argument("--target", default="y")
    parser.add_argument("--cluster", help="By default, the one that dfs submit opened, or else threads.")
    given = parser.parse_args()

    selection = dfs.select(
        f"{given.lake}/date={given.date}",
        given.target,
        out=f"{given.runs}/{given.date}",
        previous=given.runs,
        fail_on="possible_leak",
        cluster=given.cluster,
        progress=True,
    )
    for note in selection.notes:
        print(note.message, file=sys.stderr)
    print(*selection.features, sep="\n")
    sys.exit(3 if selection.run["failed"] else 0)


if __name__ == "__main__":
    main()
