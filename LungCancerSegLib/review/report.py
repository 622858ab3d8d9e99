"""The report of one review, as a page. It names neither the patient nor the volume."""

from collections.abc import Sequence
from dataclasses import replace

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.candidates import NO_CANDIDATE
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, volume_cm3
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.reports.page import Page
from LungCancerSegLib.reports.pictures import contour_picture
from LungCancerSegLib.review.comparison import Comparison
from LungCancerSegLib.review.record import Entry, Record, Run, now

_REFERENCE_COLOUR = (1.0, 0.2, 0.2)
_MAX_OTHER_PICTURES = 12


def review_report(record: Record, ct: Volume, references: Sequence[Segment], comparison: Comparison | None) -> str:
    page = Page("Lung tumour contour review")
    page.notice("Research use only. Not a medical device. A typed reviewer's name is not a signature.")
    if pending := record.in_state("pending"):
        page.notice(f"Not yet reviewed, and not exported: {', '.join(entry.label for entry in pending)}.")
    if not record.entries:
        page.notice(NO_CANDIDATE)
    _candidates(page, record)
    _pictures(page, record, ct, references)
    if comparison:
        _comparison(page, comparison, references)
    page.heading("Record")
    page.paragraph(f"Written by LungCancerSeg {__version__} at {now()}.")
    for number, run in enumerate(record.runs, 1):
        _run(page, number, run)
    return page.html()


def _candidates(page: Page, record: Record) -> None:
    page.heading("Candidates")
    entries = [*record.listed, *(entry for entry in record.entries if not entry.is_listed)]
    header = ["Contour", "Decision", "Volume (cm³)", "Before edits (cm³)", "Diameter (mm)", "Side", "Drawn by"]
    rows = [
        [
            entry.label,
            f"accepted, {entry.role}" if entry.state == "accepted" else entry.state,
            f"{entry.measurements.volume_cm3:.2f}",
            f"{volume_cm3(record.model_mask(entry)):.2f}",
            f"{entry.measurements.diameter_mm:.0f}",
            entry.measurements.side,
            _making(record, entry),
            entry.reviewer,
            entry.time.replace("T", " "),
        ]
        for entry in entries
    ]
    page.table([*header, "Reviewer", "Time"], rows)
    page.paragraph("Volume is voxels times the voxel volume. Diameter is the longest in any axial slice.")


def _making(record: Record, entry: Entry) -> str:
    origin = record.origin(entry)
    if origin == "hand":
        return "hand"
    steps = [f"model ({origin}, confidence {record.confidence(entry):.2f})"]
    steps += ["merged"] * (len(entry.sources) > 1)
    steps += [f"threshold {entry.threshold_percent} %"] * (entry.threshold_percent is not None)
    return ", ".join(steps + ["edited by hand"] * entry.hand_edited)


def _pictures(page: Page, record: Record, ct: Volume, references: Sequence[Segment]) -> None:
    others = [entry for entry in record.listed if entry.state != "accepted" and entry.mask.array.any()]
    shown = record.in_state("accepted") + others[:_MAX_OTHER_PICTURES]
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


def _run(page: Page, number: int, run: Run) -> None:
    click = run.click_lps_mm and f"click at LPS {', '.join(f'{mm:.1f}' for mm in run.click_lps_mm)} mm"
    page.heading(f"Run {number}: {click or 'search of the whole scan'}", 3)
    found = f"{len(run.findings)} at a probability above {run.threshold_percent} %"
    hidden = f"; {run.hidden_specks} speck(s) under {run.min_volume_cm3:g} cm³ hidden" * bool(run.hidden_specks)
    facts = {"Time": run.time, "Model": run.model_name, "Model SHA-256": run.model_sha256}
    facts |= {"Image SHA-256": run.image_sha256, "Device": run.device, "Candidates": found + hidden}
    page.table([], [*facts.items(), *(("Warning", warning) for warning in run.warnings)])
