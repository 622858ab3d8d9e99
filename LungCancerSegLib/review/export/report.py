"""The report of one review, as a page. It names neither the patient nor the volume."""

from collections.abc import Sequence
from dataclasses import replace

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.candidates import NO_CANDIDATE
from LungCancerSegLib.analysis.measurements import inner_point_lps_mm, short_axis_mm, volume_cm3, whole_mm
from LungCancerSegLib.cautions import NO_NODE_SEARCH, Caution, without_repeats
from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW, MEDIASTINAL_WINDOW
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.outputs.page import Page
from LungCancerSegLib.outputs.pictures import contour_picture
from LungCancerSegLib.pipeline.result import Result, now
from LungCancerSegLib.review.comparison import REFERENCE_COLUMNS, Comparison
from LungCancerSegLib.review.effort import Effort
from LungCancerSegLib.review.export.details import ExportContent, ExportDetails
from LungCancerSegLib.review.export.pet_figures import add_pet_section, uptake_limit_texts
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.phases.tracks import tracks_of
from LungCancerSegLib.review.record import RATINGS, REASONS, Record

_REFERENCE_COLOUR = (1.0, 0.2, 0.2)
_MAX_OTHER_PICTURES = 12
_ADOPTION_TEXTS = {
    "copied": "taken from {}",
    "from_phase": "carried from phase {}",
    "from_scan": "carried from {} on another scan",
    "union": "union of the phases of {}",
}


def review_report(content: ExportContent, ct: Volume, comparison: Comparison | None, details: ExportDetails) -> str:
    record, listing = content.record, content.listing
    references = [replace(reference, colour=_REFERENCE_COLOUR) for reference in content.references]
    page = Page("Lung tumour contour review")
    page.notice("Research use only. Not a medical device. A typed reviewer's name is not a signature.")
    doubts = (doubt for entry in listing.in_state("accepted") for doubt in listing.doubts(entry))
    serious = (Caution(each.kind, each.text) for each in details.concerns if each.is_serious)
    for warning in without_repeats([*serious, *details.warnings, *doubts]):
        page.notice(str(warning))
    if pending := listing.in_state("pending"):
        page.notice(f"Not yet reviewed, and not exported: {', '.join(entry.label for entry in pending)}.")
    if not listing.entries:
        page.notice(NO_CANDIDATE)
    _add_candidates(page, listing)
    if record.igtvs:
        _add_breathing(page, record, listing)
    add_pet_section(page, listing, content.pet)
    _add_checks(page, details)
    _add_pictures(page, listing, ct, references)
    if comparison:
        _add_comparison(page, listing, ct, references, comparison)
    page.heading("Record")
    page.paragraph(f"Written by LungCancerSeg {__version__} at {now()}.")
    _add_effort(page, listing, record)
    for file in details.dicom_files:
        copied = "a copy of the planning system's structure set, with " if file.is_extended else ""
        page.paragraph(f"{file.file} holds {copied}{', '.join(file.names)}. Its instance UID is {file.instance_uid}.")
    for image in record.images.values():
        for number, run in enumerate(image.runs, 1):
            _add_run(page, f"Run {number} on {image.label}" if image.label else f"Run {number}", run)
    return page.html()


def _add_candidates(page: Page, listing: Listing) -> None:
    page.heading("Candidates")
    page.paragraph(NO_NODE_SEARCH)
    entries = [*listing.listed, *(entry for entry in listing.entries if not entry.is_listed)]
    sizes = ["Volume (cm³)", "Before edits (cm³)", "Longest (mm)", "Solid part (mm)", "Axial (mm)"]
    rows = [
        [
            entry.label,
            _decision_text(entry),
            f"{entry.measurements.volume_cm3:.2f}",
            f"{volume_cm3(listing.first_mask(entry)):.2f}",
            whole_mm(entry.measurements.longest_mm),
            whole_mm(entry.measurements.solid_mm),
            whole_mm(entry.measurements.diameter_mm),
            entry.measurements.side,
            _how_drawn(listing, entry),
            entry.reviewer,
            entry.time.replace("T", " "),
        ]
        for entry in entries
    ]
    page.table(["Contour", "Decision", *sizes, "Side", "Drawn by", "Reviewer", "Time"], rows)
    for entry in (entry for entry in listing.listed if entry.size_change):
        page.paragraph(f"{entry.label}: {entry.size_change_text}")
    if listing.unlikely:
        volumes = ", ".join(f"{found.measurements.volume_cm3:.2f}" for found in listing.unlikely)
        page.paragraph(f"Unlikely findings that were not taken up, by volume in cm³: {volumes}.")
    page.paragraph(
        "Volume is voxels times the voxel volume. The lengths are the contour's longest in any plane, that of its "
        "largest solid part, and the longest in an axial slice."
    )


def _add_breathing(page: Page, record: Record, exported: Listing) -> None:
    for track in tracks_of(record):
        page.heading(f"Breathing motion of {track.name}")
        page.paragraph(track.travel_text)
        rows = []
        for phase in track.phases:
            listing = Listing.of(record, phase.image_key)
            entry = listing.entry(track.key)
            centre = ", ".join(f"{mm:.1f}" for mm in phase.centre_lps_mm or ())
            facts = [_decision_text(entry), _how_drawn(listing, entry), entry.reviewer] if entry else ["", "", ""]
            rows.append([phase.label, f"{phase.volume_cm3:.2f}", centre, *facts, " ".join(map(str, phase.flags))])
        page.table(["Phase", "Volume (cm³)", "Centre (LPS mm)", "Decision", "Drawn by", "Reviewer", "Flags"], rows)
    computed = " It lies on an image that was computed from the phases." if exported.image.is_computed else ""
    page.paragraph(f"An IGTV is the union of its phases' contours, with no margin.{computed}")


def _decision_text(entry: Entry) -> str:
    if entry.state == "accepted":
        return f"accepted, {entry.role}"
    return f"{entry.state}: {REASONS[entry.reason].lower()}" if entry.reason else entry.state


def _add_checks(page: Page, details: ExportDetails) -> None:
    page.heading("Check before export")
    answer = "Acknowledged" if details.is_acknowledged else "Not acknowledged"
    if details.concerns:
        page.table(["Finding", "Reviewer"], [[concern.text, answer] for concern in details.concerns])
    else:
        page.paragraph("The check found nothing.")


def _add_effort(page: Page, listing: Listing, record: Record) -> None:
    effort = Effort.of(record)
    minutes, seconds = divmod(round(effort.active_s), 60)
    facts = {
        "Active review time": f"{minutes} min {seconds} s" if effort.active_s else "not recorded",
        "Corrections": effort.corrections.total,
        "Rating of the model's output": RATINGS[effort.rating] if effort.rating else "not given",
    }
    if listing.shows_no_tumour:
        facts["Conclusion"] = "The reviewer found no tumour"
    page.table([], list(facts.items()))


def _how_drawn(listing: Listing, entry: Entry) -> str:
    steps = []
    if entry.sources:
        grade = listing.candidates(entry)[0].grade
        border = f", {grade} border expected" if grade else ""
        steps.append(f"model ({listing.origin(entry)}, confidence {listing.confidence(entry):.2f}{border})")
    steps += [_ADOPTION_TEXTS[adopted.how].format(adopted.name) for adopted in entry.adopted]
    if len(entry.sources) + len(entry.adopted) > 1:
        steps.append("merged")
    if entry.prompt_count:
        steps.append(f"{entry.prompt_count} prompt(s) to the model")
    steps += uptake_limit_texts(entry)
    if entry.threshold_percent is not None:
        steps.append(f"threshold {entry.threshold_percent} %")
    if entry.hand_edited and steps:
        steps.append("edited by hand")
    return ", ".join(steps) or "hand"


def _add_pictures(page: Page, listing: Listing, ct: Volume, references: Sequence[Segment]) -> None:
    others = [entry for entry in listing.listed if entry.state != "accepted" and entry.mask.array.any()]
    shown = listing.in_state("accepted") + others[:_MAX_OTHER_PICTURES]
    if shown:
        page.heading("Pictures")
    for entry in shown:
        window = MEDIASTINAL_WINDOW if entry.role == "node" else LUNG_WINDOW
        centre = inner_point_lps_mm(entry.mask).tolist()
        picture = contour_picture(ct, [*references, entry.as_segment()], centre, window)
        caption = (
            f"{entry.label}: {entry.state}, {entry.measurements.volume_cm3:.2f} cm³, {entry.measurements.lengths_text}."
        )
        if entry.role == "node":
            caption += f" Short axis {short_axis_mm(entry.mask):.0f} mm. Mediastinal window."
        if references:
            caption += " The reference is red."
        page.picture(picture, caption)


def _add_comparison(
    page: Page, listing: Listing, ct: Volume, references: Sequence[Segment], comparison: Comparison
) -> None:
    page.heading("Comparison")
    page.paragraph(
        f"Against {', '.join(reference.name for reference in references)}. The model's output is everything that its "
        "newest search found, untouched. The reviewed result is all accepted contours together."
    )
    rows = [[row.label, row.raw, row.reviewed, row.definition] for row in comparison.rows()]
    page.table(["Metric", "Model's output", "Reviewed", "Definition"], rows)
    if comparison.consensus:
        method = "STAPLE" if comparison.consensus == "staple" else "majority"
        page.paragraph(f"References that show one lesion are scored above as their {method} consensus.")
    if comparison.references:
        page.table(REFERENCE_COLUMNS, [score.cells() for score in comparison.references])
    for sentence in comparison.observer_sentences():
        page.paragraph(sentence)
    outlines = [*references, *(entry.as_segment() for entry in listing.in_state("accepted"))]
    for group in comparison.observers:
        if group.worst_lps_mm:
            caption = "The slice on which the observers, in red, disagree most."
            page.picture(contour_picture(ct, outlines, group.worst_lps_mm), caption)


def _add_run(page: Page, title: str, run: Result) -> None:
    click = run.prompt and f"click at LPS {', '.join(f'{mm:.1f}' for mm in run.prompt.point_lps_mm)} mm"
    page.heading(f"{title}: {click or 'search of the whole scan'}", 3)
    found = f"{len(run.candidates)} at a probability above {run.threshold_percent} %"
    if run.hidden_specks:
        found += f"; {run.hidden_specks} speck(s) under {run.min_volume_cm3:g} cm³ hidden"
    facts = {"Time": run.time, "Model": run.model_name, "Model SHA-256": run.model_sha256}
    facts |= {"Image SHA-256": run.scan.sha256, "Device": run.device, "Candidates": found}
    page.table([], [*facts.items(), *(("Warning", str(warning)) for warning in run.warnings)])
