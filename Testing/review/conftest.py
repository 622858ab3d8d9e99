import pytest
from standin.scripted_model import scripted_result, small_chest

from LungCancerSegLib.files.ct import Scan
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
