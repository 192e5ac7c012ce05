"""What a comparison tries when it is not told: methods, models, sizes and the metric."""

from collections.abc import Sequence

from dfs.errors import InputError
from dfs.methods import METHODS, DropColumn, Method, Ols, Pca
from dfs.methods.model_based import ModelMethod
from dfs.models import Model
from dfs.refits import Fitting, Split, Splitter
from dfs.table.dataset import View

MODELS = ("linear", "forest", "boosted")
FOLDS = 5
_SIZES = (1, 2, 3, 5, 10, 20)
_WIDE, _SIZE_WHEN_WIDE = 1000, 50
_LARGEST_MATRIX = 2000
_MOST_DROPPED_COLUMNS, _MOST_DROPPED_CELLS = 20, 50_000
_MOST_FITTED_CELLS = 50_000_000


def default_methods(view: View, fitting: Fitting) -> tuple[dict[str, Method], dict[str, str]]:
    """The methods that suit the table at a reasonable cost, and why each other one is left out."""
    methods = {name: kind().with_fitting(fitting) for name, kind in METHODS.items()}
    reasons = {name: _unsuited(each, view) or _too_costly(each, view) for name, each in methods.items()}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    return {name: each for name, each in methods.items() if name not in left_out}, left_out


def folds(view: View, fitting: Fitting) -> list[Split]:
    """As many as were asked for, or else five if the table has the rows, groups or periods."""
    return Splitter.of(view).folds(fitting.folds or FOLDS, at_most=fitting.folds is None)


def default_sizes(width: int) -> list[int]:
    """Small enough to leave something out: with nearly all columns, every method is alike."""
    sizes = [size for size in _SIZES if size <= max(0.8 * width, 1)][-3:]
    return sizes + [_SIZE_WHEN_WIDE] * (width >= _WIDE)


def shared_metric(models: Sequence[Model], classes: int) -> str:
    """The models' own default where they agree, or else the finest that all of them can be held to."""
    defaults = {model.default_metric(classes) for model in models}
    if len(defaults) == 1:
        return defaults.pop()
    return "neg_brier_score" if defaults <= {"neg_log_loss", "neg_brier_score"} else "accuracy"


def _unsuited(method: Method, view: View) -> str | None:
    try:
        method.check(view.dataset)
    except InputError as error:
        return first_sentence(error)
    if not method.applies_to(view).any():
        return "it needs numeric columns"
    if isinstance(method, Ols) and len(view) >= view.dataset.rows * (FOLDS - 1) / FOLDS:
        return "a training fold has no more rows than columns"
    return None


def _too_costly(method: Method, view: View) -> str | None:
    dataset, columns = view.dataset, len(view)
    if isinstance(method, Ols | Pca) and (side := min(columns, dataset.rows)) > _LARGEST_MATRIX:
        return f"it would decompose a matrix of {side:,} × {side:,} in every fold"
    if not isinstance(method, ModelMethod):
        return None
    rows = min(dataset.rows, method.fitting.sample_rows(dataset))
    fits = (FOLDS + 1) * method.fitting.fold_count(dataset)
    if isinstance(method, DropColumn) and (
        columns > _MOST_DROPPED_COLUMNS or rows * columns > _MOST_DROPPED_CELLS
    ):
        return f"it would take up to {fits * (columns + 1):,} fits"
    if rows * columns > _MOST_FITTED_CELLS:
        return f"it would take {fits} fits of {rows:,} rows × {columns:,} columns"
    return None


def first_sentence(error: InputError) -> str:
    """The cause, without the remedy."""
    return str(error).split(". ")[0].removesuffix(".")
