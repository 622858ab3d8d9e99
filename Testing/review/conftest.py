import pytest
from standin.scripted_model import scripted_result, small_chest

from LungCancerSegLib.review.record import Run
from LungCancerSegLib.review.review import Review


@pytest.fixture(scope="session")
def ct():
    return small_chest()


@pytest.fixture(scope="session")
def run_on(ct):
    return lambda scan=ct, click=None: Run.of(scripted_result(scan, click), ct.sha256(), click)


@pytest.fixture
def review(ct, run_on):
    """Lists the large lesion as Candidate_1 and the small one as Candidate_2."""
    review = Review(ct, reviewer="Reviewer")
    review.add_run(run_on())
    return review
