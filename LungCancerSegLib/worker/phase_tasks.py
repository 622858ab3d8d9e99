"""Listing, reading and checking the phases of a 4D-CT, as `itv` does. Runs only in the worker."""

from pathlib import Path

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import read_series
from LungCancerSegLib.files.phase_names import UnnamedPhases
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion import phase_checks
from LungCancerSegLib.worker import jobs


def answer_about_phases(request: jobs.PhaseRequest) -> object:
    match request:
        case jobs.ListPhases(files):
            return _listed(files)
        case jobs.ReadPhase(volume):
            return _read(volume)
        case jobs.CheckPhases(phases):
            return phase_checks.check_phases(phases)
        case jobs.CheckProjection(kind, scan, phases, is_whole_breath):
            return phase_checks.why_no_projection(kind, scan, phases, is_whole_breath)
        case jobs.CheckPlanningScan(label, scan, phases, no_projection):
            phase_checks.require_planning_scan(label, scan, phases, no_projection)
    return None


def _listed(files: tuple[str, ...]) -> jobs.DicomPhases:
    from LungCancerSegLib.files.dicom.images.phases import arrange_series
    from LungCancerSegLib.files.dicom.images.tree import scan_tree

    series = scan_tree(*map(Path, files)).series
    volumes = tuple(jobs.DicomVolume(tuple(map(str, each.files)), each.selector) for each in series)
    has_repeats = any(each.mixes_phases or each.selector != each.uid for each in series)
    try:
        return jobs.DicomPhases(volumes, arrange_series(series), has_repeats=has_repeats)
    except InputError as error:
        return jobs.DicomPhases(volumes, None, str(error), isinstance(error, UnnamedPhases), has_repeats)


def _read(volume: jobs.DicomVolume) -> Volume:
    from LungCancerSegLib.files.dicom.images.tree import scan_tree

    found = scan_tree(*map(Path, volume.files)).series
    own = [series for series in found if len(found) == 1 or series.selector == volume.selector]
    if not own or len(own[0].files) < len(volume.files):
        raise InputError("The 4D-CT's DICOM files have changed or gone. Import them again.")
    return read_series(own[0]).ct
