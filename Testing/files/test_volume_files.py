import bz2
import gzip
import itertools
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from shapes import from_itk
from synthetic_dicom import GRID, phantom, tilted, turned

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import case_name, read_ct
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.itk import to_itk

FORMATS = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]
DIM, SCALE, UNITS, QFORM_CODE, SFORM_CODE, SFORM = 40, 112, 123, 252, 254, 280


def write(volume, path, compressed=False):
    sitk.WriteImage(to_itk(volume), path, compressed)
    return path


def patch(path, offset, layout, *values):
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, offset, *values)
    path.write_bytes(data)


def assert_same(scan, ct):
    assert scan.ct.grid.matches(ct.grid)
    assert scan.ct.array.dtype == np.int16
    assert np.array_equal(scan.ct.array, ct.array)


@pytest.mark.parametrize("suffix", FORMATS)
def test_each_format_gives_the_voxels_on_the_files_own_grid(tmp_path, suffix):
    ct = phantom(turned(GRID, 20, "y"))
    scan = read_ct(write(ct, tmp_path / f"ct{suffix}", compressed=True))
    assert_same(scan, ct)
    assert (scan.warnings, scan.series, scan.identity.frame_uid) == ((), None, "")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("name", ["Müller 肺", "M\udcfcller"], ids=["UTF-8", "Latin-1"])
def test_upper_case_extensions_and_non_ascii_paths_work(tmp_path, suffix, name):
    folder = tmp_path / name
    folder.mkdir()
    path = write(phantom(), tmp_path / f"ct{suffix}").rename(folder / f"胸 é{suffix.upper()}")
    assert_same(read_ct(path), phantom())


@given(
    order=st.permutations(range(3)),
    signs=st.tuples(*[st.sampled_from([-1, 1])] * 3),
    degrees=st.sampled_from([0, 7, 45, 90]),
    qform_only=st.booleans(),
)
def test_nifti_orientation_is_read_as_itk_wrote_it(tmp_path_factory, order, signs, degrees, qform_only):
    ct = phantom(turned(Grid(GRID.shape, GRID.affine[[*order, 3]] * (*signs, 1)), degrees, "z"))
    path = write(ct, tmp_path_factory.mktemp("nifti") / "ct.nii")
    if qform_only:
        patch(path, SFORM_CODE, "<h", 0)
    assert_same(read_ct(path), ct)


@pytest.mark.parametrize("degrees", [0.057, 15])
def test_a_skewed_nifti_keeps_its_true_positions(tmp_path, degrees):
    ct, path = phantom(tilted(GRID, degrees)), write(phantom(), tmp_path / "ct.nii")
    patch(path, SFORM, "<12f", *(ct.grid.ijk_to_lps[:3] * [[-1], [-1], [1]]).ravel())
    scan = read_ct(path)
    assert_same(scan, ct)
    assert "skewed" in str(scan.warnings[0])


@pytest.mark.parametrize("factor", [1, 2])
def test_nifti_scaling_and_units_are_applied(tmp_path, factor):
    ct = phantom()
    in_metres = Grid(GRID.shape, GRID.affine * [[0.001], [0.001], [0.001], [1]])
    path = write(phantom(in_metres).with_array((ct.array + 1024).astype(np.uint16) * factor), tmp_path / "ct.nii")
    patch(path, SCALE, "<2f", 1 / factor, -1024)
    patch(path, UNITS, "B", 1)
    assert_same(read_ct(path), ct)


def test_a_big_endian_nifti_2_is_read(tmp_path):
    ct, path = phantom(), tmp_path / "ct.nii"
    path.write_bytes(bytes(544) + ct.array.astype(">i2").tobytes())
    patch(path, 0, ">i8shh8q", 540, b"n+2\0\r\n\x1a\n", 4, 16, 3, *GRID.shape[::-1], 1, 1, 1, 1)
    patch(path, 168, ">q", 544)
    patch(path, 348, ">i", 1)
    patch(path, 400, ">12d", *(GRID.ijk_to_lps[:3] * [[-1], [-1], [1]]).ravel())
    assert_same(read_ct(path), ct)


@pytest.mark.parametrize("sform_code", [1, 2])
def test_a_nifti_with_two_positions_lies_where_itk_and_so_slicer_put_it(tmp_path, sform_code):
    path = write(phantom(), tmp_path / "ct.nii")
    patch(path, SFORM_CODE, "<h", sform_code)
    patch(path, SFORM + 12, "<f", 100)
    scan = read_ct(path)
    assert_same(scan, from_itk(sitk.ReadImage(path)))
    assert "disagree" in str(scan.warnings[0])


def test_a_nifti_without_orientation_warns_about_sides(tmp_path):
    path = write(phantom(), tmp_path / "ct.nii")
    patch(path, QFORM_CODE, "<2h", 0, 0)
    assert "left and right" in str(read_ct(path).warnings[0])


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
class TestAnyFormat:
    def test_float_hu_and_padded_corners_give_the_same_as_air(self, tmp_path, suffix):
        ct = phantom()
        ct.array[:, :4, :4] = -1024
        padded = ct.array.astype(np.float32)
        padded[:, :4, :4] = -3024
        assert_same(read_ct(write(ct.with_array(padded), tmp_path / f"ct{suffix}")), ct)

    def test_nan_is_refused(self, tmp_path, suffix):
        values = phantom().array.astype(np.float32)
        values[3, 3, 3] = np.nan
        with pytest.raises(InputError, match="NaN"):
            read_ct(write(phantom().with_array(values), tmp_path / f"ct{suffix}"))

    def test_a_trailing_axis_of_one_is_dropped(self, tmp_path, suffix):
        sitk.WriteImage(sitk.JoinSeries([to_itk(phantom())]), tmp_path / f"ct{suffix}")
        assert_same(read_ct(tmp_path / f"ct{suffix}"), phantom())

    @pytest.mark.parametrize("join", [sitk.JoinSeries, sitk.Compose])
    def test_four_dimensions_are_refused(self, tmp_path, suffix, join):
        sitk.WriteImage(join([to_itk(phantom())] * 10), tmp_path / f"ct{suffix}")
        with pytest.raises(InputError, match="4-D, with 10 phases"):
            read_ct(tmp_path / f"ct{suffix}")

    @pytest.mark.parametrize("index", [0, slice(0, 1)])
    def test_one_slice_is_refused(self, tmp_path, suffix, index):
        sitk.WriteImage(to_itk(phantom())[:, :, index], tmp_path / f"ct{suffix}")
        with pytest.raises(InputError, match="a volume is needed"):
            read_ct(tmp_path / f"ct{suffix}")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.99])
def test_a_truncated_file_is_refused_and_nothing_else_is_printed(tmp_path, capfd, suffix, compressed, share):
    path = write(phantom(), tmp_path / f"ct{suffix}", compressed)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match="truncated"):
        read_ct(path)
    assert capfd.readouterr() == ("", "")


def test_a_changed_byte_in_a_compressed_nifti_is_noticed(tmp_path):
    data = bytearray(gzip.compress(write(phantom(), tmp_path / "ct.nii").read_bytes(), compresslevel=0))
    data[5000] ^= 1
    (tmp_path / "ct.nii.gz").write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_ct(tmp_path / "ct.nii.gz")


# The sizes, types, voxel sizes, offset, scale, units and positions. NIfTI has no checksum to tell a wrong one by.
MEANINGFUL_BYTES = {*range(40, 56), *range(70, 74), *range(76, 120), UNITS, *range(252, 328)}


@pytest.mark.slow
def test_a_damaged_nifti_header_gives_a_volume_or_a_message(tmp_path):
    ct = phantom(GRID.crop((slice(0, 4), slice(0, 16), slice(0, 16))))
    path = write(ct, tmp_path / "ct.nii")
    sound, refused = path.read_bytes(), set()
    for offset, value in itertools.product(range(348), (0, 127, 255)):
        path.write_bytes(sound[:offset] + bytes([value]) + sound[offset + 1 :])
        try:
            scan = read_ct(path)
        except InputError as error:
            refused.add(offset)
            assert re.fullmatch(r"[^\n]+\. [A-Z][^\n]+\.", str(error)), "one line, with a cause and a remedy"  # noqa: PT017
            continue
        assert np.isfinite(scan.ct.grid.affine).all()
        if offset not in MEANINGFUL_BYTES:
            assert_same(scan, ct)
        elif offset >= QFORM_CODE:  # the file states its position twice, so damage to one of them shows
            assert np.array_equal(scan.ct.array, ct.array)
            assert scan.warnings or np.allclose(scan.ct.grid.affine, ct.grid.affine, atol=0.03)
    assert {DIM, DIM + 3, 70, 344, 345, 346} <= refused <= MEANINGFUL_BYTES | {*range(4), *range(344, 348)}


@pytest.mark.parametrize(
    ("suffix", "line"), [(".mha", rb"ElementSpacing.*\n"), (".mhd", rb"ElementSpacing.*\n"), (".nrrd", rb"space.*\n")]
)
def test_a_file_without_a_voxel_size_is_refused(tmp_path, suffix, line):
    path = write(phantom(), tmp_path / f"ct{suffix}")
    data = path.read_bytes()
    path.write_bytes(re.sub(line, b"", data[:600]) + data[600:])
    for read in (read_ct, read_segments):
        with pytest.raises(InputError, match="does not state its voxel size"):
            read(path)


def test_a_nrrd_in_another_unit_is_refused(tmp_path):
    path = write(phantom(), tmp_path / "ct.nrrd")
    path.write_bytes(path.read_bytes().replace(b"space origin", b'space units: "cm" "cm" "cm"\nspace origin', 1))
    with pytest.raises(InputError, match="voxel size in cm"):
        read_ct(path)


def test_a_bzip2_nrrd_is_read_and_an_unknown_compression_is_named(tmp_path):
    path = write(phantom(), tmp_path / "ct.nrrd")
    header, voxels = path.read_bytes().split(b"\n\n", 1)
    packed = header.replace(b"encoding: raw", b"encoding: bzip2") + b"\n\n" + bz2.compress(voxels)
    path.write_bytes(packed)
    assert_same(read_ct(str(path)), phantom())
    for data, cause in ((packed[:-99], "truncated"), (packed.replace(b"bzip2", b"zstd"), r"compression.*\(zstd\)")):
        path.write_bytes(data)
        with pytest.raises(InputError, match=cause):
            read_ct(path)


def test_a_scan_past_the_size_limit_is_refused_from_its_header(tmp_path):
    patch(write(phantom(), tmp_path / "ct.nii"), DIM, "<4h", 3, 9000, 9000, 9000)
    (tmp_path / "ct.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n"
    )
    for name in ("ct.nii", "ct.nrrd"):
        with pytest.raises(InputError, match="9000 x 9000 x 9000 voxels, over the limit"):
            read_ct(tmp_path / name)


def test_a_missing_path_or_an_unknown_format_is_named(tmp_path):
    (tmp_path / "ct.png").write_bytes(b"\x89PNG")
    for name, cause in (("absent.nii", "No such file"), ("ct.png", "not NIfTI, NRRD"), ("", "no DICOM")):
        with pytest.raises(InputError, match=cause):
            read_ct(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "case"), [("a.1.2.nii.gz", "a.1.2"), ("B.NII.GZ", "B"), ("c.seg.nrrd", "c"), ("1.2.840", "1.2.840")]
)
def test_a_case_name_loses_only_the_image_extensions(name, case):
    assert case_name(Path("folder", name)) == case


@pytest.mark.slow
def test_a_nifti_is_read_without_loading_the_slow_libraries(tmp_path):
    script = (
        "import sys, pathlib; from LungCancerSegLib.files import ct;"
        "import LungCancerSegLib.files.contours.labelmaps; ct.read_ct(pathlib.Path(sys.argv[1]));"
        "print({'highdicom', 'SimpleITK', 'scipy.ndimage'} & set(sys.modules))"
    )
    path = write(phantom(), tmp_path / "ct.nii.gz")
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == "set()"
