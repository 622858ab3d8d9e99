"""What a member is fed, in inference and in training."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.networks.guidance import Guidance
from LungCancerSegLib.networks.manifest import Channel, ClickChannel, GuidanceChannel, NetworkSpec, Window

ArrayOrTensor = TypeVar("ArrayOrTensor")
ChannelValues = Mapping[Channel, np.ndarray | float]

CLICK_FLOOR = 1e-8
"""A click's far tail is dropped, because denormal numbers slow a CPU's convolutions several times."""
_ZOOM_STEP = 1.05


def member_grid(member: NetworkSpec, region: Region, most_voxels: int | None = None) -> Grid:
    """The smallest axial grid that the member accepts around the region, made coarser if it exceeds `most_voxels`."""
    spacing, multiple = np.array(member.spacing_mm), np.array(member.tiling.multiple)
    while True:
        cells = np.maximum(np.ceil(np.round(region.size_mm[::-1] / spacing / multiple, 4)), 1)
        shape = cells * multiple
        if most_voxels is None or shape.prod() <= most_voxels or cells.prod() == 1:
            break
        spacing = spacing * _ZOOM_STEP
    return Grid.axial(shape, spacing, region.centre_mm - ((shape - 1) * spacing)[::-1] / 2)


def windowed(hu: ArrayOrTensor, window: Window) -> ArrayOrTensor:
    """HU clipped and scaled by the window, as a numpy array or a torch tensor."""
    return (hu.clip(window.low_hu, window.high_hu) - window.subtract) / window.divide  # type: ignore[attr-defined]


def click_profile(distance_mm: ArrayOrTensor, click: ClickChannel) -> ArrayOrTensor:
    """The click channel's value at a distance, as a numpy array or a torch tensor."""
    return math.e ** (-0.5 * (distance_mm / click.sigma_mm) ** 2)  # type: ignore[operator]


def network_input(member: NetworkSpec, hu: np.ndarray, others: ChannelValues) -> np.ndarray:
    """A member's input, from HU on its grid and the channels that are not windows of that."""
    windows: dict[Channel, np.ndarray] = {
        channel: windowed(hu, channel) for channel in member.channels if isinstance(channel, Window)
    }
    return stacked(member, hu.shape, {**windows, **others})


def stacked(member: NetworkSpec, shape: tuple[int, ...], given: ChannelValues) -> np.ndarray:
    """The input [channel, slice, row, column] as float32. A channel left at zero would give a wrong contour."""
    channels = np.empty((len(member.channels), *shape), np.float32)
    for values, channel in zip(channels, member.channels, strict=True):
        if channel not in given:
            kind = channel.__struct_config__.tag
            raise InputError(f"The model has a '{kind}' channel that its recipe cannot fill. Correct its manifest.")
        values[:] = given[channel]
    return channels


def click_channels(member: NetworkSpec, grid: Grid, click_lps_mm: np.ndarray | None) -> ChannelValues:
    """The member's click channels, which are zero if nobody has clicked."""
    return {
        channel: 0.0 if click_lps_mm is None else _click_blob(member, grid, click_lps_mm, channel)
        for channel in member.channels
        if isinstance(channel, ClickChannel)
    }


def guidance_channels(guidance: Guidance) -> ChannelValues:
    return {GuidanceChannel(name): values for name, values in guidance.channels().items()}


def _click_blob(member: NetworkSpec, grid: Grid, click_lps_mm: np.ndarray, click: ClickChannel) -> np.ndarray:
    """One click channel. It is as many voxels wide as in training, however far the grid is zoomed out."""
    z, y, x = (
        click_profile((np.arange(size) - centre) * spacing, click)
        for size, centre, spacing in zip(grid.shape, grid.to_index(click_lps_mm), member.spacing_mm, strict=True)
    )
    blob = z[:, None, None] * y[:, None] * x
    return np.where(blob > CLICK_FLOOR, blob, 0)
