import ast
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from shapes import from_itk
from synthetic_dicom import GRID, phantom, tilted, turned

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.labelmaps import write_nifti_mask, write_seg_nrrd
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.itk import to_itk
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.imaging.volume import Volume

TERMINOLOGY = "List~SCT^49755003^Morphologically Altered Structure~SCT^108369006^Neoplasm~^^~Anatomy~^^~^^"
GRIDS = [GRID, tilted(GRID, 15), turned(GRID, 30, "z"), Grid(GRID.shape, GRID.affine[:, [2, 0, 1, 3]] * (1, -1, 1, 1))]


def box(grid, *spans):
    part = grid.crop(tuple(slice(*span) for span in spans))
    return Volume(np.ones(part.shape, bool), part)


def whole(segments, grid):
    return [resample(segment.mask, grid, "nearest").array for segment in segments]


def overlapping(grid):
    return [
        Segment("Lung", box(grid, (1, 9), (5, 30), (7, 40)), (0.1, 0.2, 0.3)),
        Segment("GTV é 肺: a|b\\c", box(grid, (3, 5), (8, 12), (30, 50)), (1.0, 0.5, 0.0), "edited", TERMINOLOGY),
        Segment("Node", box(grid, (11, 12), (40, 48), (0, 3)), provenance="unreviewed"),
    ]


spans = st.tuples(st.integers(-3, 12), st.integers(1, 9)).map(lambda span: (span[0], sum(span)))


@pytest.mark.slow
@given(boxes=st.lists(st.tuples(spans, spans, spans), max_size=5), grid=st.sampled_from(GRIDS))
def test_any_segments_come_back_as_they_lay_on_the_grid(tmp_path_factory, boxes, grid):
    segments = [Segment(f"S{number}", box(grid, *spans)) for number, spans in enumerate(boxes)]
    path = tmp_path_factory.mktemp("out") / "s.seg.nrrd"
    write_seg_nrrd(path, segments, grid)
    assert np.array_equal(whole(read_segments(path), grid), whole(segments, grid))


def test_names_colours_provenance_and_terminology_come_back(tmp_path):
    segments = [*overlapping(GRID), Segment("Two\nlines", box(GRID, (0, 1), (0, 1), (0, 1)))]
    write_seg_nrrd(tmp_path / "s.seg.nrrd", segments, GRID)
    described = [
        [(s.name, s.colour, s.provenance, s.terminology) for s in group]
        for group in (segments, read_segments(tmp_path / "s.seg.nrrd"))
    ]
    assert described[0] == described[1]


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("count", [0, 3, 300])
def test_segments_that_do_not_overlap_are_one_layer_labelled_by_position(tmp_path, grid, count):
    places = np.unravel_index(np.arange(count) * 97, grid.shape)
    segments = [
        Segment("S", box(grid, *((index, index + 1) for index in place))) for place in zip(*places, strict=True)
    ]
    write_seg_nrrd(tmp_path / "s.seg.nrrd", segments, grid)
    labels = from_itk(sitk.ReadImage(tmp_path / "s.seg.nrrd"))
    assert labels.grid.matches(grid)
    assert labels.array[places].tolist() == list(range(1, count + 1))
    assert np.count_nonzero(labels.array) == count


@pytest.mark.parametrize("name", ["mask.nii", "mask.nii.gz"])
@pytest.mark.parametrize("grid", GRIDS)
def test_a_nifti_mask_covers_the_whole_grid(tmp_path, name, grid):
    segment = overlapping(grid)[1]
    write_nifti_mask(tmp_path / name, segment.mask, grid)
    assert np.array_equal(whole(read_segments(tmp_path / name), grid), whole([segment], grid))
    if grid is not GRIDS[1]:
        theirs = from_itk(sitk.ReadImage(tmp_path / name))
        assert theirs.grid.matches(grid)
        assert np.array_equal([theirs.array], whole([segment], grid))


@pytest.mark.parametrize("name", ["s.seg.nrrd", "mask.nii.gz"])
def test_equal_contours_give_equal_files_whenever_they_are_written(tmp_path, monkeypatch, name):
    paths, segments = [tmp_path / f"{number}{name}" for number in (1, 2)], overlapping(GRID)
    for seconds, path in enumerate(paths):
        monkeypatch.setattr("time.time", lambda seconds=seconds: seconds)
        if name.endswith(".nrrd"):
            write_seg_nrrd(path, segments, GRID)
        else:
            write_nifti_mask(path, segments[1], GRID)
    assert paths[0].read_bytes() == paths[1].read_bytes()


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_each_value_of_a_label_volume_is_a_segment(tmp_path, dtype):
    labels = np.zeros(GRID.shape, dtype)
    labels[1, 2:4, 3], labels[5, 6, 7] = 255, 2
    sitk.WriteImage(to_itk(Volume(labels, GRID)), tmp_path / "labels.mha")
    segments = read_segments(tmp_path / "labels.mha")
    assert [(s.name, s.mask.grid.shape) for s in segments] == [("Label 2", (1, 1, 1)), ("Label 255", (1, 2, 1))]


@pytest.mark.parametrize(
    "values",
    [phantom().array, phantom().array + 1024, np.full(GRID.shape, 0.7)],
    ids=["CT", "stored CT", "probabilities"],
)
def test_an_image_is_not_taken_for_labels(tmp_path, values):
    sitk.WriteImage(to_itk(Volume(values, GRID)), tmp_path / "image.nii")
    with pytest.raises(InputError, match="not labels"):
        read_segments(tmp_path / "image.nii")


@pytest.mark.slow
class TestInSlicer:
    """Through Slicer's own reader and writer, in a process of their own so that any VTK error shows."""

    SCRIPT = """
import sys, slicer
scene = slicer.vtkMRMLScene()
for path in sys.argv[1:]:
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(path)
    assert storage.ReadData(node)
    segmentation = node.GetSegmentation()
    segments = map(segmentation.GetNthSegment, range(segmentation.GetNumberOfSegments()))
    print(ascii([(s.GetName(), s.GetColor(), s.GetTerminology()) for s in segments if s.GetName() != "Lung"]))
    storage.SetCropToMinimumExtent(path.endswith(("1.seg.nrrd", "3.seg.nrrd")))
    assert not segmentation.GetNumberOfSegments() or storage.WriteData(node)
"""

    def test_slicer_reads_our_files_and_we_read_what_it_saves(self, tmp_path):
        cases = {tmp_path / f"{number}.seg.nrrd": (overlapping(grid), grid) for number, grid in enumerate(GRIDS)}
        cases |= {tmp_path / "flat.seg.nrrd": (overlapping(GRID)[1:], GRID), tmp_path / "none.seg.nrrd": ([], GRID)}
        for path, (segments, grid) in cases.items():
            write_seg_nrrd(path, segments, Scan(phantom(grid)))
        done = subprocess.run([sys.executable, "-c", self.SCRIPT, *cases], capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        for line, (path, (segments, grid)) in zip(done.stdout.splitlines(), cases.items(), strict=True):
            assert ast.literal_eval(line)[:1] == [(s.name, s.colour, s.terminology) for s in segments if s.terminology]
            back = read_segments(path)
            assert [(s.name, s.provenance) for s in back] == [(s.name, s.provenance) for s in segments]
            assert np.array_equal(whole(back, grid), whole(segments, grid))
            assert {segment.scan_sha256 for segment in back} <= {phantom(grid).sha256()}
