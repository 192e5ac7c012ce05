"""The products of every pair of columns, from one pass. A missing value stands at its column's mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from dfs.kernels.binning import level_codes
from dfs.kernels.moments import first_finite, shift_into
from dfs.scans import RowSummary
from dfs.table.rows import RowPlan
from dfs.table.tiles import Tile

_CHUNK_CELLS = 1 << 16
_LEAST_CHUNK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Products:
    """Sums over rows, where z is a term less its origin, or 0 if missing, and m is 1 if it is present.

    While nothing is missing, `crossed` is one column and `overlap` one number, and both broadcast.
    """

    weight: float
    origins: np.ndarray
    """NaN for a term that is never present."""
    squares: np.ndarray
    """Σ w z_i z_j"""
    crossed: np.ndarray
    """Σ w z_i m_j"""
    overlap: np.ndarray
    """Σ w m_i m_j"""

    @property
    def present(self) -> np.ndarray:
        return np.where(np.isnan(self.origins), 0.0, _diagonal(self.overlap))

    @property
    def offsets(self) -> np.ndarray:
        """The means, less the origins."""
        return _diagonal(self.crossed) / np.where(self.present > 0, self.present, np.inf)

    def about(self, other: "Products") -> np.ndarray:
        """Σ w z_i z_j with z measured from the means of `other`, and 0 if missing."""
        half = self._half_move(np.nan_to_num((self.origins - other.origins) - other.offsets))
        return self.squares + half + half.T

    def centred(self) -> np.ndarray:
        return self.about(self)

    def _half_move(self, by: np.ndarray) -> np.ndarray:
        """Adding `by` to every present z adds this, and its transpose, to `squares`."""
        return (self.crossed + by[:, None] / 2 * self.overlap) * by


def _diagonal(matrix: np.ndarray) -> np.ndarray:
    return matrix[:, 0] if matrix.shape[1] == 1 else matrix.diagonal()


def merge_products(states: Sequence[Products], repeats: np.ndarray) -> Products:
    present = repeats[:, None] * np.array([state.present for state in states])
    origins = np.array([state.origins for state in states])
    # Moving to the pooled mean keeps an outlying origin from costing digits.
    anchor = np.take_along_axis(origins, present.argmax(axis=0)[None], axis=0)[0]
    means = np.nan_to_num(origins - anchor) + np.array([state.offsets for state in states])
    origin = anchor + (present * means).sum(axis=0) / np.maximum(present.sum(axis=0), np.finfo(float).tiny)
    half = np.zeros_like(states[0].squares)
    crossed = overlap = np.zeros((1, 1))
    for state, times, by in zip(states, repeats, np.nan_to_num(origins - origin), strict=True):
        half += times * (state.squares / 2 + state._half_move(by))
        crossed = crossed + times * (state.crossed + by[:, None] * state.overlap)
        overlap = overlap + times * state.overlap
    return Products(
        float(repeats @ [state.weight for state in states]), origin, half + half.T, crossed, overlap
    )


def multiply(parts: Sequence[np.ndarray], weights: np.ndarray | None) -> Products:
    """The products of the terms in `parts`, each of which is terms × rows."""
    parts = [part for part in parts if len(part)]
    starts, rows = np.cumsum([0, *map(len, parts)]), parts[0].shape[1]
    terms, origins = starts[-1], np.concatenate([first_finite(part) for part in parts])
    roots = None if weights is None else np.sqrt(weights)
    step = ceil(rows / max(rows // max(_CHUNK_CELLS // terms, _LEAST_CHUNK_ROWS), 1))
    # A last term of ones gives the plain sums from the same BLAS call.
    buffer, gaps = np.empty((terms + 1) * step), np.empty(terms, bool)
    sums, with_absent, both_absent = np.zeros((terms + 1, terms + 1)), None, None
    for start in range(0, rows, step):
        chunk = buffer[: (terms + 1) * min(step, rows - start)].reshape(terms + 1, -1)
        root = None if roots is None else roots[start : start + step]
        chunk[-1] = 1.0 if root is None else root
        for part, first, last in zip(parts, starts, starts[1:], strict=False):
            shift_into(part, start, origins[first:last], root, chunk[first:last], gaps[first:last])
        sums += chunk @ chunk.T
        if gaps.any():
            if with_absent is None or both_absent is None:
                with_absent, both_absent = np.zeros((terms + 1, terms)), np.zeros((terms, terms))
            gappy = [
                part[gaps[first : first + len(part)], start : start + step]
                for part, first in zip(parts, starts, strict=False)
            ]
            absent = ~np.isfinite(np.concatenate(gappy)) * chunk[-1]
            with_absent[:, gaps] += chunk @ absent.T
            both_absent[np.ix_(gaps, gaps)] += absent @ absent.T
    crossed, overlap = sums[:-1, -1:].copy(), sums[-1:, -1:].copy()
    if with_absent is not None:
        crossed = crossed - with_absent[:-1]
        overlap = overlap - with_absent[-1] - with_absent[-1, :, None] + both_absent
    return Products(sums[-1, -1], origins, sums[:-1, :-1], crossed, overlap)


@dataclass(frozen=True)
class CoMoments(RowSummary[Products]):
    """Terms come in this order: numeric columns, categorical columns' indicators, the target's terms."""

    targets: int
    """How many terms stand for the target: none, one for a number or two classes, or one for each class."""
    levels: tuple[tuple[float, ...], ...] = field(default=(), repr=False)
    """Each categorical column's common levels. The first is the baseline and gets no indicator."""
    bounds: tuple[float, float] | None = None
    """Where to clip the target."""
    label = "Multiplying columns"

    def indicators(self) -> list[int]:
        """How many terms each categorical column has: its other levels, its rare ones, and missing."""
        return [len(common) + 1 for common in self.levels]

    def summarise(self, tile: Tile) -> Products:
        target, weights = tile.rows.target, tile.rows.weights
        if self.bounds:
            target = target.clip(*self.bounds)
        elif self.targets and tile.rows.plan.infinite_targets:
            weights = np.isfinite(target) * (1.0 if weights is None else weights)
        parts = [tile.values[~tile.categorical] if self.levels else tile.values]
        for column, common in zip(tile.values[tile.categorical], self.levels, strict=True):
            parts.append(one_hot(level_codes(column, np.array(common)), 1, len(common) + 2))
        parts.append(target[None][: self.targets] if self.targets < 2 else one_hot(target, 0, self.targets))
        return multiply(parts, weights)

    def merge(self, states: Sequence[Products], repeats: np.ndarray) -> Products:
        return merge_products(states, repeats)

    def state_bytes(self, columns: int) -> int:
        return 24 * (columns + sum(self.indicators()) + self.targets) ** 2

    def row_bytes(self) -> int:
        return sum(self.indicators()) + self.targets


def one_hot(codes: np.ndarray, first: int, stop: int) -> np.ndarray:
    return (codes == np.arange(first, stop)[:, None]).view(np.uint8)


def target_terms(classes: int) -> int:
    return classes if classes > 2 else 1


def shared_targets(plan: RowPlan) -> int:
    """For methods that ignore the target: asking for its terms anyway lets them share the products of `ols`."""
    cheap = plan.roles.target is not None and plan.classes <= 20 and not plan.infinite_targets
    return target_terms(plan.classes) if cheap else 0
