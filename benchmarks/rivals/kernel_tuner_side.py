"""Tunes the SGEMM with Kernel Tuner's default settings. Arguments: BACKEND CANDIDATES CACHE_FILE."""

import sys

import kernel_tuner
import numpy as np

from . import sgemm

# The sums have an RMS near 10, and their rounding errors stay below 1e-4.
_ATOL = 1e-3


def main(backend: str, candidates: str, cache_file: str) -> None:
    size = sgemm.SIZE
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, size, size)).astype(np.float32)
    expected = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32)
    kernel_tuner.tune_kernel(
        "sgemm",
        sgemm.SOURCE.read_text(),
        (size, size),
        [np.int32(size), np.int32(size), a, b, np.zeros_like(expected)],
        sgemm.narrowed(int(candidates)),
        block_size_names=["THREADS_X", "THREADS_Y"],
        grid_div_x=["THREADS_X", "COLUMNS"],
        grid_div_y=["THREADS_Y", "ROWS"],
        answer=[None, None, None, None, expected],
        atol=_ATOL,
        lang=backend,
        cache=cache_file,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
