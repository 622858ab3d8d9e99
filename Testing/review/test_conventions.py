import pytest
from hypothesis import given
from hypothesis import strategies as st

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.conventions import (
    SITE_VARIABLE,
    Conventions,
    load_conventions,
    roi_type_of,
    standard_colour,
)
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.review.storage import RecordCodec

SITE = """
[names]
primary = "T_Gross^AI"
node = "N_Gross"

[contours."t_gross2*"]
colour = "#0000ff"

[contours."T_*"]
colour = "#FF0000"
type = "CTV"
"""


@pytest.mark.parametrize(
    ("name", "roi_type"),
    {
        "GTVp": "GTV",
        "gtv-1": "GTV",
        "ITV": "CTV",
        "IGTVp^4D": "GTV",
        "CTVn2": "CTV",
        "PTV_60": "PTV",
        "Lung": "",
    }.items(),
)
def test_the_type_follows_the_name(name, roi_type):
    assert roi_type_of(Segment(name, None)) == roi_type


def test_each_target_has_a_colour_of_its_own():
    names = [f"{stem}{number}" for stem in ("GTVp", "GTVn", "GTV", "ITV", "CTV", "PTV") for number in range(1, 7)]
    assert len(set(map(standard_colour, names))) == len(names)


def test_accepted_contours_differ_in_colour_whatever_they_are_called(review):
    for key, name in (("Candidate_1", "Upper"), ("Candidate_2", "Lower")):
        review.set_name(key, name)
        review.accept(key)
    one, other = (entry.as_segment() for entry in review.listing.listed)
    assert one.colour != other.colour
    assert one.roi_type == other.roi_type == "GTV"


def test_a_site_sets_names_colours_and_types_and_they_stay_with_the_review(review, ct, tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text(SITE, "utf-8-sig", newline="\r\n")
    monkeypatch.setenv(SITE_VARIABLE, str(tmp_path / "site.toml"))
    review.conventions = load_conventions()
    review.accept("Candidate_1")
    review.accept("Candidate_2")
    reopened = Review(ct, RecordCodec().load(RecordCodec().dump(review.record)))
    assert [(s.name, s.colour, s.roi_type) for s in (entry.as_segment() for entry in reopened.listing.listed)] == [
        ("T_Gross^AI", (1, 0, 0), "CTV"),
        ("T_Gross2^AI", (0, 0, 1), "CTV"),
    ]
    review.set_role("Candidate_2", "node")
    node = review.listed("Candidate_2").as_segment()
    assert (node.name, node.roi_type) == ("N_Gross1", "GTV")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[names]\nprimry = 'A'", "primry"),
        ("[names]\nnode = 'Lymph node'", "'Lymph node' must start"),
        ("[contours.ITV]\ncolour = 'red'", "'red' is not a colour"),
        ("[contours.ITV]\ntype = 'XTV'", "'XTV' is not one of the ROI types GTV"),
        ("[contours.ITV]\ncolour = #FF0000", "line 2"),
    ],
)
def test_a_mistake_in_the_site_file_is_named(tmp_path, text, cause):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_conventions(tmp_path / "site.toml")


def test_only_the_site_file_in_the_home_folder_may_be_absent(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv(SITE_VARIABLE, raising=False)
    assert load_conventions() == Conventions()
    monkeypatch.setenv(SITE_VARIABLE, str(tmp_path / "gone.toml"))
    with pytest.raises(InputError, match="cannot be read"):
        load_conventions()


@given(st.sampled_from(["GTV", "GTVn", "ictv", "PTV_"]), st.text())
def test_any_targets_name_has_a_colour(stem, rest):
    assert all(0 <= level <= 1 for level in standard_colour(stem + rest))
