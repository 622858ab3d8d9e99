"""Putting a saved review on the voxels of its scan, after another program has rounded that scan's position."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import ScanIdentity, place_of
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.fingerprint import Fingerprint
from LungCancerSegLib.review.record import Record


def on_voxels_of(record: Record, ct: Volume) -> Record:
    """The record with every mask of that image on the very voxels that it was drawn on, where those now lie."""
    fingerprint = Fingerprint.of(ct)
    key = record.image_matching(fingerprint)
    if key is None or record.images[key].fingerprint.grid.matches(fingerprint.grid):
        return record
    old_to_new_lps = fingerprint.grid.affine @ np.linalg.inv(record.images[key].fingerprint.grid.affine)

    def moved(value: Any) -> Any:
        if isinstance(value, Grid):
            return Grid(value.shape, old_to_new_lps @ value.affine)
        if isinstance(value, ScanIdentity):
            return replace(value, place_mm=place_of(ct.grid))
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{field.name: moved(getattr(value, field.name)) for field in fields(value)})
        return tuple(map(moved, value)) if isinstance(value, tuple) else value

    lesions = [
        replace(lesion, contours=lesion.contours | {key: moved(lesion.contours[key])})
        for lesion in record.lesions
        if key in lesion.contours
    ]
    return replace(record, images=record.images | {key: moved(record.images[key])}).with_lesions(*lesions)
