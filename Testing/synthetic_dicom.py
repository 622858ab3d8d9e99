"""Small CTs and structure sets, written as scanners and planning systems write them."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

PATIENT_NAME = "Müller^Erika"
GRID = Grid.axial((12, 48, 64), (3, 1.25, 0.9765625), (-31.51171875, -140.123456789, -20.5))


def item(**attributes):
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def phantom(grid=GRID, seed=0):
    """Noisy tissue in air with an off-centre lung, so that no two slices and no two flips are alike."""
    _, rows, columns = grid.shape
    hu = np.full(grid.shape, -1000)
    hu[:, rows // 8 : -rows // 8, columns // 8 : -columns // 8] = 30
    hu[:, rows // 4 : rows // 2, columns // 4 : columns // 2] = -850
    return Volume((hu + np.random.default_rng(seed).integers(-20, 20, grid.shape)).astype(np.int16), grid)


def turned(grid, degrees, axis="x"):
    """The grid rotated about an axis through its first voxel."""
    from scipy.spatial.transform import Rotation

    affine = grid.affine.copy()
    affine[:3, :3] = Rotation.from_euler(axis, degrees, degrees=True).as_matrix() @ affine[:3, :3]
    return Grid(grid.shape, affine)


def tilted(grid, degrees):
    """As with gantry tilt: the slices lean, and the couch still moves along z."""
    affine = turned(grid, degrees).affine
    affine[:, 0] = grid.affine[:, 0]
    return Grid(grid.shape, affine)


def ct_slices(ct, **attributes):
    """One dataset for each slice of a volume in HU. The attributes override the usual ones."""
    steps = ct.grid.affine[:3, :3].T
    spacing = ct.grid.spacing_mm
    common = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": PATIENT_NAME,
        "PatientID": "P-17",
        "StudyDate": "20200102",
        "StudyTime": "120000",
        "StudyID": "1",
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": uid.generate_uid(),
        "SeriesNumber": 2,
        "SliceThickness": decimals([spacing[0]])[0],
        "PixelSpacing": decimals(spacing[1:]),
        "ImageOrientationPatient": decimals([*steps[2] / spacing[2], *steps[1] / spacing[1]]),
        "Rows": ct.grid.shape[1],
        "Columns": ct.grid.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    } | attributes
    slices = []
    for number, plane in enumerate(ct.array):
        image = item(**common, SOPInstanceUID=uid.generate_uid(), InstanceNumber=number + 1)
        image.ImagePositionPatient = decimals(ct.grid.to_lps((number, 0, 0)))
        store(image, plane)
        slices.append(image)
    return slices


def store(image, hu):
    """Sets the pixels, by the image's own rescale and sign."""
    stored = np.rint((hu - float(image.RescaleIntercept)) / float(image.RescaleSlope))
    image.add_new("PixelData", "OW", stored.astype("<i2" if image.PixelRepresentation else "<u2").tobytes())


def enhanced(slices):
    """The slices as one enhanced multi-frame image."""
    per_frame = ("ImagePositionPatient", "RescaleSlope", "RescaleIntercept", "ImageOrientationPatient", "PixelSpacing")
    first, image = slices[0], Dataset()
    image.update(
        {element.tag: element for element in first if element.keyword not in (*per_frame, "PixelData", "SOPClassUID")}
    )
    image.SOPClassUID, image.NumberOfFrames = uid.EnhancedCTImageStorage, len(slices)
    image.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness)],
        )
    ]
    image.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=frame.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                item(RescaleSlope=frame.RescaleSlope, RescaleIntercept=frame.RescaleIntercept)
            ],
        )
        for frame in slices
    ]
    image.add_new("PixelData", "OW", b"".join(frame.PixelData for frame in slices))
    return image


def structure_set(slices, rois):
    """`rois` maps each name to its polygons in LPS mm. One point makes a POINT contour."""
    ct = slices[0]
    images = [item(ReferencedSOPClassUID=s.SOPClassUID, ReferencedSOPInstanceUID=s.SOPInstanceUID) for s in slices]
    series = item(SeriesInstanceUID=ct.SeriesInstanceUID, ContourImageSequence=images)
    study = item(ReferencedSOPInstanceUID=ct.StudyInstanceUID, RTReferencedSeriesSequence=[series])
    frame = ct.FrameOfReferenceUID
    return item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        PatientID=ct.PatientID,
        ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])],
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for number, name in enumerate(rois, 1)
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=number, ContourSequence=[_contour(polygon) for polygon in polygons])
            for number, polygons in enumerate(rois.values(), 1)
        ],
    )


def rectangle(grid, number, rows, columns):
    """The outline in LPS mm of `array[number, slice(*rows), slice(*columns)]`."""
    (top, bottom), (left, right) = np.subtract(rows, 0.5), np.subtract(columns, 0.5)
    return grid.to_lps([(number, top, left), (number, top, right), (number, bottom, right), (number, bottom, left)])


def save(dataset, path, syntax=uid.ExplicitVRLittleEndian):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not hasattr(dataset, "file_meta"):
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def save_all(datasets, folder, prefix="CT", syntax=uid.ExplicitVRLittleEndian):
    for number, dataset in enumerate(datasets):
        save(dataset, folder / f"{prefix}{number}.dcm", syntax)
    return folder


def write_ct(folder, ct=None, **attributes):
    """Writes a volume in HU, or the phantom, as a DICOM series, and returns the folder."""
    return save_all(ct_slices(ct or phantom(), **attributes), folder)


def decimals(values):
    return [f"{round(float(value), 9):.10g}" for value in values]


def _contour(points):
    kind = "POINT" if len(points) == 1 else "CLOSED_PLANAR"
    return item(ContourGeometricType=kind, NumberOfContourPoints=len(points), ContourData=decimals(np.ravel(points)))
