"""`dfs.rank`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from dfs.api.frames import method_tables, ranking_frame
from dfs.api.options import sort_options
from dfs.api.session import Findings, execute
from dfs.errors import InputError
from dfs.methods import Method, resolve_method
from dfs.methods.base import assess
from dfs.refits import Fitting
from dfs.results import Ranking
from dfs.scans import gather
from dfs.table.dataset import Dataset


def rank(
    data: Any,
    target: Any = None,
    method: str | Method | Sequence[str | Method] = "mutual_info",
    **options: Any,
) -> Ranking:
    """Score every candidate column. Methods given together share their passes over the data.

    `data` is a path, URL, frame or `Table`. `options` are those of `Table` and of the command line.

    >>> rank("example:wine", method="f_test").top(2)
    ['flavanoids', 'proline']
    """
    table, settings = sort_options(data, target, options)
    methods = name_methods(method)

    async def work(dataset: Dataset, fitting: Fitting) -> Findings:
        view, ready = dataset.view(), [each.with_fitting(fitting) for each in methods.values()]
        for each in ready:
            each.check(dataset)
        scores = dict(zip(methods, await gather(*(assess(each, view) for each in ready)), strict=True))
        return Findings(
            pd.concat([ranking_frame(name, view, each) for name, each in scores.items()], ignore_index=True),
            [note for each in scores.values() for note in each.notes],
            {"methods": {name: each.details for name, each in scores.items()}},
            tables=method_tables(scores),
        )

    return execute("rank", table, settings, {"method": as_sequence(method)}, work)


def as_sequence(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def name_methods(given: Any) -> dict[str, Method]:
    """Methods by the name that they were typed as."""
    methods: dict[str, Method] = {}
    for each in as_sequence(given):
        method = resolve_method(each)
        methods[each if isinstance(each, str) else " ".join(method.spec.split())] = method
    if not methods:
        raise InputError("The list of methods is empty. Name at least one.")
    return methods
