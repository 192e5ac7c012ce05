"""What runs return, and the folders that keep them."""

from dfs.results.folder import RunFolder
from dfs.results.kinds import Comparison, Ranking, Result, Selection, load

__all__ = ["Comparison", "Ranking", "Result", "RunFolder", "Selection", "load"]
