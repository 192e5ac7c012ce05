"""All reading and writing of users' data."""

from dfs.sources.base import Piece, Reader, Source
from dfs.sources.opening import open_source
from dfs.sources.storage import overlaps, redact

__all__ = ["Piece", "Reader", "Source", "open_source", "overlaps", "redact"]
