"""Putting together the CTs, references and predictions of a study, which may lie in different folders."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from LungCancerSegLib.atomic import file_sha256
from LungCancerSegLib.cohort.batch.batch_folder import BatchCase, batch_cases, is_batch_folder
from LungCancerSegLib.cohort.batch.locations import read_location
from LungCancerSegLib.cohort.cases import Case, Prediction
from LungCancerSegLib.cohort.contours import ContourSource, one_file_of
from LungCancerSegLib.cohort.datasets import description_of, labelled_images, volumes_by_key
from LungCancerSegLib.cohort.finding import dicom_cases, find_cases
from LungCancerSegLib.cohort.splits import UNKNOWN, split_assignment_of
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import case_name
from LungCancerSegLib.files.dicom.images.tree import scan_tree
from LungCancerSegLib.files.volumes.volume_files import require_existing
from LungCancerSegLib.networks.model import Model
from LungCancerSegLib.outputs.case_folder import SEGMENTATION_FILE

_CHANGED = "Its folder is not as 'batch' wrote it. Run 'batch' again, or put edited contours in a folder of masks."


def find_referenced_cases(
    images: Sequence[Path], references: Sequence[Path], segments: Sequence[str], reviewed: Sequence[Case] = ()
) -> list[Case]:
    """Every CT and every reference, paired where they belong together. `reviewed` cases bring their own reference."""
    cts = _one_each(case for path in dict.fromkeys(images) for case in find_cases(path))
    found = [case for folder in _distinct(references) for case in _contours_in(folder, cts)]
    found += reviewed
    cases = []
    for case, own in _paired([replace(ct, reference=None) for ct in cts], found):
        sources = [other.reference for other in own if other.reference]
        cases.append(replace(case, reference=_only(sources).choosing(segments, "--segment")) if sources else case)
    return cases


def with_predictions(
    cases: Sequence[Case], folders: Sequence[Path], segments: Sequence[str], model: Model | None
) -> list[Case]:
    """The cases, and one more for each prediction that matches none. `model` drew those that do not name theirs."""
    found = [case for folder in _distinct(folders) for case in _predictions_in(folder, cases)]
    paired = []
    for case, own in _paired(cases, found):
        if predictions := [other.prediction for other in own if other.prediction]:
            usable = [prediction for prediction in predictions if not prediction.unusable] or predictions
            prediction, sources = usable[0], [each.contours for each in usable if each.contours]
            if sources:
                prediction = replace(prediction, contours=_only(sources).choosing(segments, "--prediction-segment"))
            if model and prediction.split == UNKNOWN and not prediction.fold:
                prediction = _drawn_by(model, case, prediction)
            case = replace(case, prediction=prediction)
        paired.append(case)
    return paired


def _drawn_by(model: Model, case: Case, prediction: Prediction) -> Prediction:
    if prediction.model_sha256 not in ("", model.sha256):
        return prediction
    assignment = split_assignment_of(case, model.manifest)
    return replace(
        prediction, split=assignment.split, partition=assignment.partition, model=model.name, model_sha256=model.sha256
    )


def _distinct(folders: Sequence[Path]) -> Iterator[Path]:
    for folder in dict.fromkeys(folder.absolute() for folder in folders):
        require_existing(folder)
        yield folder


def _contours_in(folder: Path, known: Sequence[Case]) -> list[Case]:
    """Cases whose `reference` is a file of the folder. Masks go by their names, DICOM by the CT that it refers to."""
    if is_batch_folder(folder):
        cases = [Case(entry.name, reference=_prediction(entry).contours) for entry in batch_cases(folder)]
    elif folder.is_file() or labelled_images(folder):
        cases = find_cases(folder) if folder.is_dir() or folder.suffix.lower() == ".csv" else []
    else:
        description = description_of(folder)
        masks = volumes_by_key(folder).values()
        cases = [Case(case_name(files[0]), reference=one_file_of(files, description)) for files in masks]
        tree = scan_tree(folder)
        if tree.contours or not masks:
            cases += dicom_cases(tree, known)
    if not any(case.reference for case in cases):
        raise InputError(
            f"{folder} holds no contours. Give a folder of masks, a dataset, the output of 'batch', "
            "or a folder of RTSTRUCT or SEG files with their CTs."
        )
    return [case for case in cases if case.reference]


def _predictions_in(folder: Path, known: Sequence[Case]) -> list[Case]:
    if is_batch_folder(folder):
        return [Case(entry.name, prediction=_prediction(entry)) for entry in batch_cases(folder)]
    return [
        replace(case, reference=None, prediction=Prediction(case.reference)) for case in _contours_in(folder, known)
    ]


def _prediction(case: BatchCase) -> Prediction:
    entry, (status, reason) = case.entry, case.state()
    prediction = Prediction(None, entry.split, entry.model, entry.model_sha256, entry.warnings)
    prediction = replace(prediction, partition=entry.partition, fold=entry.fold, given_lungs=entry.given_lungs)
    if status == "failed" and not entry.left_out:
        return replace(prediction, warnings=(*entry.warnings, f"It counts as a miss, as 'batch' failed: {reason}"))
    report, file = case.report(), case.folder / SEGMENTATION_FILE
    if status != "done":
        return replace(prediction, unusable=reason)
    error = "" if report and report.segmentation_sha256 == file_sha256(file) else _CHANGED
    location = read_location(case.batch, case.name)
    ct_files = tuple(location.files) if location else ()
    return replace(prediction, contours=ContourSource(file, ranked=True, error=error), ct_files=ct_files)


def _paired(cases: Sequence[Case], found: Sequence[Case]) -> list[tuple[Case, list[Case]]]:
    """Each case, with those of `found` that are the same case. One that matches none becomes a case of its own.

    A match is by the case's name, or else by another name of its patient, if that patient has only this case.
    """
    by_key = {case.key: case for case in cases}
    by_alias = defaultdict(list)
    for case in cases:
        for key in case.keys:
            by_alias[key].append(case.key)
    matches = defaultdict(list)
    for other in found:
        key = other.key
        if key not in by_key and len(by_alias[key]) == 1 and not (other.series and by_key[by_alias[key][0]].series):
            key = by_alias[key][0]
        matches[key].append(other)
        by_key.setdefault(key, replace(other, reference=None, prediction=None))
    return [(case, matches[key]) for key, case in sorted(by_key.items())]


def _one_each(cases: Iterable[Case]) -> list[Case]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.key].append(case)
    return [
        replace(first, error=f"There are {len(rest) + 1} CTs for this case. Keep one.") if rest else first
        for first, *rest in groups.values()
    ]


def _only(sources: Sequence[ContourSource]) -> ContourSource:
    paths = [source.path for source in sources if source.path]
    return one_file_of(paths) if len(paths) > 1 else next((source for source in sources if source.path), sources[0])
