"""The area of interest, laid over each scene's pixels."""

import numpy as np
import shapely

from rsic_batch.scenes.georeference import Georeference, footprints
from rsic_batch.scenes.grid import Boxes

_SIDE_PARTS = 200  # A straight side in one CRS is a curve in another.


def aoi_in_pixels(
    aoi: shapely.Geometry, georeference: Georeference, box: Boxes
) -> shapely.Geometry:
    """The part of the area on a scene, as polygons in its columns and rows. It may be empty."""
    outline = footprints(georeference, box[None])[0]
    # Only nearby places have a meaning in the scene's CRS. The margin covers the outline's chords.
    nearby = shapely.intersection(aoi, outline.buffer(outline.length / 1000))
    middle = (box[2] / 2, box[3] / 2)

    def to_pixels(points: np.ndarray) -> np.ndarray:
        pixels = georeference.to_pixels(points[:, 0], points[:, 1], near=middle)
        return np.asarray(pixels)

    if nearby.is_empty:
        return nearby
    moved = shapely.transform(_densified(nearby), to_pixels)
    if not np.isfinite(shapely.get_coordinates(moved)).all():  # The margin left the Earth's disc.
        moved = shapely.transform(_densified(aoi & outline.buffer(-1e-3)), to_pixels)
    parts = shapely.get_parts(shapely.make_valid(moved))
    # Points and lines get a width, so that one on the edge between two tiles still selects them.
    parts = [part if part.area else part.buffer(0.5, quad_segs=1) for part in parts]
    return shapely.union_all(parts) & shapely.box(*box)


def _densified(shape: shapely.Geometry) -> shapely.Geometry:
    return shapely.segmentize(shape, shape.length / _SIDE_PARTS) if shape.length else shape
