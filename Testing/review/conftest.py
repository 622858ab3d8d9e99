from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from shapes import save
from standin.scripted_model import scripted_result, small_chest

from LungCancerSegLib.cli.main import main
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.networks.model import load_model
from LungCancerSegLib.review.review import Review


@pytest.fixture(scope="session")
def ct():
    return small_chest()


@pytest.fixture(scope="session")
def run_on(ct):
    return lambda scan=ct, click=None: scripted_result(Scan(scan), click)


@pytest.fixture
def review(ct, run_on):
    """Lists the large lesion as Candidate_1 and the small one as Candidate_2."""
    review = Review(ct, reviewer="Reviewer")
    review.add_run(run_on())
    return review


@pytest.fixture
def batch(monkeypatch, tmp_path):
    """Runs `batch` on the folder in/, after saving the named scans there."""

    def segmenter(job):
        def segment(scan, lungs):
            if not (result := scripted_result(scan)).candidates:
                raise InputError("It shows too little of the lungs.")
            return replace(result, model_sha256=job.model_sha256)

        return SimpleNamespace(model=load_model(job.model), device="CPU", segment=segment)

    def run(model="luca", output="out", **scans):
        for name, ct in scans.items():
            save(ct, Path("in", f"{name}.nrrd"))
        return main(["batch", "in", "-o", output, "--model", model])

    monkeypatch.setattr("LungCancerSegLib.cohort.batch.batch_case.shared_segmenter", segmenter)
    monkeypatch.chdir(tmp_path)
    return run
