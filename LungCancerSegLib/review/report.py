"""The report of one review, as a page. It names neither the patient nor the volume."""

from collections.abc import Sequence
from dataclasses import replace

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.candidates import NO_CANDIDATE
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, volume_cm3
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.pipeline.result import Result, now
from LungCancerSegLib.reports.page import Page
from LungCancerSegLib.reports.pictures import contour_picture
from LungCancerSegLib.review.comparison import Comparison
from LungCancerSegLib.review.listing import Entry, Listing

_REFERENCE_COLOUR = (1.0, 0.2, 0.2)
_MAX_OTHER_PICTURES = 12


def review_report(
    listing: Listing,
    ct: Volume,
    references: Sequence[Segment],
    comparison: Comparison | None,
    warnings: Sequence[Caution],
) -> str:
    page = Page("Lung tumour contour review")
    page.notice("Research use only. Not a medical device. A typed reviewer's name is not a signature.")
    for warning in warnings:
        page.notice(str(warning))
    for doubt in (doubt for entry in listing.in_state("accepted") for doubt in listing.doubts(entry)):
        page.notice(str(doubt))
    if pending := listing.in_state("pending"):
        page.notice(f"Not yet reviewed, and not exported: {', '.join(entry.label for entry in pending)}.")
    if not listing.entries:
        page.notice(NO_CANDIDATE)
    _candidates(page, listing)
    _pictures(page, listing, ct, references)
    if comparison:
        _comparison(page, comparison, references)
    page.heading("Record")
    page.paragraph(f"Written by LungCancerSeg {__version__} at {now()}.")
    for number, run in enumerate(listing.runs, 1):
        _run(page, number, run)
    return page.html()


def _candidates(page: Page, listing: Listing) -> None:
    page.heading("Candidates")
    entries = [*listing.listed, *(entry for entry in listing.entries if not entry.is_listed)]
    header = ["Contour", "Decision", "Volume (cm³)", "Before edits (cm³)", "Diameter (mm)", "Side", "Drawn by"]
    rows = [
        [
            entry.label,
            f"accepted, {entry.role}" if entry.state == "accepted" else entry.state,
            f"{entry.measurements.volume_cm3:.2f}",
            f"{volume_cm3(listing.first_mask(entry)):.2f}",
            f"{entry.measurements.diameter_mm:.0f}",
            entry.measurements.side,
            _making(listing, entry),
            entry.reviewer,
            entry.time.replace("T", " "),
        ]
        for entry in entries
    ]
    page.table([*header, "Reviewer", "Time"], rows)
    if listing.unlikely:
        volumes = ", ".join(f"{found.measurements.volume_cm3:.2f}" for found in listing.unlikely)
        page.paragraph(f"Unlikely findings that were not taken up, by volume in cm³: {volumes}.")
    page.paragraph("Volume is voxels times the voxel volume. Diameter is the longest in any axial slice.")


def _making(listing: Listing, entry: Entry) -> str:
    steps = []
    if entry.sources:
        steps.append(f"model ({listing.origin(entry)}, confidence {listing.confidence(entry):.2f})")
    steps += [f"taken from {adopted.name}" for adopted in entry.adopted]
    if len(entry.sources) + len(entry.adopted) > 1:
        steps.append("merged")
    if entry.prompt_count:
        steps.append(f"{entry.prompt_count} prompt(s) to the model")
    if entry.threshold_percent is not None:
        steps.append(f"threshold {entry.threshold_percent} %")
    if entry.hand_edited and steps:
        steps.append("edited by hand")
    return ", ".join(steps) or "hand"


def _pictures(page: Page, listing: Listing, ct: Volume, references: Sequence[Segment]) -> None:
    others = [entry for entry in listing.listed if entry.state != "accepted" and entry.mask.array.any()]
    shown = listing.in_state("accepted") + others[:_MAX_OTHER_PICTURES]
    outlines = [replace(reference, colour=_REFERENCE_COLOUR) for reference in references]
    if shown:
        page.heading("Pictures")
    for entry in shown:
        picture = contour_picture(ct, [*outlines, entry.as_segment()], inner_point_lps_mm(entry.mask).tolist())
        caption = f"{entry.label}: {entry.state}, {entry.measurements.volume_cm3:.2f} cm³."
        page.picture(picture, caption + " The reference is red." * bool(references))


def _comparison(page: Page, comparison: Comparison, references: Sequence[Segment]) -> None:
    page.heading("Comparison")
    page.paragraph(
        f"Against {', '.join(reference.name for reference in references)}. The model's output is everything that its "
        "newest search found, untouched. The reviewed result is all accepted contours together."
    )
    rows = [[row.label, row.raw, row.reviewed, row.definition] for row in comparison.rows()]
    page.table(["Metric", "Model's output", "Reviewed", "Definition"], rows)


def _run(page: Page, number: int, run: Result) -> None:
    click = run.prompt and f"click at LPS {', '.join(f'{mm:.1f}' for mm in run.prompt.point_lps_mm)} mm"
    page.heading(f"Run {number}: {click or 'search of the whole scan'}", 3)
    found = f"{len(run.candidates)} at a probability above {run.threshold_percent} %"
    hidden = f"; {run.hidden_specks} speck(s) under {run.min_volume_cm3:g} cm³ hidden" * bool(run.hidden_specks)
    facts = {"Time": run.time, "Model": run.model_name, "Model SHA-256": run.model_sha256}
    facts |= {"Image SHA-256": run.scan.sha256, "Device": run.device, "Candidates": found + hidden}
    page.table([], [*facts.items(), *(("Warning", str(warning)) for warning in run.warnings)])
