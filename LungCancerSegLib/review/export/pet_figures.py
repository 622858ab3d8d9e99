"""What a PET adds to an exported review."""

from dataclasses import dataclass
from typing import Any, Literal

from LungCancerSegLib.analysis.uptake import Uptake
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.outputs.page import Page
from LungCancerSegLib.pipeline.prompts import UptakeLimit
from LungCancerSegLib.review.listing import Entry, Listing

Alignment = Literal["same_frame", "transform", "declared"]

_ALIGNMENTS: dict[Alignment, str] = {
    "same_frame": "The PET shares the CT's frame of reference.",
    "transform": "The reviewer aligned the PET with a transform.",
    "declared": "The reviewer confirmed that the PET is aligned with the CT.",
}


@dataclass(frozen=True)
class PetFigures:
    """The SUV in each contour, by entry key. `is_declared_suv` marks a volume file that the reviewer said holds SUV."""

    alignment: Alignment
    is_declared_suv: bool
    uptakes: dict[str, Uptake]
    warnings: tuple[Caution, ...]


def pet_summary(pet: PetFigures | None) -> dict[str, Any] | None:
    if pet is None:
        return None
    units = "declared" if pet.is_declared_suv else "dicom"
    return {"alignment": pet.alignment, "units": units, "warnings": [str(warning) for warning in pet.warnings]}


def uptake_summary(pet: PetFigures | None, entry: Entry) -> dict[str, float | None]:
    if pet is None:
        return {}
    uptake = pet.uptakes.get(entry.key, Uptake(None, None, 0.0))
    return {"suv_max": uptake.suv_max, "suv_mean": uptake.suv_mean, "share_in_pet": uptake.covered_share}


def uptake_limit_texts(entry: Entry) -> list[str]:
    limits = (prompt for prompt in (*entry.retired_prompts, *entry.prompts) if isinstance(prompt, UptakeLimit))
    return [f"limited to {limit.percent:g} % of SUVmax {limit.suv_max:.2f}" for limit in limits]


def add_pet_section(page: Page, listing: Listing, pet: PetFigures | None) -> None:
    if pet is None:
        return
    page.heading("PET")
    for warning in pet.warnings:
        page.notice(str(warning))
    rows = [
        [entry.label, *("–" if suv is None else f"{suv:.2f}" for suv in (uptake.suv_max, uptake.suv_mean))]
        for entry in listing.listed
        if (uptake := pet.uptakes.get(entry.key))
    ]
    page.table(["Contour", "SUVmax", "SUVmean"], rows)
    source = "as the reviewer declared of the volume" if pet.is_declared_suv else "from the DICOM headers"
    page.paragraph(f"Body-weight SUV, {source}, on the PET's own voxels. {_ALIGNMENTS[pet.alignment]}")
