"""Ordering the phases of a 4D-CT by their names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.phase_names import arrange_phases, is_called, percent_phase

TENTHS = range(0, 100, 10)
SPELLINGS = [
    "P4^P117^S300^I00005, Gated, {}.0%",
    "iDose (3), Gated, {}.0%A",
    "T={0}%,PR=45% -> 55%,AR(cm)=0.12 -> 0.31",
    "Resp  2.0  Br40  3  0 - 90 % TRIGGER_DELAY {}%",
    "4DCT {}% ASIR 40%",
    "4D Thorax 2.0 - {}%",
    "Thorax 2 - {}%",
    "7: 4DCT {},0 %",
    "CT_{}",
    "CT_RP_{:02}",
    "case1_T{:02}_s",
    "phase{}pct",
    "{:02}",
]


@given(
    st.sampled_from(SPELLINGS), st.permutations([*TENTHS, "Ave-IP(10) 0%-90%", "t-MaxIP", "MinIP", "Free breathing"])
)
def test_any_scanners_names_in_any_order_give_the_same_breath(spelling, volumes):
    found = arrange_phases([each if isinstance(each, str) else spelling.format(each) for each in volumes])
    assert [volumes[index] for index in found.phases] == [*TENTHS]
    assert found.labels == tuple(f"{percent}%" for percent in TENTHS)
    assert (volumes[found.average], volumes[found.mip]) == ("Ave-IP(10) 0%-90%", "t-MaxIP")
    assert {volumes[index] for index in found.others} == {"MinIP", "Free breathing"}
    assert found.warnings == ()


@given(st.sampled_from(["Thorax 3.0 B31f {}% {}", "CT_{}_{}", "Resp {1} {0}%"]), st.permutations(range(8)))
def test_amplitudes_rise_while_breathing_in_and_then_fall(spelling, order):
    breath = [(0, "In"), (25, "In"), (50, "In"), (75, "In"), (100, "In"), (75, "Ex"), (50, "Ex"), (25, "Ex")]
    found = arrange_phases([spelling.format(*breath[index]) for index in order])
    assert [order[index] for index in found.phases] == [*range(8)]
    assert found.labels[5] == "75% Ex"


@given(st.permutations(range(1, 13)))
def test_numbered_files_are_in_natural_order(numbers):
    found = arrange_phases([f"4DLung-117_frame{number}" for number in numbers])
    assert [numbers[index] for index in found.phases] == [*range(1, 13)]


@given(st.lists(st.text(alphabet="0123456789%., -_=TInExmipave²٣", max_size=14), max_size=8), st.booleans())
def test_any_names_give_each_volume_one_part_or_a_message(names, in_order):
    try:
        found = arrange_phases(names, in_order=in_order)
    except InputError:
        return
    parts = [*found.phases, *found.others, *(index for index in (found.average, found.mip) if index is not None)]
    assert sorted(parts) == [*range(len(names))]
    assert len(set(found.labels)) == len(found.phases) > 1


@given(st.sampled_from(TENTHS), st.sampled_from(["{}%", "CT_{}"]))
def test_a_missing_phase_is_named(absent, spelling):
    assert arrange_phases([spelling.format(each) for each in TENTHS if each != absent]).missing == (f"{absent}%",)


@pytest.mark.parametrize("count", [6, 7, 8, 12])
def test_rounded_steps_are_no_missing_phases(count):
    assert arrange_phases([f"{round(100 * n / count)}%" for n in range(count)]).missing == ()


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["0%", "50%", "50.0%"], "more than one volume for phase 50%"),
        (["50%", "Average"], "at least two"),
        (["inhale", "exhale"], "do not say which"),
        (["a1", "a2", "a3", "b1", "b2", "b3"], "more than one set"),
    ],
)
def test_names_that_give_no_breath_say_why(names, cause):
    with pytest.raises(InputError, match=cause):
        arrange_phases(names)


def test_listed_phases_stay_as_listed_if_their_names_give_no_order():
    assert arrange_phases(["inhale", "mid2", "mid1", "exhale"], in_order=True).phases == (0, 1, 2, 3)


def test_a_projection_over_some_phases_is_no_phase():
    assert [percent_phase(name) for name in ("MIP 0%-90%", "4DCT 0-90%", "Gated, 50.0%")] == [None, None, "50%"]


@pytest.mark.parametrize("typed", ["50", "050", "50%", "50.0 %"])
def test_a_phase_answers_to_what_users_type(typed):
    assert is_called("50%", typed)
    assert not is_called("5%", typed)


@pytest.mark.parametrize(
    "names",
    [
        ["Chest ASIR 40%", "Chest ASIR 60%"],
        ["Chest dose 25%", "Chest dose 50%", "Chest dose 100%"],
        ["50% dose", "75% dose"],
        ["BestSyst 35 %", "BestDiast 75 %"],
        ["1 native", "2 arterial", "3 venous", "4 delayed"],
    ],
)
@pytest.mark.parametrize("in_order", [False, True])
def test_other_percentages_and_phases_of_contrast_are_no_breath(names, in_order):
    with pytest.raises(InputError):
        arrange_phases(names, in_order=in_order)


@pytest.mark.parametrize("spelling", ["4D low dose {}%", "4D dose {}%", "4D {}% ASIR", "4D contrast {}%"])
def test_a_whole_breath_may_have_such_words_in_its_names(spelling):
    assert arrange_phases([spelling.format(each) for each in TENTHS]).labels == tuple(f"{each}%" for each in TENTHS)


def test_words_for_the_ends_of_the_breath_do_not_change_its_order():
    names = [{0: "0% maximum inhale", 50: "50% exhale"}.get(each, f"{each}%") for each in TENTHS]
    assert arrange_phases(names).phases == tuple(range(10))


@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        (["0%", "33%", "67%"], ["missing_phases"]),
        (["0% In", "25% In", "50% In", "25% Ex"], ["missing_phases"]),
        (["0% In", "100% In"], ["few_phases"]),
        (["0%", "20%", "50%"], ["few_phases"]),
        (["0%", "20%", "40%", "60%", "80%"], []),
    ],
)
def test_few_phases_are_judged_by_whether_they_hold_both_ends(names, kinds):
    assert [warning.kind for warning in arrange_phases(names).warnings] == kinds
