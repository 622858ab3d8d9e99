"""Taking a mask apart."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from LungCancerSegLib.imaging.volume import Volume, nonzero_box

_TOUCHING = np.ones((3, 3, 3), bool)


def components(mask: Volume) -> Iterator[Volume]:
    """The cropped 3-D connected components. Voxels that touch at a face, an edge or a corner are connected."""
    occupied = nonzero_box(mask.array)
    if occupied is not None:
        mask = mask.crop(occupied)
        labels, _ = ndimage.label(mask.array, _TOUCHING)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            yield Volume(labels[box] == label, mask.grid.crop(box))
