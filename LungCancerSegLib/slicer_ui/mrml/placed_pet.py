"""A PET's SUV where it is seen to lie on a CT, under whatever transforms the two have."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from LungCancerSegLib.analysis.uptake import MARGIN_VOXELS, Uptake, uptake_of
from LungCancerSegLib.files.pet_calibration import PetCalibration
from LungCancerSegLib.imaging.boxes import holds, widened
from LungCancerSegLib.imaging.grid import RAS_LPS, Grid
from LungCancerSegLib.imaging.smoothing import along_axes, tent_weights
from LungCancerSegLib.imaging.volume import Volume
from LungCancerSegLib.review.export.pet_figures import Alignment, PetFigures
from LungCancerSegLib.review.listing import Listing
from LungCancerSegLib.slicer_ui.mrml.geometry import all_from_world_ras
from LungCancerSegLib.slicer_ui.mrml.pet_nodes import voxels_of, voxels_stamp
from LungCancerSegLib.slicer_ui.mrml.scene import Node

_FITTING_POINTS, _WARP_POINTS = 4, 12
"""Points along each axis. A warp can be slow to evaluate, and is smooth at the scale of a lesion."""


class PlacedPet:
    def __init__(self, node: Node, ct_node: Node, calibration: PetCalibration, alignment: Alignment) -> None:
        self.node, self.ct_node, self.calibration, self.alignment = node, ct_node, calibration, alignment
        self._placement: object = None
        self._uptakes: WeakKeyDictionary[Volume, Uptake] = WeakKeyDictionary()

    def uptake(self, mask: Volume) -> Uptake | None:
        """The SUV figures inside the mask, or None if it is empty."""
        if (placement := self._present_placement()) != self._placement:
            self._placement, self._uptakes = placement, WeakKeyDictionary()
        if mask not in self._uptakes and (uptake := uptake_of(mask, self.suv_around(mask))):
            self._uptakes[mask] = uptake
        return self._uptakes.get(mask)

    def figures(self, listing: Listing) -> PetFigures:
        measured = [(entry, uptake) for entry in listing.listed if (uptake := self.uptake(entry.mask))]
        warnings = (warning for entry, uptake in measured for warning in uptake.warnings(entry.label))
        uptakes = {entry.key: uptake for entry, uptake in measured}
        return PetFigures(
            self.alignment, self.calibration.is_declared, uptakes, (*self.calibration.warnings, *warnings)
        )

    def suv_at(self, world_ras_mm: Sequence[float]) -> float | None:
        """The SUV of the PET's voxel that is seen at this point, or None beyond the PET."""
        pet = voxels_of(self.node)
        voxels = np.rint(pet.grid.to_index(all_from_world_ras(self.node, [world_ras_mm]))).astype(np.int32)
        is_inside = holds(pet.grid.box_around(pet.grid), voxels)[0]
        return float(self.calibration.suv_at(pet.array, voxels)[0]) if is_inside else None

    def suv_around(self, mask: Volume) -> Volume:
        """The SUV near the mask in the CT's coordinates, NaN beyond the PET. A linear transform keeps its voxels.

        Under a warp, they lie where the nearest linear transform puts them, and each has the nearest voxel's value.
        """
        pet = voxels_of(self.node)
        points = _spread_over(mask.grid.crop(widened(mask.grid.box_around(mask.grid), 1)), _FITTING_POINTS)
        linear = np.eye(4)
        linear[:3] = np.linalg.lstsq(np.c_[points, np.ones(len(points))], self._in_pet(points))[0].T
        lattice = Grid(pet.grid.shape, np.linalg.solve(linear, pet.grid.affine))
        grid = lattice.crop(widened(lattice.box_around(mask.grid), MARGIN_VOXELS))
        coarse = pet.grid.to_index(self._in_pet(_spread_over(grid, _WARP_POINTS)))
        weights = [tent_weights(np.linspace(0, _WARP_POINTS - 1, size), _WARP_POINTS) for size in grid.shape]
        indices = [along_axes(along.reshape((_WARP_POINTS,) * 3), weights).ravel() for along in coarse.T]
        voxels = np.rint(indices).astype(np.int32).T
        inside = holds(pet.grid.box_around(pet.grid), voxels)
        suv = np.full(len(voxels), np.nan, np.float32)
        suv[inside] = self.calibration.suv_at(pet.array, voxels[inside])
        return Volume(suv.reshape(grid.shape), grid)

    def _in_pet(self, points_lps_mm: np.ndarray) -> np.ndarray:
        transform, given, moved = vtk.vtkGeneralTransform(), vtk.vtkPoints(), vtk.vtkPoints()
        parents = self.ct_node.GetParentTransformNode(), self.node.GetParentTransformNode()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, transform)
        given.SetData(numpy_support.numpy_to_vtk(points_lps_mm @ RAS_LPS[:3, :3], deep=True))
        moved.SetDataTypeToDouble()
        transform.TransformPoints(given, moved)
        return np.asarray(numpy_support.vtk_to_numpy(moved.GetData()) @ RAS_LPS[:3, :3])

    def _present_placement(self) -> object:
        parents = (node.GetParentTransformNode() for node in (self.node, self.ct_node))
        transforms = [parent and (parent.GetID(), parent.GetTransformToWorldMTime()) for parent in parents]
        return voxels_stamp(self.node), voxels_of(self.node).grid.affine.tobytes(), transforms


def _spread_over(grid: Grid, count: int) -> np.ndarray:
    """Points spread evenly from corner to corner, as [point, axis] in LPS mm."""
    axes = (np.linspace(0, size - 1, count) for size in grid.shape)
    return grid.to_lps(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3))
