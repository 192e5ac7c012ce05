"""Numbers, names and metrics as a reader wants them."""

import math
from dataclasses import dataclass

_METRIC_NAMES = {"r2": "R²", "roc_auc": "ROC AUC", "f1": "F1", "brier_score": "Brier score"}
_SCORE_MEANINGS = {
    "spearman": "|Spearman’s rho|",
    "pearson": "|Pearson’s r|",
    "f_test": "F statistic",
    "chi2": "Cramér’s V",
    "mutual_info": "mutual information (nats)",
    "mrmr": "criterion when picked",
    "pca": "variance held by the leading components",
    "ols": "|standardised coefficient|",
    "model_importance": "the model’s own importance",
    "permutation": "score lost when shuffled",
    "drop_column": "score lost when dropped",
    "shap": "mean |SHAP value|",
}


@dataclass(frozen=True)
class Metric:
    """A scorer as people speak of it: `neg_log_loss` of −0.3 is a log loss of 0.3."""

    scorer: str

    @property
    def sign(self) -> int:
        return -1 if self.scorer.startswith("neg_") else 1

    @property
    def name(self) -> str:
        bare = self.scorer.removeprefix("neg_")
        return _METRIC_NAMES.get(bare, shorten(bare.replace("_", " "), 40))

    @property
    def direction(self) -> str:
        return f"{'lower' if self.sign < 0 else 'higher'} is better"

    def show(self, score: float | None) -> str:
        return number(None if score is None else self.sign * score, 4)


def method_name(spec: str) -> str:
    return spec.partition(":")[0].strip()


def score_meaning(spec: str) -> str:
    return _SCORE_MEANINGS.get(method_name(spec), "score")


def counted(count: int, noun: str = "column", plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def number(value: float | None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return "–"
    rounded = float(f"{value:.{digits}g}") + 0.0  # The sum turns −0 into 0.
    text = f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e9 else f"{rounded:.{digits}g}"
    return text.replace("inf", "∞").replace("-", "−")


def percent(share: float) -> str:
    return f"{number(100 * share)}%"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{number(1000 * seconds, 2)} ms"
    return f"{number(seconds, 2)} s" if seconds < 120 else f"{number(seconds / 60, 2)} min"


def shorten(name: str, most: int) -> str:
    """One printable line. Long names tend to differ at either end, so the middle goes."""
    name = name if name.isprintable() else repr(name)[1:-1]
    tail = (most - 1) // 2
    return name if len(name) <= most else f"{name[: most - 1 - tail]}…{name[-tail:]}"
