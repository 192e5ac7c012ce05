"""A plan for a table and a cluster that do not exist."""

from itertools import pairwise
from typing import Any, cast

import numpy as np
import pyarrow as pa

from dfs.api.options import Options
from dfs.api.planning.outlines import plan_run
from dfs.api.planning.plan import Plan
from dfs.api.planning.rehearsal import Capacity
from dfs.engine.base import Engine
from dfs.engine.memory import parse_memory, working_memory
from dfs.sources import Piece, Source
from dfs.sources.assembly import piece_count
from dfs.sources.base import InMemory
from dfs.table.columns import choose_columns
from dfs.table.dataset import Dataset, Evidence
from dfs.table.roles import Table
from dfs.table.rows import Roles, RowCursor, RowPlan


def plan_for_shape(
    command: str,
    rows: int,
    columns: int,
    *,
    workers: int,
    memory: str,
    dtype: str = "float32",
    **settings: Any,
) -> Plan:
    """Project a regression on so many rows and columns, over single-thread workers of `memory` each.

    `settings` are the command's own, such as `method` and `k`.

    >>> plan_for_shape("rank", 10**8, 100, workers=10, memory="8GB", method="pearson").total.passes
    1
    """
    limit = parse_memory(memory) or 0
    capacity = Capacity(workers, working_memory(limit), held_memory=None)
    cluster = {"kind": "projection", "workers": workers, "threads": workers, "memory": limit}
    dataset = _dataset(rows, columns, pa.type_for_alias(dtype), cast(Engine, capacity))
    return plan_run(
        command, dataset, None, Options(), settings, cluster | {"task_memory": capacity.task_memory}
    )


def _dataset(rows: int, columns: int, type_: pa.DataType, engine: Engine) -> Dataset:
    roles = Roles(target="y")
    schema = pa.schema([(name, type_) for name in (*(f"x{j}" for j in range(columns)), "y")])
    count = min(piece_count(rows * len(schema) * type_.byte_width, engine.slots), rows)
    edges = [rows * k // count for k in range(count + 1)]
    reader = InMemory(schema.empty_table())
    source = Source("a projected table", schema, [Piece(b - a, reader) for a, b in pairwise(edges)], None)
    plan = RowPlan(roles, 0, None, np.array([rows]))
    pieces = [
        (piece, RowCursor(plan, start, start))
        for piece, start in zip(source.pieces, np.array(edges[:-1])[:, None], strict=True)
    ]
    candidates = choose_columns(Table(None), source, roles.by_option())
    return Dataset(engine, source, candidates, plan, pieces, float(rows), Evidence(1.0, 1.0), [])
