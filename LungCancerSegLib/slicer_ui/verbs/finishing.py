"""Comparing and exporting."""

from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path

from LungCancerSegLib.review.export.contour_checks import Concern
from LungCancerSegLib.review.export.details import DicomFormat, ExportOptions
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.verbs.core import LogicCore


class FinishingVerbs(LogicCore):
    def compare_with(self, segmentation_node: Node, segment_ids: Sequence[str] = ()) -> bool:
        """The scores follow in `current.reference.comparison`. None as the node ends the comparison."""
        return self._scene.change(lambda opened: opened.reference.choose(segmentation_node, segment_ids))

    def export(
        self,
        folder: str | PathLike[str],
        dicom_formats: Sequence[DicomFormat] = (),
        dicom_folder: str | PathLike[str] | None = None,
        accept_loss: bool = False,
        *,
        into: str | PathLike[str] | None = None,
        acknowledged: Collection[Concern] | None = (),
        with_phases: bool = False,
    ) -> bool:
        """Into a new folder under this one. `dicom_folder` is needed only if Slicer does not know the CT's files.

        `into` is a structure set to extend a copy of. Concerns that are not `acknowledged` stop the export, and are
        then in `concerns`. With None, they are only recorded, as not acknowledged.
        `with_phases` adds each phase's accepted GTVs to the IGTVs of a 4D-CT, each on its own series.
        """
        options = ExportOptions(
            parent_folder=str(Path(folder)),
            dicom_formats=tuple(dicom_formats),
            dicom_folder=str(Path(dicom_folder)) if dicom_folder else "",
            accept_loss=accept_loss,
            into=str(Path(into)) if into else "",
            acknowledged=None if acknowledged is None else tuple(acknowledged),
            with_phases=with_phases,
        )
        return self._prompts.allow_change() and self._exporting.export(options)

    def dismiss_concerns(self) -> None:
        self._exporting.dismiss_concerns()
