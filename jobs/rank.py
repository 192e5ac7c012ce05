"""Score every column of a lake in three ways, which share their passes.

python jobs/rank.py lake/train --cluster local
dfs submit --cluster tcp://scheduler:8786 jobs/rank.py lake/train
"""

import argparse

import dfs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lake")
    parser.add_argument("--out")
    parser.add_argument("--target", default="y")
    parser.add_argument("--cluster", help="By default, the one that dfs submit opened, or else threads.")
    given = parser.parse_args()

    methods = ["mutual_info", "f_test", "mrmr"]
    ranking = dfs.rank(given.lake, given.target, methods, cluster=given.cluster, out=given.out, progress=True)
    for method in methods:
        print(f"{method}:", *ranking.top(10, method))


if __name__ == "__main__":
    main()
