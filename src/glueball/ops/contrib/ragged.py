"""Nested loops of uneven length, as flat NumPy arrays."""

import numpy as np


def ragged_range(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with `j < counts[i]`, in order, as two arrays."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
