"""What a member is fed, in inference and in training."""

import math
from typing import TypeVar

import numpy as np

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.networks.guidance import Guidance
from LungCancerSegLib.networks.manifest import ClickChannel, NetworkSpec, Window

ArrayOrTensor = TypeVar("ArrayOrTensor")

CLICK_FLOOR = 1e-8
"""A click's far tail is dropped, because denormal numbers slow a CPU's convolutions several times."""


def member_grid(member: NetworkSpec, region: Region) -> Grid:
    """The smallest axial grid, centred on the region, that covers it and that the network accepts."""
    spacing, multiple = np.array(member.spacing_mm), np.array(member.tiling.multiple)
    shape = np.maximum(np.ceil(np.round(region.size_mm[::-1] / spacing / multiple, 4)), 1) * multiple
    return Grid.axial(shape, spacing, region.centre_mm - ((shape - 1) * spacing)[::-1] / 2)


def windowed(hu: ArrayOrTensor, window: Window) -> ArrayOrTensor:
    """For a numpy array or a torch tensor."""
    return (hu.clip(window.low_hu, window.high_hu) - window.subtract) / window.divide  # type: ignore[attr-defined]


def click_profile(distance_mm: ArrayOrTensor, click: ClickChannel) -> ArrayOrTensor:
    """For a numpy array or a torch tensor."""
    return math.e ** (-0.5 * (distance_mm / click.sigma_mm) ** 2)  # type: ignore[operator]


def network_input(member: NetworkSpec, hu: Volume, click_lps_mm: np.ndarray | None) -> np.ndarray:
    """float32 [channel, slice, row, column], from HU on the member's grid."""
    channels = np.zeros((len(member.channels), *hu.grid.shape), np.float32)
    for values, channel in zip(channels, member.channels, strict=True):
        if isinstance(channel, Window):
            values[:] = windowed(hu.array, channel)
        elif isinstance(channel, ClickChannel) and click_lps_mm is not None:
            values[:] = _click_blob(hu.grid, click_lps_mm, channel)
    return channels


def corrector_input(member: NetworkSpec, hu: np.ndarray, guidance: Guidance) -> np.ndarray:
    shown = guidance.channels()
    channels = np.empty((len(member.channels), *hu.shape), np.float32)
    for values, channel in zip(channels, member.channels, strict=True):
        values[:] = windowed(hu, channel) if isinstance(channel, Window) else shown[channel.shows]
    return channels


def _click_blob(grid: Grid, click_lps_mm: np.ndarray, click: ClickChannel) -> np.ndarray:
    z, y, x = (
        click_profile((np.arange(size) - centre) * spacing, click)
        for size, centre, spacing in zip(grid.shape, grid.to_index(click_lps_mm), grid.spacing_mm, strict=True)
    )
    blob = z[:, None, None] * y[:, None] * x
    return np.where(blob > CLICK_FLOOR, blob, 0)
