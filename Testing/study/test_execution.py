import os

import pytest

from lungcancerseg_study.execution import study_executor
from LungCancerSegLib.cohort.execution import all_outcomes


@pytest.mark.slow
def test_a_case_that_kills_its_process_fails_alone(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    with study_executor(2, None) as executor:
        outcomes = all_outcomes(lambda number: number or os._exit(1), [0, 1, 2, 3], executor, "")
    assert [outcome.value for outcome in outcomes] == [None, 1, 2, 3]
    assert "died" in outcomes[0].failure
