"""How every kernel is compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use. Kernels are serial and release the GIL: Dask supplies the threads."""
    compile_it = partial(numba.njit, nogil=True, error_model="numpy", **options)
    try:
        return compile_it(cache=True)(function)
    except RuntimeError:  # No folder is writable, as in a locked-down container.
        return compile_it()(function)


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})


def inline(function: Callable[..., Any]) -> Any:
    """A small helper that kernels call."""
    return numba.njit(nogil=True, error_model="numpy", forceinline=True)(function)
