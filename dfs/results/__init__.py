"""What runs return, and the folders that keep them."""

from dfs.results.folder import RunFolder
from dfs.results.kinds import Ranking, Result, Selection, load

__all__ = ["Ranking", "Result", "RunFolder", "Selection", "load"]
