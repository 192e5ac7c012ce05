"""From scores to a choice of columns."""

from dfs.selection.choice import Choice
from dfs.selection.choosing import choose, doubts_about
from dfs.selection.rule import Rule

__all__ = ["Choice", "Rule", "choose", "doubts_about"]
