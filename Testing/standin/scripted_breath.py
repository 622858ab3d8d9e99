"""A tiny 4D-CT for the scripted model: one lesion that goes up and comes back."""

import functools

import numpy as np

from standin.scripted_model import LARGE, small_chest

TRAVEL_MM = 12


def centres(count):
    """In LPS mm, from phase 0."""
    return [np.add(LARGE, (0, 0, TRAVEL_MM * np.sin(np.pi * index / count) ** 2)) for index in range(count)]


def labels(count):
    return [f"{100 * index // count}%" for index in range(count)]


@functools.cache
def phases(count):
    """The lesion comes down the way that it went up, and each phase has noise of its own in the air."""
    cts = [_in_lung(small_chest([(centre, 7, 0.9)])) for centre in centres(count)]
    for seed, ct in enumerate(cts):
        ct.array[:, :6] += np.random.default_rng(seed).integers(0, 20, ct.array[:, :6].shape, np.int16)
    return cts


def _in_lung(ct):
    """A shell of air around the lesion gives the registration a border to follow."""
    return ct.with_array(np.where((ct.array > 2) & (ct.array < 170), np.int16(-800), ct.array))
