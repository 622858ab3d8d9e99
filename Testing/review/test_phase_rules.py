"""A review that spans the phases of a 4D-CT. The contours are balls on the known path, so nothing is registered."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from exporting import export
from hypothesis import given, settings
from hypothesis import strategies as st
from standin import scripted_breath
from standin.scripted_model import GRID, LARGE, MISSED, SMALL, ball, small_chest

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.measurements import measure
from LungCancerSegLib.cautions import Caution
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.identity import ScanIdentity
from LungCancerSegLib.imaging.resample import union
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.motion.carried import Carried
from LungCancerSegLib.motion.projections import average_of
from LungCancerSegLib.review.export.checklist import check_review
from LungCancerSegLib.review.phases import phase_rules
from LungCancerSegLib.review.phases.igtvs import subtract
from LungCancerSegLib.review.phases.tracks import igtv_warnings, tracks_of
from LungCancerSegLib.review.review import Review
from LungCancerSegLib.review.storage import RecordCodec

COUNT = 4
GTV, SCAN = "Candidate_1", ScanIdentity("0" * 64)
CTS, LABELS = scripted_breath.phases(COUNT), scripted_breath.labels(COUNT)
BALLS = [ball(centre, 7) for centre in scripted_breath.centres(COUNT)]
EXTRA = ball(SMALL, 4)
POOR_MATCH = Caution("poor_match", "The images match poorly here.")


def accepted_on_first():
    phases = [Review(ct) for ct in CTS]
    phases[0].accept(phases[0].add_drawn(mask=BALLS[0]))
    return SimpleNamespace(phases=phases, average=Review(average_of(CTS)), first=phases[0])


def carry(case, warnings=(), masks=BALLS):
    keys = [phase_rules.join(case.first, phase, SCAN, label) for phase, label in zip(case.phases, LABELS, strict=True)]
    planning_key = phase_rules.join(case.first, case.average, SCAN, "average", is_computed=True)
    arrivals = [
        phase_rules.CarriedContour(Carried(mask, warnings if index == 2 else ()), measure(mask, ct, None))
        for index, (mask, ct) in enumerate(zip(masks, CTS, strict=True))
    ]
    (case.key,) = phase_rules.add_carried(case.first, keys, (), {GTV: arrivals}, planning_key)
    return case


@pytest.fixture
def case():
    case = carry(accepted_on_first())
    phase_rules.accept_everywhere(case.first, GTV)
    return case


def igtv(case):
    return case.average.listing.entry(case.key)


def check(review):
    return check_review(review.record, review.listing.image_key, Scan(review.ct))


def kinds(case):
    return [concern.kind for concern in check(case.average).concerns]


def test_the_igtv_is_the_union_and_has_the_gtv_type(case):
    assert same_voxels(igtv(case).mask, union(BALLS, GRID))
    assert (igtv(case).label, igtv(case).as_segment().roi_type, igtv(case).provenance) == ("IGTVp", "GTV", "assisted")
    assert tracks_of(case.first.record)[0].travel_mm == pytest.approx((0, 0, scripted_breath.TRAVEL_MM))
    assert kinds(case) == []


def test_a_change_inside_the_union_still_makes_it_pending_until_it_is_undone(case):
    before = igtv(case).mask
    case.phases[1].edit(GTV, ball(scripted_breath.centres(COUNT)[1], 5))
    assert (igtv(case).state, same_voxels(igtv(case).mask, before)) == ("pending", True)
    case.average.history.undo()
    assert igtv(case).state == "accepted"


def test_a_rejected_phase_is_left_out_and_the_check_says_so(case):
    case.phases[2].reject([GTV])
    assert same_voxels(igtv(case).mask, union([BALLS[0], BALLS[1], BALLS[3]], GRID))
    assert kinds(case) == ["pending", "empty_phase"]


def test_corrections_of_the_igtv_itself_outlast_a_change_of_a_phase(case):
    cut = ball(LARGE, 3)
    case.average.edit(case.key, subtract(union([igtv(case).mask, EXTRA], GRID), cut))
    case.phases[1].edit(GTV, union([BALLS[1], ball(MISSED, 2)], GRID))
    assert same_voxels(igtv(case).mask, subtract(union([*BALLS, EXTRA, ball(MISSED, 2)], GRID), cut))
    assert "phases_left_out" in kinds(case)


def test_a_poor_match_is_flagged_until_that_phase_is_corrected():
    case = carry(accepted_on_first(), (POOR_MATCH,))
    assert kinds(case) == ["pending", "poor_match", "unchecked_phases"]
    phase_rules.accept_everywhere(case.first, GTV)
    assert kinds(case) == ["poor_match"]
    case.phases[2].edit(GTV, ball(scripted_breath.centres(COUNT)[2], 7.1))
    assert "poor_match" not in kinds(case)


def test_carrying_again_replaces_only_what_nobody_corrected(case):
    case.phases[1].edit(GTV, EXTRA)
    larger = [ball(centre, 9) for centre in scripted_breath.centres(COUNT)]
    carry(case, masks=larger)
    assert [phase.listing.entry(GTV).mask for phase in case.phases[2:]] == larger[2:]
    assert same_voxels(case.phases[1].listing.entry(GTV).mask, EXTRA)
    assert len(case.first.record.igtvs) == 1


def test_earlier_work_on_another_phase_is_kept_through_the_carry_and_its_undo():
    case = accepted_on_first()
    own, other = ball(scripted_breath.centres(COUNT)[2], 8), case.phases[2]
    other.accept(other.add_drawn(mask=own))
    other.add_drawn(mask=EXTRA)
    carry(case)
    assert [(entry.label, entry.key == GTV) for entry in other.listing.listed] == [
        ("GTVp", True),
        ("Candidate 2", False),
    ]
    assert same_voxels(other.listing.entry(GTV).mask, own)
    assert kinds(case).count("pending") == 2
    while other.history.can_undo:
        other.history.undo()
    assert [entry.label for entry in other.listing.listed] == ["GTVp", "Candidate 2"]


def test_the_igtv_follows_a_change_of_role_on_any_phase(case):
    case.phases[3].set_role(GTV, "node")
    case.average.accept(case.key)
    assert (case.first.listing.entry(GTV).label, igtv(case).label, igtv(case).role) == ("GTVn1", "IGTVn1", "node")


def test_a_larger_candidate_that_is_merged_on_one_phase_joins_the_igtv(case):
    phase, large = case.phases[1], ball(SMALL, 10)
    assert phase.merge([phase.add_drawn(mask=large), GTV]) == GTV
    assert same_voxels(igtv(case).mask, union([*BALLS, large], GRID))


def test_on_other_voxels_the_igtv_must_be_accepted_again(case):
    finer = Review(small_chest(grid=Grid.axial((36, 64, 72), (2.0, 1.5, 1.5), (-54.0, -48.0, -36.0))))
    phase_rules.plan_on(case.first, case.phases[2].listing.image_key)
    assert case.phases[2].listing.entry(case.key).state == "accepted"
    phase_rules.plan_on(case.first, phase_rules.join(case.first, finer, SCAN))
    (moved,) = finer.listing.listed
    assert (moved.state, finer.ct.grid.box_of(moved.mask.grid) is not None) == ("pending", True)


def test_an_igtv_that_the_planning_image_would_cut_off_stops_the_export(case):
    short = Review(CTS[0].crop((slice(0, 11), slice(0, 64), slice(0, 72))))
    phase_rules.plan_on(case.first, phase_rules.join(case.first, short, SCAN))
    short.accept(case.key)
    assert "beyond_image" in [concern.kind for concern in check(short).concerns]


def test_the_export_records_the_phases_and_writes_no_dicom_on_a_computed_image(case, tmp_path):
    with pytest.raises(InputError, match="computed here"):
        export(case.average, tmp_path, dicom_formats=("rtstruct",))
    folder, _ = export(case.average, tmp_path)
    breathing = json.loads((folder / "review.json").read_text())["breathing"]
    assert [phase["candidates"][0]["origin"] for phase in breathing["phases"]] == ["hand", "phase", "phase", "phase"]
    assert breathing["motion"][0]["longest_travel_mm"] == pytest.approx(scripted_breath.TRAVEL_MM)
    assert "12.0 mm head–foot" in (folder / "report.html").read_text("utf-8")


def test_the_igtv_warns_of_a_phase_for_as_long_as_that_is_in_doubt():
    case = carry(accepted_on_first(), (POOR_MATCH,))
    assert igtv_warnings(case.first.record, igtv(case)) == (Caution("poor_match", f"Phase 50%: {POOR_MATCH}", "IGTVp"),)
    case.phases[2].reject([GTV])
    assert [warning.kind for warning in igtv_warnings(case.first.record, igtv(case))] == ["empty_phase"]


def test_the_exported_igtv_has_its_phases_warnings(tmp_path):
    case = carry(accepted_on_first(), (POOR_MATCH,))
    phase_rules.accept_everywhere(case.first, GTV)
    (segment,) = check(case.average).segments.values()
    assert [str(warning) for warning in segment.warnings] == [f"Phase 50%: {POOR_MATCH}"]


def test_the_export_reports_the_effort_and_the_rating_of_all_phases(case, tmp_path):
    case.phases[1].edit(GTV, ball(scripted_breath.centres(COUNT)[1], 6))
    case.first.rate("minor_edits")
    phase_rules.accept_everywhere(case.first, GTV)
    folder, _ = export(case.average, tmp_path, acknowledged=None)
    summary = json.loads((folder / "review.json").read_text())
    assert (summary["rating"], summary["corrections"]["added"]) == ("minor_edits", 1)
    assert summary["corrections"]["total"] > 1


def test_an_accepted_igtv_ends_the_conclusion_that_there_is_no_tumour():
    case = accepted_on_first()
    case.average.confirm_no_tumour()
    phase_rules.accept_everywhere(carry(case).first, GTV)
    assert (igtv(case).state, case.average.listing.image.no_tumour) == ("accepted", False)


def test_a_scene_without_the_check_of_its_phases_still_warns_of_few_phases_and_copies(case):
    first, second, third, _ = case.first.record.phases
    record = replace(case.first.record, phases=(first, second, third), missing_phases=("75%",))
    texts = RecordCodec().dump(record.with_image(second, fingerprint=record.images[first].fingerprint))
    document = json.loads(texts["record"])
    del document["review"]["phase_warnings"], document["review"]["starts"]
    record = RecordCodec().load(texts | {"record": json.dumps(document)})
    assert [warning.kind for warning in igtv_warnings(record, record.igtvs[0])] == ["few_phases", "same_phase"]


def test_an_igtv_is_stored_under_the_key_of_release_0_4(case):
    texts = RecordCodec().dump(case.first.record)
    assert [lesion["envelope_of"] for lesion in json.loads(texts["record"])["review"]["lesions"]].count(GTV) == 1
    assert RecordCodec().load(texts).igtvs[0].igtv_of == GTV


def test_an_igtv_whose_lesion_is_missing_is_refused_as_damage(case):
    record = replace(case.first.record, lesions=tuple(case.first.record.igtvs))
    with pytest.raises(InputError, match="damaged"):
        RecordCodec().load(RecordCodec().dump(record))


def test_the_change_from_another_scan_follows_corrections(review):
    review.accept(GTV)
    source, later = review.listing.entry(GTV), Review(CTS[0])
    key = later.add_from_scan(review.listing, GTV, "", Carried(BALLS[0]), SCAN)
    later.edit(key, ball(LARGE, 6))
    entry = later.listing.entry(key)
    assert entry.size_change.volumes_cm3 == (source.measurements.volume_cm3, entry.measurements.volume_cm3)
    assert (entry.state, entry.size_change.diameters_mm[1]) == ("pending", pytest.approx(12))


def test_the_change_from_another_scan_follows_that_scans_contour(review):
    review.accept(GTV)
    later = Review(CTS[0])
    key = later.add_from_scan(review.listing, GTV, "", Carried(BALLS[0]), SCAN)
    review.edit(GTV, ball(LARGE, 4))
    later.follow_scan(review.listing)
    assert later.listing.entry(key).size_change is None
    review.accept(GTV)
    later.follow_scan(review.listing)
    assert later.listing.entry(key).size_change.volumes_cm3[0] == review.listing.entry(GTV).measurements.volume_cm3


def test_a_phase_that_is_rejected_and_drawn_again_is_part_of_the_igtv(case):
    phase, larger = case.phases[2], ball(scripted_breath.centres(COUNT)[2], 10)
    phase.reject([GTV])
    assert phase.accept(phase.add_drawn(mask=larger)) == GTV
    assert [entry.name for entry in phase.listing.in_state("accepted")] == ["GTVp"]
    assert same_voxels(phase.listing.in_state("rejected")[0].mask, BALLS[2])
    assert not subtract(larger, igtv(case).mask).array.any()


def test_another_tumour_on_a_rejected_phase_stays_apart(case):
    case.phases[2].reject([GTV])
    key = case.phases[2].add_drawn(mask=EXTRA)
    assert case.phases[2].accept(key) == key


@pytest.mark.parametrize(
    ("kind", "radius_mm", "stays"),
    [
        *((kind, 5, True) for kind in ("other_voxels", "other_series", "empty_phase", "earlier_warning")),
        *(("possible_leak", 9, True), ("possible_leak", 5, False), ("cut_off", 9, True), ("poor_match", 9, False)),
    ],
)
def test_a_correction_ends_only_the_warnings_that_it_can_put_right(kind, radius_mm, stays):
    review, mask = Review(CTS[0]), ball(LARGE, 7)
    key = review.adopt("GTV", mask, Segment("GTV", mask, warnings=(Caution(kind, "Look."),)))
    review.edit(key, ball(LARGE, radius_mm))
    assert bool(review.listing.doubts(review.listing.entry(key))) == stays
    review.edit(key, mask)
    assert review.listing.doubts(review.listing.entry(key))


@pytest.mark.parametrize(("date", "step", "said"), [("20250101", 1, "an earlier"), ("20260101", -1, "a later")])
def test_the_change_runs_from_the_earlier_scan_to_the_later(review, date, step, said):
    source, other = review.listing.entry(GTV), Review(CTS[0])
    key = other.add_from_scan(review.listing, GTV, date, Carried(BALLS[0]), replace(SCAN, date="20250601"))
    texts = RecordCodec().dump(other.record)
    entry = Review(CTS[0], RecordCodec().load(texts)).listing.entry(key)
    assert entry.size_change.volumes_cm3[::step] == (source.measurements.volume_cm3, entry.measurements.volume_cm3)
    assert said in entry.size_change_text
    assert "20250601" not in texts["record"]


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(["edit", "reject", "accept", "delete", "undo", "redo"]), st.integers(0, 3))))
def test_whatever_is_done_the_stored_igtv_is_the_union_of_the_kept_phases(steps):
    case = carry(accepted_on_first())
    for verb, index in steps:
        phase, entry = case.phases[index], case.phases[index].listing.entry(GTV)
        if verb in ("undo", "redo"):
            getattr(phase.history, verb)()
        elif entry and entry.is_listed:
            arguments = {"edit": (GTV, union([BALLS[index], EXTRA], GRID)), "accept": (GTV,)}.get(verb, ([GTV],))
            getattr(phase, verb)(*arguments)
    record = RecordCodec().load(RecordCodec().dump(case.first.record))
    for envelope in record.igtvs:
        kept = [contour.mask for contour in record.lesion(GTV).contours.values() if contour.is_kept]
        assert same_voxels(envelope.contours[record.planning_key].mask, union(kept, GRID))
