"""Reading a review that release 0.2.0 or earlier stored in a scene."""

import json
from dataclasses import fields
from typing import Any

from LungCancerSegLib.review.record import FIRST_IMAGE, LesionNames

_RUN_FIELDS = ("time", "model_name", "model_sha256", "device", "hidden_specks", "min_volume_cm3", "midline_x_mm")
_LESION_FIELDS = [field.name for field in fields(LesionNames)]


def as_format_2(document: str) -> str:
    """Format 1 had one image, and one flat entry for each lesion. The texts that hold voxels need no change."""
    review = json.loads(document, object_hook=_with_array_key)["review"]
    image = {"fingerprint": review["image"], "runs": [_result(run) for run in review["runs"]]}
    lesions = [
        {name: entry[name] for name in _LESION_FIELDS if name in entry} | {"contours": {FIRST_IMAGE: entry}}
        for entry in review["entries"]
    ]
    return json.dumps({"format_version": 2, "review": {"images": {FIRST_IMAGE: image}, "lesions": lesions}})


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
