"""On every usual screen, and in both styles, nothing in the panel overlaps, is clipped or moves."""

import re

import pytest
import slicer
from driving import hosts, looks, nodes
from driving.user import User
from scripted_batch import add_case, write_patient
from standin import scripted_breath
from standin.scripted_model import GRID, LARGE, SMALL, ball, small_chest
from synthetic_dicom import write_ct
from synthetic_pet import hot_spot, write_pet

from LungCancerSegLib import Grid

pytestmark = pytest.mark.slow

# 1366 x 768 and 1920 x 1080, and what is left of each at 150 % scaling.
SCREENS = [(1366, 768), (1920, 1080), (911, 512), (1280, 720)]
FIXED = ("patient", "reviewTab", "optionsTab", "messageBox", "summary", "export")
CONTOUR_BAR = ("contour", "threshold", "clickTool", "brushTool", "undo", "accept", "reject", "add")
FIVE = [
    ((x, y, 0.0), 8 - number, 0.9)
    for number, (x, y) in enumerate([(-36, -12), (-12, 20), (12, -12), (36, 20), (-36, 20)])
]


class Designer:
    """Looks at every step on every screen, each time that the user has done something."""

    def __init__(self, user):
        self._user, self._application, self._places = user, user.application, {}

    def look(self):
        user, step = self._user, self._user.step
        for screen in SCREENS:
            self._application.set_screen(screen)
            user.go_to("Data")
            user.return_to_panel()
            for each in user.steps():
                user.turn_to(each)
                looks.lay_out()
                self._check(screen, each)
        user.turn_to(step)

    def _check(self, screen, step):
        panel, area = self._user.panel, self._application.panel_area
        assert looks.flaws(panel) == [], (screen, step)
        assert (area.verticalScrollBar().maximum, area.horizontalScrollBar().maximum) == (0, 0), (screen, step)
        now, before = looks.places(panel, FIXED + CONTOUR_BAR), self._places.setdefault(screen, {})
        assert set(FIXED) <= set(now)
        assert now == {name: before.setdefault(name, place) for name, place in now.items()}, (screen, step)


@pytest.fixture(params=["light", "dark"] if hosts.IN_SLICER else ["dark"], autouse=True)
def style(request, application, no_missed_events, monkeypatch):
    """Only in Slicer does the theme change any size. The stand-in's other tests are light, and check the events."""
    monkeypatch.setattr(User, "checks_events", False)
    application.set_dark(request.param == "dark")
    yield
    application.set_dark(False)


def test_a_plain_case(application, order, tmp_path):
    ct = small_chest([(LARGE, 10, 0.9)])
    application.load_from_dicom_module(write_ct(tmp_path / "ct", ct, PatientName="Example^Patient"))
    user = User.at_panel(application)
    designer = Designer(user)
    designer.look()
    for button, *answers in (["run"], ["accept"], ["export", tmp_path]):
        user.click(button, *answers)
        assert len(looks.controls(user.panel)) <= 16, looks.controls(user.panel)
        designer.look()
    assert user.opened.export_folder


def test_a_row_has_room_for_a_long_tumour_and_its_solid_part(application, order):
    ct = small_chest([((0, 0, 0), 70, 0.95)], Grid.axial((24, 96, 108), (3, 1, 1), (-54, -48, -36)))
    ct.array[:, ::2, :12] = ct.array[:, ::2, -12:] = -600
    nodes.add_volume(ct)
    user = User.at_panel(application)
    user.click("run")
    user.click("accept")
    assert re.fullmatch(r"Midline · 1\d\d mm, solid 1\d\d · .+", user.rows()[0][3])
    Designer(user).look()


def test_five_candidates_with_a_reference(application, order, tmp_path):
    ct_node = nodes.add_volume(small_chest(FIVE))
    nodes.add_reference(ct_node, GRID, {"GTV-1": ball(FIVE[0][0], 9)})
    user = User.at_panel(application)
    designer = Designer(user)
    user.click("run")
    user.choose("reference", "Reference")
    designer.look()
    rows = [looks.place_of(row, row.parentWidget()) for row in user.row_widgets()]
    user.click_row("Candidate 4")
    user.slide(-4)
    user.press("B")
    for button in ("accept", "reject", "accept"):
        user.click(button)
    user.click("export", tmp_path)
    assert user.step == "check"
    designer.look()
    user.turn_to("review")
    user.wait()
    assert len(rows) == 5
    assert [looks.place_of(row, row.parentWidget()) for row in user.row_widgets()] == rows


@pytest.mark.long
def test_a_4d_ct_with_a_pet(application, order, tmp_path):
    phases = scripted_breath.phases(10)
    header = {"FrameOfReferenceUID": "1.2.3.4", "StudyInstanceUID": "1.2.3.5", "PatientID": "Breathing"}
    volumes = []
    for ct, label in zip(phases, scripted_breath.labels(10), strict=True):
        folder = write_ct(tmp_path / label[:-1], ct, SeriesDescription=f"Gated, {label}", **header)
        volumes.append(application.load_from_dicom_module(folder))
        volumes[-1].SetName(f"Gated, {label}")
    suv = hot_spot(phases[0].grid, scripted_breath.centres(10)[0], 8, peak=12, background=1)
    nodes.add_dicom_files(write_pet(tmp_path / "pet", suv, **header)).SetName("PET")
    slicer.util.setSliceViewerLayers(background=volumes[0])
    user = User.at_panel(application)
    designer = Designer(user)
    user.click("run")
    assert user.steps() == ["review", "motion", "pet", "options"]
    designer.look()
    for button in ("accept", "carry", "acceptAll"):
        user.click(button)
    designer.look()


@pytest.mark.long
def test_a_worklist(user, tmp_path):
    for name, lesions in {"p1": [(LARGE, 10, 0.9), (SMALL, 6, 0.75)], "p2": []}.items():
        write_patient(tmp_path / "in" / name, small_chest(lesions), ("Cord", "GTV-1"))
        add_case(tmp_path / "out", name, tmp_path / "in" / name / "ct")
    designer = Designer(user)
    designer.look()
    user.click("openBatch", tmp_path / "out")
    designer.look()
    for button in ("accept", "reject", "export"):
        user.click(button)
    designer.look()
    user.click("nextCase")
    designer.look()


def test_the_designer_sees_an_overlap_and_a_clipped_text(reviewer):
    reviewer.widget("reject").move(reviewer.widget("accept").pos)
    reviewer.widget("export").setFixedWidth(20)
    assert {"accept overlaps reject", "export is clipped"} <= set(looks.flaws(reviewer.panel))
