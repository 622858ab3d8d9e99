"""The content of `review.json`: the record without its voxels, as plain values."""

from dataclasses import asdict
from typing import Any

import msgspec

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.candidates import Candidate
from LungCancerSegLib.analysis.measurements import short_axis_mm, volume_cm3
from LungCancerSegLib.cautions import NO_NODE_SEARCH
from LungCancerSegLib.pipeline.result import Result, now
from LungCancerSegLib.review.comparison import Comparison
from LungCancerSegLib.review.effort import Effort
from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.review.export.details import ExportContent, ExportDetails
from LungCancerSegLib.review.export.pet_figures import pet_summary, uptake_summary
from LungCancerSegLib.review.listing import Entry, Listing
from LungCancerSegLib.review.phases.tracks import Track, tracks_of
from LungCancerSegLib.review.record import Record

FORMAT_VERSION = 1

_RUN_KEYS = (
    *("time", "model_name", "model_sha256", "device"),
    *("threshold_percent", "hidden_specks", "min_volume_cm3", "midline_x_mm"),
)


def review_summary(content: ExportContent, comparison: Comparison | None, details: ExportDetails) -> dict[str, Any]:
    record, listing = content.record, content.listing
    effort, reference_names = Effort.of(record), [reference.name for reference in content.references]
    unlisted = [entry for entry in listing.entries if not entry.is_listed]
    return {
        "format_version": FORMAT_VERSION,
        "software_version": __version__,
        "exported": now(),
        "notice": NO_NODE_SEARCH,
        "warnings": [{"kind": each.kind, "subject": each.subject, "text": str(each)} for each in details.warnings],
        "checks": [_check(listing, concern, details.is_acknowledged) for concern in details.concerns],
        "dicom": [asdict(file) for file in details.dicom_files],
        "active_time_s": round(effort.active_s, 1) or None,
        "corrections": {"total": effort.corrections.total, **asdict(effort.corrections)},
        "rating": effort.rating,
        "no_tumour": listing.shows_no_tumour,
        "runs": [_run(run) for run in listing.runs],
        "candidates": [
            _candidate(listing, entry, comparison) | uptake_summary(content.pet, entry)
            for entry in [*listing.listed, *unlisted]
        ],
        "pet": pet_summary(content.pet),
        "comparison": comparison and {"references": reference_names, **_scores(comparison)},
        "breathing": _breathing(record, listing) if record.igtvs else None,
    }


def _breathing(record: Record, exported: Listing) -> dict[str, Any]:
    listings = [Listing.of(record, key) for key in record.phases]
    return {
        "planning_image": {"label": exported.image.label, "is_computed": exported.image.is_computed},
        "missing_phases": record.missing_phases,
        "motion": [_track(track) for track in tracks_of(record)],
        "phases": [
            {
                "label": listing.image.label,
                "image_sha256": listing.image.scan and listing.image.scan.sha256,
                "runs": [_run(run) for run in listing.runs],
                "candidates": [_candidate(listing, entry, None) for entry in listing.entries if not entry.igtv_of],
            }
            for listing in listings
        ],
    }


def _track(track: Track) -> dict[str, Any]:
    phases = [
        {
            "label": phase.label,
            "decision": phase.state,
            "volume_cm3": phase.volume_cm3,
            "centre_lps_mm": phase.centre_lps_mm,
            "flags": [{"kind": flag.kind, "text": str(flag)} for flag in phase.flags],
        }
        for phase in track.phases
    ]
    travel = {"travel_mm": track.travel_mm, "longest_travel_mm": track.longest_travel_mm}
    return {"name": track.name, **travel, "phases": phases}


def _check(listing: Listing, concern: Concern, is_acknowledged: bool) -> dict[str, Any]:
    return {
        "kind": concern.kind,
        "text": concern.text,
        "contours": [entry.label for entry in listing.listed if entry.key in concern.keys],
        "point_lps_mm": concern.point_lps_mm,
        "acknowledged": is_acknowledged,
    }


def _run(run: Result) -> dict[str, Any]:
    return {
        "findings": [_finding(found) for found in run.candidates],
        "unlikely": [_finding(found) for found in run.unlikely],
        "click_lps_mm": run.prompt.point_lps_mm if run.prompt else None,
        "image_sha256": run.scan.sha256,
        **{name: getattr(run, name) for name in _RUN_KEYS},
        "warnings": [str(warning) for warning in run.warnings],
    }


def _finding(found: Candidate) -> dict[str, Any]:
    return {
        "confidence": found.confidence,
        "expected_dice": found.expected_dice,
        "grade": found.grade,
        **asdict(found.measurements),
    }


def _candidate(listing: Listing, entry: Entry, comparison: Comparison | None) -> dict[str, Any]:
    accepted = entry.state == "accepted"
    return {
        "title": entry.title,
        "decision": entry.state,
        "name": entry.name if accepted else None,
        "role": entry.role if accepted else None,
        "roi_type": entry.as_segment().roi_type if accepted else None,
        "target": entry.as_segment().target if accepted else None,
        "reason": entry.reason,
        "reviewer": entry.reviewer,
        "time": entry.time,
        "origin": listing.origin(entry),
        "sources": [{"run": run + 1, "finding": finding + 1} for run, finding in entry.sources],
        "confidence": listing.confidence(entry),
        "threshold_percent": entry.threshold_percent,
        "hand_edited": entry.hand_edited,
        "hand_edit_count": max(entry.hand_edit_count, entry.hand_edited),
        "doubts": [str(doubt) for doubt in listing.doubts(entry)],
        "provenance": entry.provenance,
        "adopted_from": [adopted.name for adopted in entry.adopted],
        "other_scan": next((asdict(a.before) | {"order": a.scan_order} for a in entry.adopted if a.before), None),
        "prompt_count": entry.prompt_count,
        "prompts": msgspec.to_builtins([*entry.retired_prompts, *entry.prompts]),
        "corrector_sha256": entry.correctors,
        "volume_before_edits_cm3": volume_cm3(listing.first_mask(entry)),
        **asdict(entry.measurements),
        "short_axis_mm": short_axis_mm(entry.mask) if entry.role == "node" else None,
        "dice": comparison.dice.get(entry.key) if comparison else None,
    }


def _scores(comparison: Comparison) -> dict[str, Any]:
    return {
        **{name: m and asdict(m) for name, m in (("raw", comparison.raw), ("reviewed", comparison.reviewed))},
        "worst_lps_mm": comparison.worst_lps_mm,
        "consensus": comparison.consensus,
        "each_reference": [asdict(score) for score in comparison.references],
        "observers": [{**asdict(group), "mean_dice": group.mean_dice} for group in comparison.observers],
    }
