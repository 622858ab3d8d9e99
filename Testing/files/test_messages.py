"""No message holds a DICOM file's name or a traceback, and a killed process leaves nothing for long."""

import errno
import logging
import os
import struct
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import encaps, uid
from shapes import save as save_volume
from synthetic_dicom import GRID, ct_slices, phantom, rectangle, save, save_all, structure_set, write_ct

from LungCancerSegLib.atomic import remove_leftovers, scratch_folder, staging_folder
from LungCancerSegLib.errors import InputError, SettingNeeded
from LungCancerSegLib.files.contours.dicom_export import export_on_series
from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import read_ct, read_series
from LungCancerSegLib.files.dicom.images.tree import scan_tree
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.worker.process import Process

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")

NAME = "SMITH_JOHN_19560312"
MASK = Volume(np.ones(GRID.shape, bool), GRID).crop((slice(3, 5), slice(8, 20), slice(30, 50)))
COMMAND = [sys.executable, "-m", "LungCancerSegLib.cli"]


def cut(length):
    return lambda path: path.write_bytes(path.read_bytes()[:length])


def undecodable(path, syntax=uid.MPEG2MPML):
    image = pydicom.dcmread(path)
    image.PixelData, image.file_meta.TransferSyntaxUID = encaps.encapsulate([bytes(9000)]), syntax
    image.save_as(path)


def encapsulated_under_a_plain_syntax(path):
    undecodable(path, uid.RLELossless)
    path.write_bytes(path.read_bytes().replace(uid.RLELossless.encode(), uid.ExplicitVRLittleEndian.encode()))


class TestNames:
    @pytest.fixture
    def refusal(self, caplog):
        """All that a failing call shows, even to a program that prints the traceback."""

        def run(call, *arguments):
            with caplog.at_level(logging.DEBUG), pytest.raises(InputError) as caught:
                call(*arguments)
            assert "SMITH" not in "".join(traceback.format_exception(caught.value)) + caplog.text
            return str(caught.value)

        return run

    @pytest.fixture
    def folder(self, tmp_path):
        return save_all(ct_slices(phantom()), tmp_path / NAME, f"{NAME}_")

    @pytest.mark.parametrize("spoil", [cut(140), cut(700), cut(-30), undecodable, encapsulated_under_a_plain_syntax])
    def test_a_damaged_slice_is_located_without_its_name(self, folder, refusal, spoil):
        spoil(path := folder / f"{NAME}_5.dcm")
        assert f"number 8 of 12 by name in its folder, {path.stat().st_size} bytes" in refusal(read_ct, folder.parent)

    def test_files_that_are_all_damaged(self, folder, refusal):
        for path in folder.iterdir():
            cut(200)(path)
        assert "number 1 of 12" in refusal(read_ct, folder.parent)

    def test_a_file_that_goes_or_is_locked_after_the_listing(self, folder, refusal, monkeypatch):
        tree = scan_tree(folder.parent)
        (series,) = tree.series
        assert "SMITH" not in repr(tree)
        (folder / f"{NAME}_0.dcm").unlink()
        assert "it is gone" in refusal(read_series, series)
        assert "No such file" in refusal(read_segments, folder / f"{NAME}_0.dcm")
        assert "it is gone" in refusal(
            export_on_series, [Segment("A", MASK, scan_sha256="0")], series, folder / "o", "seg"
        )

        def locked(path, *_):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))

        monkeypatch.setattr(Path, "open", locked)
        assert "Permission denied" in refusal(read_segments, folder / f"{NAME}_1.dcm")

    def test_contour_files_that_were_found_in_a_folder(self, folder, refusal):
        scan, contours = (
            read_ct(folder),
            structure_set(ct_slices(phantom()), {"GTV": [rectangle(GRID, 3, (1, 5), (1, 5))]}),
        )
        path = save(contours, folder / f"RS_{NAME}.dcm")
        cut(-20)(path)
        refusal(read_segments, folder.parent, scan)
        for number in (1, 2):
            save(contours, folder / f"RS_{NAME}_{number}.dcm")
        assert "RTSTRUCT or SEG files" in refusal(read_segments, folder.parent, scan)


class TestPydicomsWarnings:
    @pytest.fixture
    def folder(self, tmp_path):
        """pydicom warns of this character set, and quotes it."""
        folder = save_all(ct_slices(phantom(), SpecificCharacterSet="ISO_IR 100"), tmp_path / "ct")
        for path in folder.iterdir():
            path.write_bytes(path.read_bytes().replace(b"ISO_IR 100", b"SMITH_JOHN"))
        return folder

    @pytest.mark.filterwarnings("always")
    def test_they_are_held_back_while_we_read_and_write(self, folder, recwarn, caplog):
        scan = read_ct(folder)
        for kind in ("rtstruct", "seg"):
            export_on_series([Segment("A", MASK)], scan.series, folder.parent / kind, kind)
            assert len(read_segments(folder.parent / kind, scan)) == 1
        assert "SMITH" not in caplog.text + "".join(str(warning.message) for warning in recwarn)

    @pytest.mark.filterwarnings("always")
    def test_other_code_in_the_process_still_gets_them(self, folder, recwarn, caplog):
        read_ct(folder)
        pydicom.dcmread(next(folder.iterdir()))
        assert "SMITH" in caplog.text
        assert "SMITH" in str(recwarn.pop(UserWarning).message)


def test_the_library_asks_for_a_setting_and_the_command_names_its_flag(tmp_path, command):
    for name in "ab":
        write_ct(tmp_path / name)
    with pytest.raises(SettingNeeded) as caught:
        read_ct(str(tmp_path))
    assert (caught.value.setting, "--" in str(caught.value)) == ("series", False)
    assert "Choose one in a column: " in caught.value.worded("in a column")
    assert "Choose one with --series: " in command("compare", "a", "b", "--ct", tmp_path)[2]


def test_a_uniform_phantom_serves_compare_and_export(tmp_path, command):
    folder = write_ct(tmp_path / "ct", Volume(np.zeros(GRID.shape, np.int16), GRID))
    write_nifti_mask(tmp_path / "mask.nii", MASK, GRID)
    assert command("export", tmp_path / "mask.nii", "--ct", folder, "-o", tmp_path / "rs.dcm")[0] == 0
    status, output, errors = command("compare", tmp_path / "mask.nii", tmp_path / "rs.dcm", "--ct", folder)
    assert (status, output.split()[:2], errors) == (0, ["Dice", "1.000"], "")


def test_a_header_that_promises_more_than_the_file_holds_is_refused_before_any_memory_is_taken(tmp_path, monkeypatch):
    path = save_volume(phantom(), tmp_path / "ct.nii")
    data = bytearray(path.read_bytes())
    struct.pack_into("<4h", data, 40, 3, 1000, 1000, 1000)
    path.write_bytes(data)
    monkeypatch.setattr(np, "empty", None)
    with pytest.raises(InputError, match="truncated"):
        read_ct(path)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_a_huge_scan_under_a_memory_cap_gives_one_line(tmp_path):
    import resource

    header = (
        "NRRD0004\ntype: double\ndimension: 3\nsizes: 1000 1000 1000\nspacings: 1 1 1\nendian: little\nencoding: raw"
    )
    (path := tmp_path / "huge.nrrd").write_text(f"{header}\n\n")
    done = subprocess.run(
        [*COMMAND, "compare", path, path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30,) * 2),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n"), "out of memory" in done.stderr) == (2, 1, True)


@pytest.mark.slow
def test_a_reader_that_stops_listening_is_no_error(tmp_path):
    write_nifti_mask(path := tmp_path / "mask.nii", MASK, GRID)
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, "compare", path, path], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


class TestLeftovers:
    @pytest.fixture
    def temporary(self, tmp_path, monkeypatch):
        (tmp_path / "temp").mkdir()
        monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
        monkeypatch.setattr(tempfile, "tempdir", None)
        return tmp_path / "temp"

    def test_the_next_start_clears_a_killed_export_wherever_it_wrote(self, tmp_path, temporary, command):
        script = """
import os, pathlib, sys
from LungCancerSegLib.atomic import staged_file
with staged_file(pathlib.Path(sys.argv[1])) as staged:
    staged.write_text("Smith^John")
    os._exit(9)
"""
        assert subprocess.call([sys.executable, "-c", script, tmp_path / "out" / "rs.dcm"]) == 9
        assert list(tmp_path.glob("out/.partial-*/*/rs.dcm"))
        command("compare")
        assert [*(tmp_path / "out").iterdir(), *temporary.iterdir()] == []

    def test_a_write_clears_what_lies_abandoned_in_its_folder(self, tmp_path, temporary):
        for name in (".partial-0123456789ab", ".partial-notes"):
            (tmp_path / name).mkdir()
            (tmp_path / name / "rs.dcm").touch()
        write_nifti_mask(tmp_path / "mask.nii", MASK, GRID)
        assert {path.name for path in tmp_path.iterdir()} == {"temp", "mask.nii", ".partial-notes"}

    def test_a_workers_folder_goes_only_when_both_processes_have(self, temporary):
        (temporary / "lungcancerseg-training").mkdir()
        script = """
import os, sys
from LungCancerSegLib.worker.process import Process
worker = Process([sys.executable, "-c", "pass"])
(worker.folder / "ct.bin").touch()
worker._child.wait()
print(worker.folder, flush=True)
input()
os._exit(9)
"""
        with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
            folder = Path(parent.stdout.readline().decode().strip())
            remove_leftovers()
            assert (folder / "ct.bin").exists()
            parent.communicate(b"\n")
        assert (folder / "ct.bin").exists()
        Process([sys.executable, "-c", "pass"]).stop()
        assert [path.name for path in temporary.iterdir()] == ["lungcancerseg-training"]

    def test_the_folders_of_a_live_process_are_left_alone(self, tmp_path, temporary):
        with staging_folder(tmp_path) as staging, scratch_folder() as scratch:
            remove_leftovers()
            write_nifti_mask(tmp_path / "mask.nii", MASK, GRID)
            assert (staging.is_dir(), scratch.is_dir()) == (True, True)
        assert not list(temporary.iterdir())
