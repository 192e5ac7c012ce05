"""LightGBM's parameters for `boosted`: defaults from the table's shape, then the user's settings."""

from functools import cache
from typing import Any

import lightgbm

from dfs.errors import InputError
from dfs.models import links
from dfs.models.base import check_keys

_FIXED = {
    "num_threads": 1,
    "deterministic": True,
    "verbosity": -1,
    # Bundling and filtering would make one column's bins depend on which others are present.
    "enable_bundle": False,
    "feature_pre_filter": False,
}
# With any of these, a prediction is not the usual link of a sum of constant leaves.
_NOT_PLAIN = {"linear_tree", "zero_as_missing", "sigmoid", "reg_sqrt"}
_UNSUPPORTED = _NOT_PLAIN | {"boosting", "num_class", "categorical_feature", "metric", "num_threads"}


@cache
def main_names() -> dict[str, str]:
    """Every parameter name and alias that LightGBM knows, with its main name."""
    aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases()  # It has no public list.
    return {alias: main for main, names in aliases.items() for alias in names}


def checked(spec: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings under their main names, so that each replaces its default."""
    if not settings:
        return {}
    check_keys(spec, settings, main_names())
    named = {main_names()[key]: value for key, value in settings.items()}
    refused = [repr(key) for key in settings if main_names()[key] in _UNSUPPORTED]
    if links.of_lightgbm(named.get("objective", "regression")) is None:
        refused.append(f"the objective {named['objective']!r}")
    if refused:
        raise InputError(
            f"--model {spec!r}: boosted does not take {refused[0]}. "
            "Use lightgbm.LGBMClassifier or lightgbm.LGBMRegressor for that."
        )
    for key in ("num_iterations", "early_stopping_round"):
        if not isinstance(named.get(key, 0), int) or named.get(key, 0) < 0:
            raise InputError(f"--model {spec!r}: {key} must be a whole number, not {named[key]!r}.")
    return named


def grows_plain_trees(params: dict[str, Any]) -> bool:
    """Whether a LightGBM estimator with these parameters fits the flat form."""
    named = {main_names().get(key): value for key, value in params.items() if value is not None}
    return (
        named.get("boosting") in ("gbdt", "goss", "dart")
        and not any(named.get(key) for key in _NOT_PLAIN)
        and links.of_lightgbm(named.get("objective", "regression")) is not None
    )


def objective(classes: int) -> dict[str, Any]:
    if not classes:
        return {"objective": "regression"}
    # Without a bound, a leaf holding a few rows of a rare class takes an enormous step.
    bounded = {"max_delta_step": 1.0}
    if classes == 2:
        return {"objective": "binary", **bounded}
    return {"objective": "multiclass", "num_class": classes, **bounded}


def defaults(rows: int, informative_rows: int, width: int, rough: bool) -> dict[str, Any]:
    """`informative_rows` are those outside the commonest class or value.

    `width` is the table's, not this fit's, so that a refit without a column is the same model.
    """
    # Fine bins place sharp thresholds and reach a rare class in a far tail, but are slow on short, wide tables.
    fine = width <= 40 or rows >= 100_000 or informative_rows < rows / 20
    usual: dict[str, Any] = {
        **_FIXED,
        "num_iterations": 500,
        "early_stopping_round": 8,
        "learning_rate": 0.2,
        "num_leaves": min(31, max(4, informative_rows // 10)),
        "lambda_l2": 1.0,
        "min_data_in_leaf": min(20, max(2, rows // 15)),
        "max_bin": 255 if fine else 63 if rows >= 5_000 or width <= 150 else 31,
        "min_data_in_bin": 1,
        # A value common enough to fill a leaf is all but sure to turn up in a third of the rows.
        "bin_construct_sample_cnt": min(200_000, max(2000 if fine else 500, rows // 3)),
        # A split that may pick any half of 255 levels fits noise, and crowds out the other columns.
        "max_cat_threshold": 4,
        "cat_l2": min(100, max(1, rows // 100)),
        "min_data_per_group": min(100, max(2, rows // 50)),
        "cat_smooth": min(10, max(1, rows // 100)),  # Also the fewest rows that a level needs to be used.
        "force_row_wise": True,
    }
    if not rough:
        return usual
    return usual | {
        "num_iterations": 30,
        "early_stopping_round": 5,
        "learning_rate": 0.3,
        "num_leaves": min(12, usual["num_leaves"]),
        "max_bin": 15,
    }
