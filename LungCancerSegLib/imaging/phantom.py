"""A generated chest with one tumour, for the demo and for self-tests."""

import numpy as np

from LungCancerSegLib.imaging.grid import Grid
from LungCancerSegLib.imaging.volume import Volume

TUMOUR_CENTRE_LPS_MM = (-78.0, 12.0, 22.0)

_GRID = Grid.axial((100, 176, 240), (2.5, 1.5, 1.5), (-179.25, -131.25, -123.75))
_NOISE_HU = 12


def chest_phantom() -> tuple[Volume, Volume]:
    """The CT in int16 HU, and the cropped mask of its tumour, which lies in the right lung."""
    axes = zip(_GRID.affine[2::-1, 3].tolist(), _GRID.shape, _GRID.spacing_mm.tolist(), strict=True)
    z, y, x = np.ix_(*(origin + np.arange(size, dtype=np.float32) * spacing for origin, size, spacing in axes))

    def ellipsoid(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        return np.asarray(sum(((axis - c) / r) ** 2 for axis, c, r in zip((x, y, z), centre, radii, strict=True)) <= 1)

    tube, (tumour_x, tumour_y, tumour_z) = np.inf, TUMOUR_CENTRE_LPS_MM
    tumour = ellipsoid(TUMOUR_CENTRE_LPS_MM, (16, 13, 14))
    tumour |= ellipsoid((tumour_x + 7, tumour_y - 7, tumour_z + 4), (9, 9, 9))
    chest_wall = ellipsoid((0, 0, 0), (146, 100, tube))
    ribs = chest_wall & ~ellipsoid((0, 0, 0), (139, 93, tube)) & ((z + 0.25 * y) % 26 < 10)
    hu = np.full(_GRID.shape, -1000, np.int16)
    for shape, value in (
        (ellipsoid((0, 0, 0), (168, 118, tube)), -100),
        (ellipsoid((0, 0, 0), (156, 108, tube)), 45),
        (ribs, 500),
        (ellipsoid((-72, 2, 0), (54, 74, 104)) | ellipsoid((72, 2, 0), (54, 74, 104)), -840),
        (ellipsoid((14, -32, -38), (52, 44, 50)), 40),
        (ellipsoid((0, 66, 0), (18, 17, tube)), 380),
        (ellipsoid((0, -6, 0), (8, 8, tube)) & (z > 30), -1000),
        (tumour, 35),
    ):
        hu[shape] = value
    hu += (np.random.default_rng(0).standard_normal(hu.shape, np.float32) * _NOISE_HU).astype(np.int16)
    return Volume(hu.clip(min=-1024), _GRID), Volume(tumour, _GRID).trimmed()
