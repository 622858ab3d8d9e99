"""A result folder is replaced whole or not at all, and only by a result that belongs there. The model is scripted."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import moving_tumour
import numpy as np
import pytest
from killing import contents, killed_copies, visible
from PIL import Image
from shapes import save, stored_as
from standin.scripted_model import LARGE, SMALL, ball, scripted_result, small_chest

from LungCancerSegLib import (
    InputError,
    Scan,
    Segment,
    find_envelope,
    find_phases,
    read_result,
    read_segments,
    write_envelope,
    write_result,
)
from LungCancerSegLib.atomic import remove_abandoned_staging
from LungCancerSegLib.cli.main import main
from LungCancerSegLib.files.seal import changed_beside, seal_of
from LungCancerSegLib.motion.aligning import placed
from LungCancerSegLib.motion.carried import Carried, CarriedToScan
from LungCancerSegLib.outputs.carry_folder import write_carried
from LungCancerSegLib.outputs.case_folder import CASE_FILES, read_report, set_aside

STORED = Path(__file__).parents[1] / "stored/release-0.4"
ONE, OTHER = small_chest(), small_chest([(LARGE, 8, 0.9)])
CENTRES = moving_tumour.path(2, 9)


def moved(volume, mm):
    shift = np.eye(4)
    shift[2, 3] = mm
    return placed(volume, shift)


def search(folder, ct=ONE, at=None, **options):
    return write_result(folder, Scan(ct), scripted_result(Scan(ct), at), **options)


def carry(folder, source=OTHER, target=ONE, radius_mm=9, at=LARGE, **options):
    contour, carried = Segment("GTV", ball(at, 9, source.grid)), Segment("GTV", ball(at, radius_mm, target.grid))
    result = CarriedToScan(Carried(carried.mask), np.eye(4), carried, ())
    return write_carried(folder, Scan(source), contour, Scan(target), result, (), **options)


@pytest.fixture(scope="module")
def envelope(tmp_path_factory):
    """Of a 4D-CT whose phases are at those of `CENTRES`."""

    @cache
    def make(phases=(0, 1), moved_mm=0, tumour_hu=30):
        folder, cts = (
            tmp_path_factory.mktemp("phases"),
            moving_tumour.breath([*CENTRES, CENTRES[0] / 2], tumour_hu=tumour_hu),
        )
        breathing = find_phases(*(save(moved(cts[n], moved_mm), folder / f"{'abc'[n]}.nrrd") for n in phases))
        gtv = Segment("GTV", moved(moving_tumour.ball(CENTRES[0]), moved_mm))
        return find_envelope(breathing, gtv, breathing.phases[0])

    return make


@pytest.fixture(autouse=True)
def plain_pictures(monkeypatch):
    """Drawing takes most of the time. Each is unlike the last."""

    def picture(*_):
        return Image.frombytes("L", (4, 4), os.urandom(16))

    for name in ("case_folder.overview_picture", "itv_folder.itv_picture", "carry_folder.stacked"):
        monkeypatch.setattr(f"LungCancerSegLib.outputs.{name}", picture)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.slow
class TestKilledAtAnyPoint:
    @pytest.fixture(params=["segment", "batch", "failed case", "itv", "carry"])
    def rewrite(self, request, out, envelope):
        """Fills the folder, edits a contour, and returns the way to write another result into a folder."""
        first, second, edited = {
            "segment": (search, lambda folder: search(folder, OTHER, replace=True), "candidates"),
            "batch": (
                lambda folder: [search(folder, fingerprint=each) for each in "ab"],
                lambda folder: search(folder, OTHER, fingerprint="c"),
                "",
            ),
            "failed case": (lambda folder: search(folder, fingerprint="a"), set_aside, "candidates"),
            "itv": (
                lambda folder: write_envelope(folder, envelope((0, 1, 2))),
                lambda folder: write_envelope(folder, envelope()),
                "gtv-2",
            ),
            "carry": (carry, lambda folder: carry(folder, radius_mm=6), "carried"),
        }[request.param]
        first(out)
        envelope()
        (out / "notes.txt").write_text("mine")
        if edited:
            (out / f"{edited}.seg.nrrd").write_text("edited")
        return second

    def test_a_reader_finds_the_old_result_or_the_new_and_the_next_run_recovers(self, out, rewrite, tmp_path):
        old = visible(out)
        copies = killed_copies(out, lambda: rewrite(out), tmp_path / "killed")
        new, outcomes = visible(out), set()
        for folder in copies:
            found = visible(folder)
            if "report.json" in found:
                assert found in (old, new)
            assert found.items() <= old.items() | new.items()
            results = [
                {name: each[name] for name in each if "edited" not in name and "/" not in name}
                for each in (found, old, new)
            ]
            assert results[0].items() <= results[1].items() or results[0].items() <= results[2].items()

            again = shutil.copytree(folder, folder.with_name("again"))
            read_report(folder)
            assert visible(folder) in (old, new)
            outcomes.add(("report.json" in found, visible(folder) == old))
            rewrite(again)
            assert new.keys() <= contents(again).keys()
            assert not list(again.glob(".*"))
            assert {data for data in new.values() if data in old.values()} <= set(contents(again).values())
        assert {(True, True), (False, True)} < outcomes

    def test_putting_back_can_be_killed_too(self, out, rewrite, tmp_path):
        old = visible(out)
        copies = killed_copies(out, lambda: rewrite(out), tmp_path / "killed")
        last = [folder for folder in copies if visible(folder) != visible(out)][-1]
        for folder in killed_copies(last, lambda: read_report(last), tmp_path / "twice"):
            read_report(folder)
            assert visible(folder) == old

    def test_a_file_that_another_program_holds_open_leaves_the_old_result(self, out, rewrite, monkeypatch):
        def rename(source, target):
            if source == out / "overview.png":
                raise PermissionError(13, "It is open in another program")
            return os.rename(source, target)  # noqa: PTH104

        old = contents(out)
        monkeypatch.setattr(Path, "rename", rename)
        with pytest.raises(PermissionError):
            rewrite(out)
        assert contents(out) == old


@pytest.mark.slow
def test_any_next_command_puts_back_what_a_killed_process_was_replacing(out, tmp_path, monkeypatch):
    search(out)
    old = contents(out)
    script = """
import os, sys
from LungCancerSegLib import Scan, read_result, write_result
from standin.scripted_model import small_chest
sys.addaudithook(lambda event, paths: event == "os.rename" and paths[1] == "result.json" and os._exit(9))
write_result(".", Scan(small_chest()), read_result("."))
"""
    path = os.pathsep.join(str(folder) for folder in Path(__file__).parents[1:3])
    killed = subprocess.run([sys.executable, "-c", script], cwd=out, env=os.environ | {"PYTHONPATH": path})
    assert (killed.returncode, (out / "report.json").exists()) == (9, False)
    main(["compare"])
    assert contents(out) == old


def test_a_contour_that_is_saved_after_a_kill_is_not_lost(out, tmp_path):
    search(out)
    for folder in killed_copies(out, lambda: search(out, OTHER, replace=True), tmp_path / "killed"):
        if not (folder / "report.json").exists():
            (folder / "candidates.seg.nrrd").write_text("edited")
            search(folder, OTHER, replace=True)
            assert list(contents(folder, "edited-*").values()) == [b"edited"]


def test_a_kill_that_is_noticed_only_after_a_later_run_undoes_none_of_that(out, tmp_path):
    """As when another user ran it, who may not clear the first one's folders."""
    search(out)
    for folder in killed_copies(out, lambda: search(out, OTHER, replace=True), tmp_path / "killed"):
        hidden = [path.rename(folder.with_name(path.name)) for path in folder.glob(".partial-*")]
        search(folder, OTHER, replace=True)
        later = contents(folder)
        for path in hidden:
            path.rename(folder / path.name)
        remove_abandoned_staging(folder)
        assert contents(folder) == later


def test_runs_at_the_same_time_take_turns(out):
    cts = [small_chest([(LARGE, width, 0.9)]) for width in range(6, 10)]
    with ThreadPoolExecutor(len(cts)) as pool:
        list(pool.map(lambda ct: search(out, ct, replace=True), cts))
    assert (set(contents(out)), read_result(out).scan.sha256) == (set(CASE_FILES), read_report(out).scan_sha256)


@pytest.mark.parametrize("name", [".", "../link"])
def test_the_folder_itself_stays_with_the_users_files(out, tmp_path, monkeypatch, name):
    out.mkdir()
    (tmp_path / "link").symlink_to(out)
    monkeypatch.chdir(out)
    own = {"notes.txt": b"a", "overview.png": b"b", "result.json": b"c", "candidates.seg.nrrd": b"d"}
    for file, data in own.items():
        Path(file).write_bytes(data)
    assert len(search(name).warnings) == 3
    search(name, OTHER, replace=True)
    assert (Path().samefile(out), (tmp_path / "link").is_symlink()) == (True, True)
    assert len(contents(out)) == len(CASE_FILES) + len(own)
    assert set(own.values()) <= set(contents(out).values())


def test_an_edit_does_not_overwrite_a_kept_one_that_was_worked_on(out):
    for _ in range(2):
        search(out)
        for kept in out.glob("edited-*"):
            kept.write_text("edited further")
        (out / "candidates.seg.nrrd").write_text("edited")
    search(out)
    assert sorted(contents(out, "edited-*").values()) == [b"edited", b"edited further"]


class TestSegment:
    @pytest.fixture
    def segment(self, out, tmp_path, monkeypatch):
        def run(ct, at=None, *options):
            file = save(ct, tmp_path / "ct.nrrd")
            return main(["segment", *map(str, (file, "-o", out, *(("--at", *at) if at else ()), *options))])

        def outline(scan, at=None):
            run.searches += 1
            return scripted_result(scan, at)

        run.searches = 0
        segmenter = SimpleNamespace(
            segment=lambda scan, _: outline(scan), segment_at=lambda scan, at, _: outline(scan, at)
        )
        monkeypatch.setattr("LungCancerSegLib.cli.loading.start_loading", lambda *_, **__: SimpleNamespace(result=list))
        monkeypatch.setattr("LungCancerSegLib.cli.one_case.Segmenter.around", lambda _: segmenter)
        return run

    @pytest.mark.parametrize(
        ("first_at", "ct", "at", "held"),
        [
            (None, OTHER, None, "the result of another scan"),
            (LARGE, OTHER, LARGE, "the result of another scan"),
            (None, moved(ONE, 15), None, "a copy of this scan that lies elsewhere"),
            (None, ONE, LARGE, "a search of the whole scan"),
            (LARGE, ONE, SMALL, "the outline at another point"),
        ],
    )
    def test_another_result_is_replaced_only_when_asked(self, segment, out, capsys, first_at, ct, at, held):
        segment(ONE, first_at)
        old = contents(out)
        assert (segment(ct, at), segment.searches) == (2, 1)
        assert f"{held}. Choose another folder, or replace that with --replace." in capsys.readouterr().err
        with pytest.raises(InputError, match=held):
            search(out, ct, at)
        assert contents(out) == old
        assert segment(ct, at, "--replace") == 0
        assert read_result(out).scan.is_same_scan(Scan(ct).identity)

    @pytest.mark.parametrize(
        ("first_at", "ct", "at"),
        [
            (None, ONE, None),
            (LARGE, ONE, LARGE),
            (LARGE, ONE, None),
            (None, moved(ONE, 0.1), None),
            (None, stored_as(ONE, (1, 2, 0), (True, False, False)), None),
        ],
    )
    def test_the_same_scan_is_simply_run_again(self, segment, out, first_at, ct, at):
        assert (segment(ONE, first_at), segment(ct, at)) == (0, 0)
        assert set(contents(out)) == set(CASE_FILES)

    def test_another_programs_report_is_never_lost(self, segment, out):
        out.mkdir()
        (out / "report.json").write_text('{"mine": 1}')
        assert (segment(ONE), segment(ONE, None, "--replace")) == (2, 0)
        assert list(contents(out, "edited-*").values()) == [b'{"mine": 1}']

    def test_another_commands_folder_is_never_replaced(self, segment, out):
        carry(out)
        old = contents(out)
        assert (segment(ONE, None, "--replace"), contents(out)) == (2, old)


def test_a_result_is_not_written_onto_a_moved_copy_of_its_scan(out):
    with pytest.raises(InputError, match="from another scan"):
        write_result(out, Scan(moved(ONE, 15)), scripted_result(Scan(ONE)))


def test_a_result_file_of_another_scan_is_not_read_with_the_report(out, tmp_path):
    search(out)
    search(tmp_path, OTHER)
    shutil.copy(tmp_path / "result.json", out)
    with pytest.raises(InputError, match="another scan than its report"):
        read_result(out)


@pytest.fixture(params=["now", "release 0.4"])
def written(request, out):
    """Fills the folder by that function, or with what release 0.4.0 wrote for the same input, less its picture."""

    def fill(name, write):
        if request.param == "now":
            write(out)
        else:
            shutil.copytree(STORED / name, out)
            (out / "overview.png").touch()
        return contents(out)

    return fill


def test_an_outline_at_a_point_opens_and_knows_its_scan_and_point(written, out):
    old = written("at", lambda folder: search(folder, at=LARGE))
    result = read_result(out)
    assert (result.scan, result.prompt.point_lps_mm) == (Scan(ONE).identity, LARGE)
    size = scripted_result(Scan(ONE), LARGE).candidates[0].measurements
    if b"longest_mm" not in (out / "result.json").read_bytes():
        size = dataclasses.replace(size, longest_mm=None, solid_mm=None)
    assert result.candidates[0].measurements == size
    for ct, at in ((moved(ONE, 15), None), (OTHER, LARGE), (ONE, SMALL)):
        with pytest.raises(InputError, match="Choose another folder"):
            search(out, ct, at)
    assert contents(out) == old
    search(out, at=LARGE)
    assert contents(out).keys() == old.keys()


@pytest.mark.slow
def test_itv_replaces_only_the_result_of_the_same_4d_ct(written, out, envelope):
    old = written("itv", lambda folder: write_envelope(folder, envelope()))
    assert seal_of(out).contours == json.loads(old["report.json"])["files_sha256"]
    assert changed_beside(out / "itv.seg.nrrd") == []
    for other in (envelope(moved_mm=15), envelope(tumour_hu=50)):
        with pytest.raises(InputError, match=r"another 4D-CT. Choose another folder"):
            write_envelope(out, other)
    assert contents(out) == old
    write_envelope(out, envelope((0, 1, 2)))
    write_envelope(out, envelope())
    assert contents(out).keys() == old.keys()


def test_carry_replaces_only_the_result_of_the_same_two_scans(written, out):
    old = written("carry", carry)
    assert list(seal_of(out).contours) == ["carried.seg.nrrd"]
    third = small_chest([(LARGE, 6, 0.9)])
    for source, target in ((OTHER, third), (third, ONE), (ONE, OTHER), (OTHER, moved(ONE, 15))):
        with pytest.raises(InputError, match=r"another scan. Choose another folder"):
            carry(out, source, target)
    assert contents(out) == old
    carry(out, radius_mm=6)
    assert contents(out).keys() == old.keys()


def test_carry_replaces_another_tumours_result_only_when_asked(written, out):
    old = written("carry", carry)
    with pytest.raises(InputError, match="another tumour"):
        carry(out, at=SMALL)
    assert contents(out) == old
    assert carry(out, at=SMALL, replace=True).before.centre_lps_mm == pytest.approx(SMALL, abs=1)


@pytest.mark.slow
def test_itv_replaces_another_tumours_result_only_when_asked(written, out, envelope):
    old = written("itv", lambda folder: write_envelope(folder, envelope()))
    elsewhere = replace(envelope().igtv, mask=moving_tumour.ball(CENTRES[0] + (30, 0, 0)))
    other = replace(envelope(), igtv=elsewhere)
    with pytest.raises(InputError, match="the IGTV of another tumour"):
        write_envelope(out, other)
    assert contents(out) == old
    write_envelope(out, other, replace=True)
    assert read_segments(out / "itv.seg.nrrd")[0].mask.sha256() == elsewhere.mask.trimmed().sha256()


@pytest.mark.slow
def test_an_igtv_that_is_read_beside_a_corrected_phase_says_that_it_lacks_the_correction(out, envelope):
    write_envelope(out, envelope())
    (out / "gtv-2.seg.nrrd").write_text("edited")
    (igtv,) = read_segments(out / "itv.seg.nrrd")
    assert "phases_changed" in [warning.kind for warning in igtv.warnings]
