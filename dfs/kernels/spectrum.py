"""Every eigenvalue of a symmetric matrix, and the eigenvectors of only the largest.

Finding all the vectors takes three times as long, and how many are needed follows from the values.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

_SMALL = 200
_LAPACK_BLOCK = 64


def decompose(matrix: np.ndarray, needed: Callable[[np.ndarray], int]) -> tuple[np.ndarray, np.ndarray]:
    """The falling eigenvalues of a semi-definite matrix, and as many vectors as `needed` makes of those."""
    from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, lapack

    size = len(matrix)
    if size > _SMALL and (scale := matrix.diagonal().max()) > 0:
        work = _LAPACK_BLOCK * size
        # These routines square the entries, and leave the scaling to their caller.
        reflectors, diagonal, beside, factors, _ = lapack.dsytrd(matrix / scale, lower=1, lwork=work)
        values = scale * eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")[::-1].clip(0)
        if 0 < (count := needed(values)) <= size // 10:
            with suppress(np.linalg.LinAlgError):  # Bisection cannot cut through equal eigenvalues.
                _, vectors = eigh_tridiagonal(
                    diagonal, beside, select="i", select_range=(size - count, size - 1)
                )
                vectors[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], factors, vectors[1:], work)[0]
                return values, vectors[:, ::-1]
    values, vectors = np.linalg.eigh(matrix)
    values = values[::-1].clip(0)
    return values, vectors[:, ::-1][:, : needed(values)]
