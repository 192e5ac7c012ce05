"""All reading and writing of users' data."""

from dfs.sources.base import Piece, Reader, Source
from dfs.sources.opening import open_source
from dfs.sources.projection import project
from dfs.sources.redaction import redact
from dfs.sources.storage import overlaps
from dfs.sources.writing import write_columns

__all__ = ["Piece", "Reader", "Source", "open_source", "overlaps", "project", "redact", "write_columns"]
