"""Real chests that breathe, or come back for another scan, by known deformations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from LungCancerSegLib.analysis.contours import components
from LungCancerSegLib.analysis.measurements import centroid_lps_mm, volume_cm3
from LungCancerSegLib.files.contours.read_segments import joined_mask, read_segments
from LungCancerSegLib.files.ct import read_ct
from LungCancerSegLib.imaging.anatomy import find_chest
from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.region import Region
from LungCancerSegLib.imaging.resample import resample
from LungCancerSegLib.imaging.smoothing import along_axes, tent_weights
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.motion.carried import needed_part
from LungCancerSegLib.motion.template import moved

PHASES = 10
PLACES = ("as found", "chest wall", "diaphragm", "beside collapse")
CHANGES = ("same", "shrunk", "grown", "half gone", "new lobe", "gone")
NOISE_HU = 25


@dataclass(frozen=True, eq=False)
class Patient:
    """`depth_mm` is the coarse signed distance from the inside of the rib cage, which is positive within it."""

    name: str
    place: str
    ct: Volume
    tumour: Volume
    depth_mm: Volume
    midline_x_mm: float


@dataclass(frozen=True, eq=False)
class Picture:
    """`truth` is the share of each voxel that the tumour fills. With a sorting artefact, `real` is where it was."""

    ct: Volume
    truth: Volume
    real: Volume | None = None

    @property
    def mask(self) -> Volume:
        return self.truth.with_array(self.truth.array >= 0.5).trimmed()


def patients(data: Path, split: str, rng: np.random.Generator) -> Iterator[Patient]:
    """Each chest with its own tumour, and with other patients' tumours of the same split set into hard places."""
    crops = sorted((data / "crops" / split / "images").iterdir())
    chests = sorted((data / "chests" / split / "images").iterdir())
    for number, image in enumerate(chests):
        ct = read_ct(image).ct.canonical()
        chest, own = find_chest(ct), _largest_label(image)
        if chest is None or chest.midline_x_mm is None:
            continue
        lungs = chest.lungs
        if own:
            lungs = lungs.with_array(lungs.array | resample(own, lungs.grid, "nearest").array)
        patient = Patient(image.name.split(".")[0], "as found", ct, own or lungs, _cage(lungs), chest.midline_x_mm)
        if own and volume_cm3(own) > 0.2:
            yield replace(patient, tumour=resample(own, Region.of(own.grid).on(ct.grid), "nearest"))
        places = PLACES[1:] if split == "test" else (PLACES[1 + number % 3],)
        for place in places:
            yield _implanted(replace(patient, place=place), chest.lungs, _donor(crops, rng), rng)


def breaths(patient: Patient, rng: np.random.Generator, artefacts: bool = False) -> list[Picture]:
    """Ten phases around the tumour. Phase 0 is the scan itself, at one end of the breath."""
    ct = needed_part(patient.ct, patient.tumour)
    head_mm = rng.uniform(10, 25) * rng.choice([-1, 1])
    main_mm = np.array([rng.uniform(-3, 3), rng.uniform(-0.3, 0.3) * head_mm, head_mm])
    loop_mm = np.array([rng.uniform(-1.5, 1.5), rng.uniform(-3, 3), 0])
    power, field = rng.uniform(1, 2), _Field(patient, ct.grid, rng)
    spoiled = rng.choice(range(2, PHASES - 1), 2, replace=False) if artefacts else ()
    pictures = []
    for phase in range(PHASES):
        angle = np.pi * phase / PHASES
        depth = 1 - abs(np.cos(angle)) ** (2 * power)
        shift_mm = depth * main_mm + np.sin(2 * angle) * loop_mm
        picture = field.picture(shift_mm, depth, np.sign(head_mm))
        if phase in spoiled:
            # The couch position above the tumour's centre caught a breath of another depth.
            other = field.picture(
                shift_mm + np.array([0, 0, rng.choice([-1, 1]) * rng.uniform(5, 9)]), depth, np.sign(head_mm)
            )
            picture = replace(picture, real=picture.mask)
            first = round(ct.grid.to_index(centroid_lps_mm(picture.mask))[0])
            slab = slice(first, first + round(20 / ct.grid.spacing_mm[0]))
            picture.ct.array[slab], picture.truth.array[slab] = other.ct.array[slab], other.truth.array[slab]
        pictures.append(replace(picture, ct=noisy(picture.ct, rng)))
    return pictures


def later_scan(patient: Patient, change: str, rng: np.random.Generator) -> Picture:
    """The whole chest in another breath, pose and frame, on other voxels, and with one of the `CHANGES`."""
    ct, centre = patient.ct, centroid_lps_mm(patient.tumour)
    size = {"shrunk": rng.uniform(0.6, 0.85), "grown": rng.uniform(1.2, 1.5)}.get(change, 1)
    if change in ("half gone", "new lobe", "gone"):
        patient = _repainted(patient, change)
    spacing_mm = np.array([rng.choice([2.0, 2.5, 3.0]), *[rng.uniform(1.1, 1.4)] * 2])
    region = Region.of(ct.grid)
    low_mm, high_mm = region.low_mm.copy(), region.high_mm.copy()
    if centre[2] > region.centre_mm[2]:
        low_mm[2] += rng.uniform(0, 80)
    else:
        high_mm[2] -= rng.uniform(0, 80)
    grid = Grid.axial((high_mm - low_mm)[::-1] / spacing_mm, spacing_mm, low_mm)
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(rng.uniform(-5, 5, 3), degrees=True).as_matrix()
    pose[:3, 3] = region.centre_mm - pose[:3, :3] @ region.centre_mm
    field = _Field(patient, Grid(grid.shape, pose @ grid.affine), rng, bend_mm=3.0)
    head_mm = rng.uniform(-15, 15)
    picture = field.picture(np.array([0, 0.2 * head_mm, head_mm]), 1, np.sign(head_mm), size)
    grid = moved(grid, rng.uniform(-400, 400, 3))
    return Picture(noisy(Volume(picture.ct.array, grid), rng), Volume(picture.truth.array * (change != "gone"), grid))


def noisy(ct: Volume, rng: np.random.Generator) -> Volume:
    noise = rng.standard_normal(ct.grid.shape, np.float32) * NOISE_HU
    return ct.with_array((ct.array + noise).clip(-1024, 3071).astype(np.int16))


class _Field:
    """Takes each voxel of the new picture to its place in the patient. What lies in the rib cage slides along it."""

    def __init__(self, patient: Patient, grid: Grid, rng: np.random.Generator, bend_mm: float = 1.0) -> None:
        self._patient, self._grid, self._steps = patient, grid, np.maximum(np.round(3 / grid.spacing_mm), 1)
        coarse = np.moveaxis(np.indices(np.ceil(grid.shape / self._steps).astype(int) + 1), 0, -1)
        self._points = grid.to_lps(coarse * self._steps)
        self._centre = centroid_lps_mm(patient.tumour)
        self._turn = Rotation.from_rotvec(rng.uniform(-4, 4, 3), degrees=True).as_matrix() - np.eye(3)
        self._stretch = rng.uniform(0.1, 0.4) / 100
        waves, offsets = rng.normal(0, 2 * np.pi / 150, (3, 3)), rng.uniform(0, 2 * np.pi, 3)
        self._bend_mm = bend_mm * np.sin(self._points @ waves + offsets)
        self._is_inside = resample(patient.depth_mm, grid, "linear", outside=None).array > 0
        x_mm, y_mm, _ = self._fine(self._points)
        middle_y_mm = centroid_lps_mm(patient.depth_mm.with_array(patient.depth_mm.array > 0))[1]
        self._is_inside &= (np.abs(x_mm - patient.midline_x_mm) > 25) | (y_mm < middle_y_mm + 20)  # the spine
        self._tumour = resample(patient.tumour, patient.ct.grid, "nearest").array.view(np.uint8)

    def picture(self, shift_mm: np.ndarray, depth: float, sign: float, size: float = 1) -> Picture:
        """`depth` runs from 0 to 1 through the breath. With a positive `sign`, it goes out."""
        points, patient = self._points, self._patient
        radius_mm, centre = _radius_mm(patient.tumour), self._centre[None]
        # A tumour is hard, so near the wall it follows the wall instead of being squeezed against it.
        hold = np.exp(-(((self._depth_mm(centre) - radius_mm).clip(min=0) / 40) ** 2))
        shift_mm = self._held(centre + shift_mm, centre, hold)[0] - self._centre
        offsets = points - self._centre - shift_mm
        near = np.exp(-(offsets**2).sum(axis=-1, keepdims=True) / (2 * 60**2))
        # The base of the lung moves farther than the apex, and the mediastinum less than either.
        share = (
            (1 - self._stretch * offsets[..., 2:]).clip(0.1, 1.4) * self._freedom(points) / self._freedom(self._centre)
        )
        inner = points - share.clip(max=1.4) * shift_mm + depth * (self._bend_mm + near * (offsets @ self._turn))
        wall = points + depth * self._bend_mm * np.array([0.5, 0.5, 0.3])
        inner = self._held(inner, wall, np.exp(-((self._depth_mm(wall) / 15) ** 2)))
        if size != 1:
            away = inner - self._centre
            beyond = (np.linalg.norm(away, axis=-1, keepdims=True) / (size * radius_mm)).clip(min=1.2) / 1.2
            inner = self._centre + away * (1 + (1 / size**3 - 1) / beyond**3) ** (1 / 3)
        inside, outside = (self._fine(patient.ct.grid.to_index(each)) for each in (inner, wall))
        indices = np.where(self._is_inside, inside, outside)
        hu = ndimage.map_coordinates(patient.ct.array, indices, np.float32, order=1, mode="nearest")
        hu += (hu + 1000).clip(0) * (0.15 * depth * sign) * ((-500 - hu) / 200).clip(0, 1)
        box = self._grid.clip(self._grid.box_around(Region.of(patient.tumour.grid).widened(45).on(patient.ct.grid)))
        truth = np.zeros(hu.shape, np.float32)
        truth[box] = ndimage.map_coordinates(self._tumour, indices[:, *box], np.float32, order=1)
        return Picture(Volume(hu, self._grid), Volume(truth, self._grid))

    def _held(self, points: np.ndarray, anchors: np.ndarray, hold: np.ndarray) -> np.ndarray:
        """Where `hold` is 1, the points are moved to lie as deep in the rib cage as their anchors."""
        goal_mm = self._depth_mm(points) * (1 - hold) + self._depth_mm(anchors) * hold
        for _ in range(3):
            here_mm = self._depth_mm(points)
            slope = np.stack([self._depth_mm(points + step) - here_mm for step in np.eye(3)], axis=-1)
            points = points + slope * (goal_mm - here_mm)[..., None]
        return points

    def _freedom(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(1 - 0.5 * np.exp(-(((points[..., :1] - self._patient.midline_x_mm) / 30) ** 2)))

    def _depth_mm(self, points: np.ndarray) -> np.ndarray:
        depth = self._patient.depth_mm
        indices = np.moveaxis(depth.grid.to_index(points), -1, 0)
        return np.asarray(ndimage.map_coordinates(depth.array, indices, order=1, mode="nearest"))

    def _fine(self, coarse: np.ndarray) -> np.ndarray:
        axes = zip(self._grid.shape, self._steps, coarse.shape, strict=False)
        matrices = [tent_weights(np.arange(size) / step, count) for size, step, count in axes]
        return np.stack([along_axes(coarse[..., axis], matrices) for axis in range(3)])


def _repainted(patient: Patient, change: str) -> Patient:
    """A change that no deformation explains, on the tumour's side that faces the most lung."""
    radius_mm, centre = _radius_mm(patient.tumour), centroid_lps_mm(patient.tumour)
    grid = Region.of(patient.tumour.grid).widened(radius_mm + 5).on(patient.ct.grid)
    hu, tumour = patient.ct.array.copy(), resample(patient.tumour, grid, "nearest").array
    near, away = hu[patient.ct.grid.box_around(grid)], grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre
    lung, rim = near < -600, ndimage.binary_dilation(tumour, iterations=2)
    side = away[lung & rim].mean(axis=0)
    side /= np.linalg.norm(side)
    if change == "new lobe":
        part = (np.linalg.norm(away - 1.1 * radius_mm * side, axis=-1) < 0.8 * radius_mm) & (near < -300)
        new_hu, tumour = 20, tumour | part
    else:
        part = rim & (tumour | (near < -100)) & ((away @ side > 0) | (change == "gone"))
        new_hu, tumour = -830, tumour if change == "gone" else tumour & ~part
    near[part] = new_hu
    return replace(patient, ct=patient.ct.with_array(hu), tumour=Volume(tumour, grid).trimmed())


def _radius_mm(tumour: Volume) -> float:
    return float(np.cbrt(volume_cm3(tumour) * 1000 * 3 / (4 * np.pi)))


def _largest_label(image: Path) -> Volume | None:
    mask = joined_mask(read_segments(image.parent.parent / "labels" / image.name))
    return max(components(mask), key=volume_cm3, default=None)


def _cage(lungs: Volume) -> Volume:
    """The hull of the lungs in each slice and in all those above it, so that it holds the diaphragm too."""
    inside, places = np.zeros(lungs.grid.shape, bool), np.moveaxis(np.indices(lungs.grid.shape[1:]), 0, -1)
    for number in reversed(range(len(inside))):
        points = np.argwhere(lungs.array[number] | inside[min(number + 1, len(inside) - 1)])
        if len(points) > 20:
            sides = ConvexHull(points, qhull_options="QJ").equations
            inside[number] = (places @ sides[:, :2].T + sides[:, 2]).max(axis=-1) < 0.01
    spacing_mm = lungs.grid.spacing_mm
    depth_mm = ndimage.distance_transform_edt(inside, spacing_mm) - ndimage.distance_transform_edt(~inside, spacing_mm)
    return lungs.with_array(ndimage.gaussian_filter(depth_mm + 5, 8 / spacing_mm).astype(np.float32))


def _donor(crops: list[Path], rng: np.random.Generator) -> tuple[Volume, Volume]:
    while True:
        image = crops[rng.integers(len(crops))]
        tumour = _largest_label(image)
        if tumour and 1 < volume_cm3(tumour) < 40:
            return read_ct(image).ct, tumour


def _implanted(patient: Patient, lungs: Volume, donor: tuple[Volume, Volume], rng: np.random.Generator) -> Patient:
    """The tumour is flattened against the wall or the dome. Collapse is a wedge of soft tissue that is left out."""
    ct, (donor_ct, tumour) = patient.ct, donor
    radius_mm = _radius_mm(tumour)
    solid = ndimage.binary_closing(lungs.array, iterations=2) | lungs.array
    points, depths_mm = lungs.grid.to_lps(np.argwhere(solid)), patient.depth_mm.array[solid]
    height = (points[:, 2] - points[:, 2].min()) / np.ptp(points[:, 2])
    aside = np.abs(points[:, 0] - patient.midline_x_mm) > 65
    if patient.place == "diaphragm":
        below = np.roll(solid, round(0.6 * radius_mm / lungs.grid.spacing_mm[0]) + 1, axis=0)[solid]
        fits = aside & ~below & (height < 0.5) & (height > 0.12) & (depths_mm > radius_mm + 12)
    else:
        wanted_mm = 4 + radius_mm * (0.5 if patient.place == "chest wall" else 2)
        fits = aside & (np.abs(depths_mm - wanted_mm) < 2) & (height > 0.35) & (height < 0.6)
    centre = rng.choice(points[fits])
    shift_mm = centre - centroid_lps_mm(tumour)
    grid = Region.around(centre, 6 * radius_mm + 20).on(ct.grid)
    box, hu = ct.grid.box_around(grid), ct.array.copy()
    share = resample(Volume(tumour.array, moved(tumour.grid, shift_mm)), grid, "linear").array
    texture = resample(Volume(donor_ct.array, moved(donor_ct.grid, shift_mm)), grid, "linear", outside=None).array
    room = ndimage.binary_closing(hu[box] < -300, np.ones((1, 5, 5))) | (hu[box] < -300)
    room &= resample(patient.depth_mm, grid, "linear").array > 0
    if patient.place == "beside collapse":
        away = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre
        along = away[..., 0] * np.sign(centre[0] - patient.midline_x_mm)
        wedge = (along > 0) & (np.hypot(away[..., 1], away[..., 2]) < 0.6 * radius_mm + 0.3 * along) & room
        hu[box] = np.maximum(hu[box], ndimage.gaussian_filter(np.where(wedge, 30.0, -1000.0), 0.5))
    hu[box] = np.where(room, np.maximum(hu[box], hu[box] + share * (texture.clip(max=80) - hu[box])), hu[box])
    implant = max(components(Volume((share >= 0.5) & room, grid)), key=volume_cm3)
    return replace(patient, ct=ct.with_array(hu), tumour=implant)
