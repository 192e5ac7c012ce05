"""Keeps a handful of extreme targets, such as mistyped prices, from deciding a selection."""

from dataclasses import dataclass

import numpy as np

from dfs.notes import Note

_ROWS_PER_EXTREME = 1000


@dataclass(frozen=True)
class Clipping:
    bounds: tuple[float, float]
    rows: int

    def notes(self, target: str) -> list[Note]:
        low, high = self.bounds
        message = (
            f"A few extreme values of {target!r} would decide the result, so models see it clipped to "
            f"{low:.6g} … {high:.6g} ({self.rows:,} rows). --no-clip turns this off."
        )
        return [Note("target_clipped", message, (target,))] if self.rows else []


def find_clipping(target: np.ndarray, training: np.ndarray, wanted: bool) -> Clipping | None:
    """Bounds from the `training` rows if a handful of rows hold most of the variance, or are infinite."""
    finite = np.isfinite(target)
    known = np.sort(target[training & finite])
    if not len(known):
        return None
    if wanted:
        # A target that is mostly one value, as claims are zero, has its handful counted among the rest.
        others = int(np.count_nonzero(known != known[len(known) // 2]))
        handful = max(others // _ROWS_PER_EXTREME, min(others // 30, 3))
        low, high = float(known[handful]), float(known[-1 - handful])
        if 0 < target[finite].clip(low, high).var() < target[finite].var() / 2:
            return Clipping((low, high), int(np.count_nonzero((target < low) | (target > high))))
    return None if finite.all() else Clipping((float(target[finite].min()), float(target[finite].max())), 0)
