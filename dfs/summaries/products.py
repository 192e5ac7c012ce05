"""Sums of products of terms: how they are made from rows, merged and centred."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from dfs.kernels.indicators import add_by_level, count_level_pairs
from dfs.kernels.moments import first_finite, shift_into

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

    def taken(self, terms: np.ndarray) -> "Products":
        def cut(matrix: np.ndarray) -> np.ndarray:
            return matrix[np.ix_(*(terms if size > 1 else [0] for size in matrix.shape))]

        return Products(
            self.weight, self.origins[terms], cut(self.squares), cut(self.crossed), cut(self.overlap)
        )

    def _half_move(self, by: np.ndarray) -> np.ndarray:
        """Adding `by` to every present z adds this, and its transpose, to `squares`."""
        return (self.crossed + by[:, None] / 2 * self.overlap) * by


def _diagonal(matrix: np.ndarray) -> np.ndarray:
    return matrix[:, 0] if matrix.shape[1] == 1 else matrix.diagonal()


@np.errstate(over="ignore", invalid="ignore")  # `check_for_sums` refuses such columns by name.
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
    weight = float(repeats @ [state.weight for state in states])
    return Products(weight, origin, half + half.T, crossed, overlap)


@np.errstate(over="ignore", invalid="ignore")  # `check_for_sums` refuses such columns by name.
def multiply(parts: Sequence[np.ndarray], weights: np.ndarray | None) -> Products:
    """The products of the terms in `parts`, each of which is terms × rows."""
    origins = np.concatenate([first_finite(part) for part in parts])
    terms = len(origins)
    # The chunks' last term gives the plain sums from the same BLAS call.
    sums = np.zeros((terms + 1, terms + 1))
    with_absent, both_absent = np.zeros((terms + 1, terms)), np.zeros((terms, terms))
    complete = True
    for _, chunk, gaps, absent in _chunks(parts, origins, weights):
        sums += chunk @ chunk.T
        if len(absent):
            complete = False
            with_absent[:, gaps] += chunk @ absent.T
            both_absent[np.ix_(gaps, gaps)] += absent @ absent.T
    crossed, overlap = sums[:-1, -1:].copy(), sums[-1:, -1:].copy()
    if not complete:
        crossed = crossed - with_absent[:-1]
        overlap = overlap - with_absent[-1] - with_absent[-1, :, None] + both_absent
    return Products(sums[-1, -1], origins, sums[:-1, :-1], crossed, overlap)


def multiply_with_levels(
    parts: Sequence[np.ndarray], codes: np.ndarray, sizes: Sequence[int], weights: np.ndarray | None
) -> Products:
    """As `multiply`, followed by an indicator for each of the `sizes` codes of each column of `codes`."""
    dense = multiply(parts, weights)
    starts = np.cumsum([0, *sizes])
    pairs = count_level_pairs(codes, starts, np.ones(codes.shape[1]) if weights is None else weights)
    sums, missing = np.zeros((2, starts[-1], len(dense.origins)))
    for first, chunk, gaps, absent in _chunks(parts, dense.origins, weights):
        add_by_level(codes, starts, first, np.multiply(chunk[:-1].T, chunk[-1:].T, order="C"), sums)
        if len(absent):
            of_gaps = np.zeros((starts[-1], len(absent)))
            add_by_level(codes, starts, first, np.multiply(absent.T, chunk[-1:].T, order="C"), of_gaps)
            missing[:, gaps] += of_gaps

    # Measured from 1, a level that every row has is exactly constant, whatever the rounding of its count.
    everywhere = np.count_nonzero(pairs, axis=0) > 0
    everywhere &= np.repeat(np.add.reduceat(everywhere, starts[:-1], dtype=int) == 1, sizes)
    pairs[everywhere] = pairs[:, everywhere] = sums[everywhere] = missing[everywhere] = 0

    counts = pairs.diagonal()[:, None]
    crossed = np.vstack([_diagonal(dense.crossed)[:, None], counts])
    overlap = dense.overlap
    if dense.crossed.shape[1] > 1:
        crossed = crossed.repeat(len(crossed), axis=1)
        crossed[:, : len(dense.origins)] = np.vstack([dense.crossed, counts - missing])
        present = np.tile(dense.overlap.diagonal(), (len(pairs), 1))
        overlap = np.block([[dense.overlap, present.T], [present, np.full_like(pairs, dense.weight)]])
    squares = np.block([[dense.squares, sums.T], [sums, pairs]])
    return Products(dense.weight, np.append(dense.origins, everywhere), squares, crossed, overlap)


def _chunks(
    parts: Sequence[np.ndarray], origins: np.ndarray, weights: np.ndarray | None
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Runs of rows that fit the cache. For each: its first row; its shifted terms, then a term of ones; the
    mask of terms with gaps; and those terms' indicators of absence. All are times √weight."""
    terms, rows = len(origins), parts[0].shape[1]
    ends = np.cumsum([len(part) for part in parts])
    placed = [(part, slice(end - len(part), end)) for part, end in zip(parts, ends, strict=True)]
    roots = None if weights is None else np.sqrt(weights)
    step = ceil(rows / max(rows // max(_CHUNK_CELLS // terms, _LEAST_CHUNK_ROWS), 1))
    buffer = np.empty((terms + 1) * step)
    gaps = np.empty(terms, bool)
    for start in range(0, rows, step):
        chunk = buffer[: (terms + 1) * min(step, rows - start)].reshape(terms + 1, -1)
        root = None if roots is None else roots[start : start + step]
        chunk[-1] = 1.0 if root is None else root
        for part, place in placed:
            shift_into(part, start, origins[place], root, chunk[place], gaps[place])
        absent = chunk[:0]
        if gaps.any():
            gappy = np.concatenate([part[gaps[place], start : start + step] for part, place in placed])
            absent = ~np.isfinite(gappy) * chunk[-1]
        yield start, chunk, gaps, absent
