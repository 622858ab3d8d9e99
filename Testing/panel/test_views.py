"""Our layout, its two axial views, the lungs in 3D, and the PET's legend."""

import gc
import weakref
import zipfile

import numpy as np
import pytest
import qt
import slicer
from driving import nodes
from driving.mouse import ViewMouse
from driving.user import User
from scripted_batch import add_case, write_patient
from standin import scripted_breath
from standin.scripted_model import LARGE, MISSED, SMALL, small_chest
from synthetic_pet import hot_spot

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW, MEDIASTINAL_WINDOW
from LungCancerSegLib.imaging.phantom import TUMOUR_CENTRE_LPS_MM, chest_phantom
from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.slicer_ui.mrml import views
from LungCancerSegLib.slicer_ui.mrml.layouts import OURS, OURS_WITH_3D, SECOND_AXIAL, layout_node
from LungCancerSegLib.slicer_ui.mrml.slice_view import SliceView, crosshair

pytestmark = pytest.mark.slow

AXIAL_VIEWS = ("Red", SECOND_AXIAL)
CONVENTIONAL, FOUR_UP, RED_ALONE = 2, 3, 6
LUNG, MEDIASTINUM = "Lung   W 1600  L -600", "Mediastinum   W 400  L 20"


@pytest.fixture
def reviewer(user):
    do(user, user.logic.run)
    return user


def do(user, action, *arguments):
    assert action(*arguments) is not False, user.logic.notice.text
    user.wait()


def layout():
    return layout_node().GetViewArrangement()


def view(name):
    return next(each for each in SliceView.all() if each.name == name)


def backgrounds():
    return [view(name).background.GetVolumeNode() for name in AXIAL_VIEWS]


def props(user, name, kind):
    user.application.draw_axial_view(name)
    return [prop for prop in view(name).renderer.GetViewProps() if prop.GetClassName() in kind and prop.GetVisibility()]


def captions(user, name):
    return [prop.GetInput().strip() for prop in props(user, name, ("vtkTextActor", "vtkOpenGLTextActor"))]


def greys(user, point):
    """The brightness of that point in each axial view."""
    found = []
    for name in AXIAL_VIEWS:
        mouse = ViewMouse(user, name)
        mouse.look_at(point)
        pixels = user.application.draw_axial_view(name)
        found.append(int(pixels[mouse.pixel(point)[::-1]][0]))
    return found


def grey_of(hu, window):
    return pytest.approx(255 * np.clip((hu - window[1]) / window[0] + 0.5, 0, 1), abs=6)


def is_aligned():
    first, second = (view(name) for name in AXIAL_VIEWS)
    middles = [each.plane.to_ras(np.divide(each.node.GetDimensions()[:2], 2)) for each in (first, second)]
    return np.allclose(*middles, atol=0.01) and first.plane.pixel_mm == pytest.approx(second.plane.pixel_mm)


def lungs_in_3d():
    """The box around them, as (low, high) along each of R, A and S; None without lungs."""
    shown = [a for a in three_d_renderer().GetActors() if a.GetVisibility() and a.GetProperty().GetOpacity() == 0.2]
    return np.reshape(shown[0].GetBounds(), (3, 2)) if shown else None


def three_d_renderer():
    interactor = slicer.app.layoutManager().threeDWidget(0).threeDView().interactor()
    return interactor.GetRenderWindow().GetRenderers().GetFirstRenderer()


def test_the_axial_views_show_one_ct_in_two_windows(user, ct_node):
    fat = (-45, 35, 30)
    assert (layout(), backgrounds()) == (OURS, [ct_node, ct_node])
    assert greys(user, fat) == [grey_of(0, LUNG_WINDOW), grey_of(0, MEDIASTINAL_WINDOW)]
    assert [captions(user, name) for name in AXIAL_VIEWS] == [[LUNG], [MEDIASTINUM]]
    assert (slicer.util.getNodesByClass("vtkMRMLVolumeNode"), views.users_window(ct_node)) == ([ct_node], LUNG_WINDOW)
    do(user, user.logic.set_window, MEDIASTINAL_WINDOW)
    assert [captions(user, name) for name in AXIAL_VIEWS] == [[MEDIASTINUM], [LUNG]]
    do(user, user.logic.set_window, (1000, 100))
    assert greys(user, fat) == [grey_of(0, (1000, 100)), grey_of(0, MEDIASTINAL_WINDOW)]
    assert captions(user, "Red") == ["W 1000  L 100"]


@pytest.mark.parametrize("name", AXIAL_VIEWS)
def test_scrolling_panning_and_zooming_either_axial_view_moves_both(reviewer, name):
    mouse = ViewMouse(reviewer, name)
    for move in (
        mouse.scroll,
        lambda: mouse.drag_pixels([(100, 100), (120, 110), (140, 130)], "Middle"),
        lambda: mouse.drag_pixels([(100, 100), (100, 120), (100, 150)], "Right"),
    ):
        before = view(name).plane.pixels_to_ras
        move()
        assert (np.allclose(before, view(name).plane.pixels_to_ras), is_aligned()) == (False, True)


@pytest.mark.parametrize("name", AXIAL_VIEWS)
def test_centring_the_other_views_with_shift_leaves_the_axial_views_still(real_slicer, reviewer, name):
    mouse, before, coronal = ViewMouse(reviewer, name), view(name).plane, view("Green").node.GetSliceOffset()
    crosshair().SetCrosshairBehavior(crosshair().CenteredJumpSlice)
    # After a drag, Slicer ignores Shift until the key has been pressed anew.
    qt.QApplication.sendEvent(mouse.widget, qt.QKeyEvent(qt.QEvent.KeyPress, qt.Qt.Key_Shift, qt.Qt.ShiftModifier))
    mouse.hold([(100, 100), (110, 110)], "No", "Shift", press=qt.QEvent.MouseMove)
    mouse.move_to((110, 110))
    reviewer.wait()
    assert (np.allclose(before.pixels_to_ras, view(name).plane.pixels_to_ras), is_aligned()) == (True, True)
    assert view("Green").node.GetSliceOffset() != coronal


def test_a_click_in_the_second_view_corrects_a_ct_under_a_transform(reviewer, ct_node):
    ct_node.SetAndObserveTransformNodeID(nodes.add_linear_transform().GetID())
    reviewer.wait()
    before = reviewer.logic.candidates[0].measurements.volume_cm3
    do(reviewer, reviewer.logic.use_tool, "click")
    ViewMouse(reviewer, SECOND_AXIAL).click(np.add(LARGE, (13, 0, 0)))
    assert reviewer.logic.candidates[0].measurements.volume_cm3 > before


@pytest.mark.parametrize("as_sequence", [False, True])
def test_the_second_view_follows_the_phases(application, order, as_sequence):
    pairs = zip(scripted_breath.phases(4), scripted_breath.labels(4), strict=True)
    volumes = [nodes.add_volume(ct, f"Gated, {label}") for ct, label in pairs]
    first = nodes.add_sequence(volumes)[1] if as_sequence else volumes[0]
    user = User.at_panel(application)
    user.logic.choose_ct(first)
    for action in (user.logic.run, user.logic.accept, user.logic.phases.carry):
        do(user, action)
    do(user, user.logic.set_in_3d, True)
    seen = set()

    def has_played():
        assert (backgrounds(), layout()) == ([user.logic.ct_node] * 2, OURS_WITH_3D)
        seen.add(user.opened)
        return len(seen) > 4

    user.logic.phases.play(True)
    user.wait_until(has_played)
    do(user, user.logic.phases.play, False)
    assert [captions(user, name) for name in AXIAL_VIEWS] == [[LUNG], [MEDIASTINUM]]


def test_no_patient_stays_behind_in_the_second_view(user, ct_node, tmp_path):
    slicer.mrmlScene.RemoveNode(ct_node)
    assert backgrounds() == [None, None]
    for name, centre in (("p1", LARGE), ("p2", SMALL)):
        write_patient(tmp_path / "in" / name, small_chest([(centre, 9, 0.9)]), ("GTVp",))
        add_case(tmp_path / "out", name, tmp_path / "in" / name / "ct")
    do(user, user.logic.worklist.open, tmp_path / "out")
    do(user, user.logic.set_in_3d, True)
    first = weakref.ref(user.opened)
    do(user, user.logic.worklist.next)
    gc.collect()
    assert ([node.GetName() for node in backgrounds()], is_aligned(), first()) == (["p2", "p2"], True, None)


def test_a_volume_that_is_chosen_in_one_axial_view_shows_in_both(user, ct_node):
    other = nodes.add_volume(small_chest([(MISSED, 7, 0.9)]), "Other")
    for name, node in zip(AXIAL_VIEWS, (other, ct_node), strict=True):
        views.composite_of(name).SetBackgroundVolumeID(node.GetID())
        assert backgrounds() == [node, node]


def test_the_users_layout_comes_back_but_not_in_segment_editor(application, order, ct_node):
    slicer.app.layoutManager().setLayout(CONVENTIONAL)
    user = User.at_panel(application)
    do(user, user.logic.run)
    user.go_to("Data")
    assert (layout(), captions(user, "Red")) == (CONVENTIONAL, [])
    user.return_to_panel()
    do(user, user.logic.edit)
    assert (layout(), captions(user, SECOND_AXIAL)) == (OURS, [MEDIASTINUM])
    user.return_to_panel()
    do(user, user.logic.edit)
    user.go_to("Data")
    assert (layout(), user.logic.layout.is_wanted) == (CONVENTIONAL, True)


def test_the_choice_of_layout_is_remembered(user):
    do(user, user.logic.layout.use, False)
    user.application.close_module()
    user.application.open_module()
    assert (layout(), user.logic.layout.is_wanted) == (FOUR_UP, False)
    do(user, user.logic.layout.use, True)
    assert (layout(), is_aligned()) == (OURS, True)
    slicer.app.layoutManager().setLayout(RED_ALONE)
    user.wait()
    assert (user.logic.layout.is_wanted, captions(user, "Red"), layout_node().GetSaveWithScene()) == (False, [], True)
    user.go_to("Data")
    user.return_to_panel()
    assert layout() == RED_ALONE


def test_a_saved_scene_has_nothing_of_our_layout(reviewer, tmp_path):
    reviewer.application.save_scene(tmp_path / "scene.mrb")
    with zipfile.ZipFile(tmp_path / "scene.mrb") as bundle:
        text = bundle.read(next(name for name in bundle.namelist() if name.endswith(".mrml"))).decode()
    assert (f'"{OURS}"' in text, SECOND_AXIAL in text, text.count("<Volume\n")) == (False, False, 1)


def test_closing_or_opening_a_scene_is_no_choice_of_layout(reviewer, tmp_path):
    reviewer.go_to("Data")
    slicer.app.layoutManager().setLayout(CONVENTIONAL)
    reviewer.application.save_scene(tmp_path / "scene.mrb")
    slicer.app.layoutManager().setLayout(FOUR_UP)
    reviewer.return_to_panel()
    slicer.mrmlScene.Clear(0)
    reviewer.wait()
    assert (layout(), backgrounds()) == (OURS, [None, None])
    reviewer.application.load_scene(tmp_path / "scene.mrb")
    reviewer.wait()
    assert (layout(), backgrounds(), is_aligned()) == (OURS, [reviewer.logic.ct_node] * 2, True)
    reviewer.go_to("Data")
    assert layout() == CONVENTIONAL


def test_3d_shows_the_lungs_from_the_front_and_adds_no_node(application, order):
    ct_node = nodes.add_volume(chest_phantom()[0])
    user, view_node = User.at_panel(application), slicer.util.getNode("vtkMRMLViewNode1")
    do(user, user.logic.correct, Click(TUMOUR_CENTRE_LPS_MM))
    storable, had_box = slicer.util.getNodesByClass("vtkMRMLStorableNode"), view_node.GetBoxVisible()
    assert (layout(), lungs_in_3d()) == (OURS, None)
    do(user, user.logic.set_in_3d, True)
    lungs, camera = lungs_in_3d(), three_d_renderer().GetActiveCamera()
    assert np.ptp(lungs, axis=1) == pytest.approx((252, 148, 208), abs=16)
    assert (layout(), view_node.GetBoxVisible()) == (OURS_WITH_3D, False)
    assert camera.GetDirectionOfProjection() == pytest.approx((0, -1, 0))
    assert slicer.util.getNodesByClass("vtkMRMLStorableNode") == storable
    ct_node.SetAndObserveTransformNodeID(nodes.add_linear_transform().GetID())
    user.wait()
    assert lungs_in_3d()[2] == pytest.approx(lungs[2] + 9, abs=0.01)
    user.go_to("Data")
    assert (lungs_in_3d(), view_node.GetBoxVisible()) == (None, had_box)
    user.return_to_panel()
    slicer.util.setSliceViewerLayers(background=nodes.add_volume(small_chest(), "Next"))
    user.wait()
    assert (layout(), lungs_in_3d()) == (OURS, None)


def test_a_pet_leaves_the_lung_view_plain_and_tells_its_suv(reviewer):
    def fused():
        return {name for name in (*AXIAL_VIEWS, "Green", "Yellow") if views.is_shown(pet, name)}

    def bars():
        shown = {name: props(reviewer, name, ("vtkScalarBarActor",)) for name in AXIAL_VIEWS}
        return {name: bar.GetLookupTable().GetRange() for name in shown for bar in shown[name]}

    def told_at(name, point):
        mouse = ViewMouse(reviewer, name)
        mouse.look_at(point)
        mouse.hold([mouse.pixel(point)], "No", press=qt.QEvent.MouseMove)
        return [text for each in AXIAL_VIEWS for text in captions(reviewer, each) if text not in (LUNG, MEDIASTINUM)]

    grid = Grid.axial((19, 27, 31), (4, 4, 4), np.subtract(LARGE, (80, 52, 28)))
    pet = nodes.add_volume(hot_spot(grid, LARGE, 6, peak=12, background=1), "Uptake")
    reviewer.wait()
    assert (fused(), bars(), told_at("Red", LARGE)) == (set(), {}, [])
    do(reviewer, reviewer.logic.pet.confirm)
    assert (fused(), bars()) == ({SECOND_AXIAL, "Green", "Yellow"}, {SECOND_AXIAL: (1.5, 10)})
    assert [told_at(name, LARGE) for name in AXIAL_VIEWS] == [["SUV 12.0"]] * 2
    assert [told_at(SECOND_AXIAL, point) for point in (SMALL, (0, 0, 90))] == [["SUV 1.0"], ["Outside the PET"]]
    views.set_window(pet, (20, 10))
    assert bars() == {SECOND_AXIAL: (1.5, 20)}
    do(reviewer, reviewer.logic.pet.show, False)
    assert (fused(), bars(), told_at("Red", LARGE)) == (set(), {}, [])
    do(reviewer, reviewer.logic.pet.show, True)
    do(reviewer, reviewer.logic.layout.use, False)
    assert (fused(), len(props(reviewer, "Red", ("vtkScalarBarActor",)))) == ({"Red", "Green", "Yellow"}, 1)


def test_the_new_views_slider_does_not_move_the_users_slice(standin, order, ct_node):
    """Slicer's slider sets a view that has just been made to 0 mm."""
    view("Red").node.SetSliceOffset(12)
    standin.open_module()
    view(SECOND_AXIAL).node.SetSliceOffset(0)
    assert [view(name).node.GetSliceOffset() for name in AXIAL_VIEWS] == [12, 12]
