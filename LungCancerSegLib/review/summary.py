"""The record without its voxels, as plain values for `review.json` and the report."""

from dataclasses import asdict, fields
from typing import Any

from LungCancerSegLib import __version__
from LungCancerSegLib.analysis.measurements import volume_cm3
from LungCancerSegLib.review.comparison import Comparison
from LungCancerSegLib.review.record import Entry, Record, Run, now

FORMAT_VERSION = 1


def summarise(record: Record, comparison: Comparison | None, reference_names: list[str]) -> dict[str, Any]:
    unlisted = [entry for entry in record.entries if not entry.is_listed]
    return {
        "format_version": FORMAT_VERSION,
        "software_version": __version__,
        "exported": now(),
        "runs": [_run(run) for run in record.runs],
        "candidates": [_candidate(record, entry, comparison) for entry in [*record.listed, *unlisted]],
        "comparison": comparison and {"references": reference_names, **_scores(comparison)},
    }


def _run(run: Run) -> dict[str, Any]:
    findings = [{"confidence": finding.confidence, **asdict(finding.measurements)} for finding in run.findings]
    return {field.name: getattr(run, field.name) for field in fields(run)} | {"findings": findings}


def _candidate(record: Record, entry: Entry, comparison: Comparison | None) -> dict[str, Any]:
    accepted = entry.state == "accepted"
    return {
        "title": entry.title,
        "decision": entry.state,
        "name": entry.name if accepted else None,
        "role": entry.role if accepted else None,
        "reviewer": entry.reviewer,
        "time": entry.time,
        "origin": record.origin(entry),
        "sources": [{"run": run + 1, "finding": finding + 1} for run, finding in entry.sources],
        "confidence": record.confidence(entry),
        "threshold_percent": entry.threshold_percent,
        "hand_edited": entry.hand_edited,
        "volume_before_edits_cm3": volume_cm3(record.model_mask(entry)),
        **asdict(entry.measurements),
        "dice": comparison.dice.get(entry.key) if comparison else None,
    }


def _scores(comparison: Comparison) -> dict[str, Any]:
    return {name: m and asdict(m) for name, m in (("raw", comparison.raw), ("reviewed", comparison.reviewed))}
