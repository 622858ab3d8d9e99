"""Small PETs with known SUV, written as scanners write them."""

import numpy as np
from pydicom import uid
from synthetic_dicom import ct_slices, enhanced, item, save_all

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

PET_GRID = Grid.axial((6, 8, 10), (4, 5, 5), (-22.5, -17.5, -10))
F18_S, DOSE_BQ, WEIGHT_KG = 6586.2, 368.08e6, 70
TRACER_KEYWORDS = ("Radiopharmaceutical", "Radionuclide")


def reference_suv():
    """1 with a hot voxel of 4 and a cold one of 0.2, as in the IBSI's objects."""
    suv = np.ones(PET_GRID.shape)
    suv[1, 2, 3], suv[4, 5, 7] = 4, 0.2
    return Volume(suv, PET_GRID)


def bq_ml(delay_s=3600, half_life_s=F18_S):
    """The activity that is an SUV of 1, so long after the injection."""
    return DOSE_BQ * 2 ** (-np.asarray(delay_s) / half_life_s) / (1000 * WEIGHT_KG)


def pet_slices(suv=None, per_suv=None, private=None, **attributes):
    """Injected at 10:00 and scanned at 11:00, unless the attributes say otherwise. Each slice has a slope of its own.

    `per_suv` is the value that stands for an SUV of 1. It, and any attribute given as a tuple, may have one value for
    each half of the slices. None leaves an attribute out. `private` has a VR and a value for each tag.
    """
    suv = suv or reference_suv()
    usual = {
        "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
        "Modality": "PT",
        "Manufacturer": "Synthetic",
        "PatientWeight": WEIGHT_KG,
        "PatientSize": 1.75,
        "PatientSex": "M",
        "Units": "BQML",
        "CorrectedImage": ["DECY", "ATTN"],
        "DecayCorrection": "START",
        "SeriesDate": "20250101",
        "SeriesTime": "110000",
        "AcquisitionDate": "20250101",
        "AcquisitionTime": "110000.00",
        "ActualFrameDuration": 300_000,
        "FrameReferenceTime": 149_605,
        "RadiopharmaceuticalStartDateTime": "20250101100000",
        "RadiopharmaceuticalStartTime": "100000",
        "RadionuclideTotalDose": DOSE_BQ,
        "RadionuclideHalfLife": F18_S,
        "RescaleIntercept": 0,
    }
    slices = ct_slices(suv.with_array(np.zeros(suv.grid.shape)))
    for number, (image, plane) in enumerate(zip(slices, suv.array, strict=True)):
        half, tracer = 2 * number // len(slices), item()
        values = plane * np.broadcast_to(bq_ml() if per_suv is None else per_suv, 2)[half]
        image.RescaleSlope = f"{max(values.max(), 1e-9) / 60_000:.8g}"
        image.PixelData = np.rint(values / float(image.RescaleSlope)).astype("<u2").tobytes()
        image.RadiopharmaceuticalInformationSequence = [tracer]
        for keyword, given in (usual | attributes).items():
            value = given[half] if isinstance(given, tuple) else given
            is_tracers = keyword.startswith(TRACER_KEYWORDS) and not keyword.endswith("InformationSequence")
            if value is not None:
                setattr(tracer if is_tracers else image, keyword, value)
            elif keyword in image:
                delattr(image, keyword)
        for tag, (vr, value) in (private or {}).items():
            image.add_new(tag, vr, value)
    return slices


def enhanced_pet(slices, unit, frame_contents=({}, {}), **attributes):
    """One multi-frame image without the classic attributes. `frame_contents` are for each half of the slices."""
    image = enhanced(slices)
    image.SOPClassUID = uid.EnhancedPETImageStorage
    for keyword in ("Units", "DecayCorrection", "CorrectedImage", "AcquisitionTime", "ActualFrameDuration"):
        delattr(image, keyword)
    image.update(item(AttenuationCorrected="YES", **attributes))
    for number, (groups, frame) in enumerate(zip(image.PerFrameFunctionalGroupsSequence, slices, strict=True)):
        groups.FrameContentSequence = [item(**frame_contents[2 * number // len(slices)])]
        code = item(CodeValue=unit, CodingSchemeDesignator="UCUM")
        groups.RealWorldValueMappingSequence = [
            item(
                RealWorldValueSlope=float(frame.RescaleSlope),
                RealWorldValueIntercept=0.0,
                MeasurementUnitsCodeSequence=[code],
            )
        ]
    return image


def write_pet(folder, suv=None, **attributes):
    return save_all(pet_slices(suv, **attributes), folder, "PT")


def hot_spot(grid, centre_lps_mm, width_mm, peak=10.0, background=0.0):
    """A Gaussian, which falls to the share s of its height at width_mm * sqrt(-2 ln s)."""
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    squared = np.square((points - centre_lps_mm) / width_mm).sum(axis=-1)
    return Volume((background + (peak - background) * np.exp(-squared / 2)).astype(np.float32), grid)
