"""Find which method's best columns predict best.

python jobs/compare.py lake/train --cluster local
dfs submit --cluster tcp://scheduler:8786 jobs/compare.py lake/train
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

    comparison = dfs.compare(
        given.lake,
        given.target,
        methods=["f_test", "mutual_info", "mrmr"],
        models=["linear", "boosted"],
        sizes=[3, 10],
        cluster=given.cluster,
        out=given.out,
        progress=True,
    )
    print(comparison)


if __name__ == "__main__":
    main()
