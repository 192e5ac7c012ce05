"""List the columns whose confidence interval is clear of zero.

python jobs/intervals.py lake/train --cluster local
dfs submit --cluster tcp://scheduler:8786 jobs/intervals.py lake/train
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

    ranking = dfs.rank(
        given.lake, given.target, intervals=True, cluster=given.cluster, out=given.out, progress=True
    )
    sure = ranking.to_frame().query("low > 0")
    print(sure[["feature", "score", "low", "high", "rank_low", "rank_high"]].to_string(index=False))


if __name__ == "__main__":
    main()
