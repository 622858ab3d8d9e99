"""The public sample patient, put into the scene."""

from dataclasses import replace
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from LungCancerSegLib.imaging.hounsfield import LUNG_WINDOW
from LungCancerSegLib.slicer_ui.mrml import geometry, mrml_keys, reference_nodes, segments, views
from LungCancerSegLib.slicer_ui.mrml.dicom_source import remember_files
from LungCancerSegLib.slicer_ui.mrml.patients import note_patient, patient_in
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.worker import jobs

_NAME = "LUNG1-001"


def cache_folder() -> Path:
    return Path(slicer.app.cachePath, "LungCancerSeg")


def add_to_scene(sample: jobs.Sample) -> Node:
    """Adds the sample, and returns its CT. The clinicians' contour is hidden, lest it be taken for the model's."""
    ct_node = geometry.add_ct(sample.ct, _NAME, LUNG_WINDOW)
    ct_node.SetAttribute(mrml_keys.DICOM_FOLDER, sample.dicom_folder)
    files = sorted(Path(sample.dicom_folder).glob("*.dcm"))
    remember_files(ct_node, [str(file) for file in files])
    note_patient(ct_node, patient_in(files[0]))
    reference = segments.add_segmentation(_("{ct} clinical").format(ct=ct_node.GetName()), ct_node)
    for segment in sample.segments:
        segments.write_mask(reference, segment.name, segment.mask, sample.ct.grid)
        in_scene = reference.GetSegmentation().GetSegment(segment.name)
        segments.describe(in_scene, replace(segment, colour=reference_nodes.COLOUR))
    reference.SetDisplayVisibility(False)
    views.show_ct(ct_node)
    return ct_node
