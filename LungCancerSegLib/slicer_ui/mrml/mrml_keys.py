"""Every attribute and node reference that the module writes into a scene. Saved scenes hold these, so never change one.

The tags on segments are in `files/contours/tags.py`.
"""

# On the hidden node of a review. Its references are the `Link`s of `review_node.py`.
IS_REVIEW = "LungCancerSeg.Review"
FRAME = "LungCancerSeg.Frame"
IMAGE = "LungCancerSeg.Image"
SELECTED = "LungCancerSeg.Selected"
SEGMENTATION_DEFERRED = "LungCancerSeg.SegmentationPutOff"
REFERENCE_SEGMENTS = "LungCancerSeg.ReferenceSegments"
REFERENCE_USE = "LungCancerSeg.ReferenceUse"

# On a volume, for what its files said. A saved scene may be opened where they are not.
PATIENT_ID = "LungCancerSeg.PatientID"
PATIENT_NAME = "LungCancerSeg.PatientName"
MODALITY = "LungCancerSeg.Modality"
FRAME_UID = "LungCancerSeg.FrameUid"
DATE = "LungCancerSeg.Date"
DICOM_FOLDER = "LungCancerSeg.DicomFolder"
DICOM_FILES = "LungCancerSeg.DicomFiles"
STRAIGHTENED_COPY_ROLE = "LungCancerSeg.Straightened"

# On the volumes of a 4D-CT
IS_COMPUTED = "LungCancerSeg.Computed"
PHASE_LABEL = "LungCancerSeg.Phase"
READ_TOGETHER = "LungCancerSeg.Reading"

# On a PET. The references lead to CTs.
SUV_CALIBRATION = "LungCancerSeg.Suv"
CHOSEN_FOR_ROLE = "LungCancerSeg.ChosenFor"
CONFIRMED_FOR_ROLE = "LungCancerSeg.AlignedWith"
REGISTERED_TO_ROLE = "LungCancerSeg.RegisteredTo"

# On a reference segmentation, or on its display node
OPENED_FROM = "LungCancerSeg.OpenedFrom"
CONTENTS_AS_OPENED = "LungCancerSeg.ContentsAsOpened"
SHARED_TRANSFORM_ROLE = "LungCancerSeg.SharedTransform"
SHARED_GRID = "LungCancerSeg.SharedGrid"
OWN_LOOK = "LungCancerSeg.OwnLook"

# On Segment Editor's node
USERS_OVERWRITE_MODE = "LungCancerSeg.UsersOverwriteMode"
