"""The tables that come with scikit-learn, as `example:NAME`."""

from collections.abc import Sequence

import pyarrow as pa

from dfs.engine import Engine
from dfs.errors import InputError, suggest
from dfs.sources.base import Source
from dfs.sources.frames import open_table
from dfs.sources.storage import fingerprint

EXAMPLES = ("breast_cancer", "diabetes", "digits", "iris", "linnerud", "wine")


def open_example(name: str, engine: Engine, where: Sequence[str]) -> Source:
    if name not in EXAMPLES:
        raise InputError(f"There is no example table {name!r}. {suggest(name, EXAMPLES)}")
    import sklearn.datasets

    bundle = getattr(sklearn.datasets, f"load_{name}")()
    columns = dict(zip(map(str, bundle.feature_names), bundle.data.T, strict=True))
    # Linnerud has three outcomes, of which weight is the first.
    columns["target"] = bundle.target if bundle.target.ndim == 1 else bundle.target[:, 0]
    source = open_table(f"example:{name}", pa.table(columns), engine, where)
    source.default_target = "target"
    source.fingerprint = fingerprint(name, sklearn.__version__, list(where))
    source.details["format"] = "example"
    return source
