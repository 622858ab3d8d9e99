"""The cases of one dataset that a run trains or tests on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from LungCancerSegLib.cohort.cases import Case
from LungCancerSegLib.cohort.contours import PRIMARY_GTV, ContourSource
from LungCancerSegLib.cohort.datasets import beside, labelled_images
from LungCancerSegLib.cohort.finding import find_cases
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.worklist.reviewed_batch import CaseReview, case_reviews, has_reviews

_NOT_PAIRED = "No RTSTRUCT or SEG file belongs to it, or the list gives it no reference."


def find_sources(dataset: Path, labels: Sequence[str] = (), for_testing: bool = False) -> list[Case]:
    """Each has a reference, which may have a problem. `labels` are the names that the tumour may have."""
    if has_reviews(dataset):
        return [replace(_reviewed_case(review), dataset=str(dataset)) for review in case_reviews(dataset)]
    if images := labelled_images(dataset, ("Ts", "", "Tr") if for_testing else ("", "Tr")):
        cases, problem = find_cases(images[0]), f"It has no file in {(beside(images[0], 'labels') or dataset).name}/."
    else:
        # Volumes further down are left alone: they may be another dataset's, or a test split.
        cases, problem = [case for case in find_cases(dataset) if dataset.is_file() or not case.path], _NOT_PAIRED
    if not any(case.reference for case in cases):
        raise InputError(
            f"{dataset} is not a dataset. Give a folder that holds images/ and labels/, imagesTr/ and labelsTr/, "
            "or DICOM CTs with their RTSTRUCTs; a batch with saved reviews; or a list with the columns 'ct' and "
            "'reference'."
        )
    return [
        replace(case, dataset=str(dataset), reference=_tumour(case.reference or ContourSource(problem=problem), labels))
        for case in cases
    ]


def _reviewed_case(review: CaseReview) -> Case:
    case = review.as_case()
    problem = review.problem or ("" if case.has_ct else "Its CT is no longer where 'batch' found it.")
    return replace(case, reference=ContourSource(problem=problem)) if problem else case


def _tumour(contours: ContourSource, labels: Sequence[str]) -> ContourSource:
    """A structure set's only contour may be the body, so it is never taken unnamed."""
    return contours.choosing(labels or ([PRIMARY_GTV] if contours.is_dicom else []), "--label")
