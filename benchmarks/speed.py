"""dfs against the fastest peer of each job: `python -m benchmarks.speed [RACE]...`.

A race stops with an error if the two answers disagree. `spark` and `dask_ml` run only when named.
"""

import sys
import warnings

from benchmarks import distributed_races, model_races, statistic_races
from benchmarks.racing import print_table

USUAL = {race.__name__: race for race in statistic_races.RACES + model_races.RACES}
RACES = USUAL | {race.__name__: race for race in distributed_races.RACES}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - RACES.keys():
        sys.exit(f"Unknown: {', '.join(sorted(unknown))}. The races are {', '.join(RACES)}.")
    warnings.simplefilter("ignore")  # The peers' own.
    laps = (lap for name in sys.argv[1:] or USUAL for lap in RACES[name]())
    print_table(
        ["job", "peer", "peer's time", "dfs", "ratio", "target", "remark"], (lap.cells() for lap in laps)
    )
