"""What a run will cost, found by rehearsing it.

The real methods make their requests and the real sizing turns those into jobs, which are counted
instead of run. Where a method needs an answer to go on, it gets an assumed one, or stops there.
"""

from dfs.api.planning.outlines import plan_run
from dfs.api.planning.plan import Plan
from dfs.api.planning.shapes import plan_for_shape

__all__ = ["Plan", "plan_for_shape", "plan_run"]
