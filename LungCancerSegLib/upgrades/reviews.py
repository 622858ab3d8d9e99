"""Reviews that earlier releases stored in a scene or beside a batch's results."""

import json
from typing import Any

import numpy as np

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import Place, place_of

_FIRST_IMAGE = "ct"
_RUN_FIELDS = ("time", "model_name", "model_sha256", "device", "hidden_specks", "min_volume_cm3", "midline_x_mm")
_LESION_FIELDS = ("key", "number", "title", "role", "name", "site_style")


def upgrade_review(document: str, format_version: int) -> str:
    """A review's JSON in a format that reads as today's. The texts that hold its voxels need no change.

    Format 1, up to release 0.2, had one image, and one flat entry for each lesion.
    """
    if format_version != 1:
        return document
    review = json.loads(document, object_hook=_with_array_key)["review"]
    image = {"fingerprint": review["image"], "runs": [_result(run) for run in review["runs"]]}
    lesions = [
        {name: entry[name] for name in _LESION_FIELDS if name in entry} | {"contours": {_FIRST_IMAGE: entry}}
        for entry in review["entries"]
    ]
    return json.dumps({"format_version": 2, "review": {"images": {_FIRST_IMAGE: image}, "lesions": lesions}})


def place_in_saved_review(data: bytes) -> Place:
    """Where the scan of a saved review lay. Up to release 0.4 only its record had that, and not its first line.

    The masks stay packed, as a whole batch's reviews may be listed.
    """
    record = json.loads(json.loads(data.partition(b"\n")[2])["record"])
    grid = record["review"]["images"][_FIRST_IMAGE]["fingerprint"]["grid"]
    return place_of(Grid(tuple(grid["shape"]), np.array(grid["affine"], float)))


def _with_array_key(item: dict[str, Any]) -> dict[str, Any]:
    return item | {"key": item["text"]} if "text" in item else item


def _result(run: dict[str, Any]) -> dict[str, Any]:
    click = run["click_lps_mm"]
    return {name: run[name] for name in _RUN_FIELDS} | {
        "candidates": [{"rank": rank, **finding} for rank, finding in enumerate(run["findings"], 1)],
        "scan": {"sha256": run["image_sha256"]},
        "prompt": {"kind": "click", "point_lps_mm": click} if click else None,
        "threshold": run["threshold_percent"] / 100,
        "warnings": [{"kind": "unclassified", "text": text} for text in run["warnings"]],
    }
