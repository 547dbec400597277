"""Outlines of pixel windows in longitude and latitude, valid anywhere on the globe."""

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.affinity import translate

from rsic_batch.scenes.grid import Boxes
from rsic_batch.scenes.placement import Floats, Placement

_CORNERS_SUFFICE_DEGREES = 0.1  # The sides of a larger outline curve, and get more points.
_POINTS_A_SIDE = 32
_WORLD = shapely.box(-180, -90, 180, 90)


def footprints(placement: Placement, boxes: Boxes) -> NDArray[np.object_]:
    """One geometry for each box. It is empty if the box is off the Earth."""
    lon, lat = placement.to_lon_lat(boxes[:, [0, 0, 2, 2]], boxes[:, [1, 3, 3, 1]])
    lon = lon - 360 * np.round(lon / 360)  # Some grids count from 0 to 360.
    extent = np.maximum(np.ptp(lon, axis=1), np.ptp(lat, axis=1))
    is_plain = (extent > 0) & (extent < _CORNERS_SUFFICE_DEGREES)
    result = np.empty(len(boxes), object)
    result[is_plain] = shapely.polygons(np.stack([lon, lat], axis=-1)[is_plain])
    for index in np.flatnonzero(~is_plain):
        result[index] = _curved(placement, boxes[index])
    return np.asarray(shapely.orient_polygons(result))


def inner_point(placement: Placement, box: Boxes) -> Floats | None:
    """The column and row of a point well inside the part of `box` that is on the Earth."""
    for count in (1, 64):
        shares = (np.arange(count) + 0.5) / count
        cols, rows = np.meshgrid(*(box[i] + shares * (box[i + 2] - box[i]) for i in (0, 1)))
        on_earth = np.isfinite(placement.to_lon_lat(cols, rows)[0])
        if on_earth.any():
            return np.array([cols[on_earth].mean(), rows[on_earth].mean()])
    return None


def _curved(placement: Placement, box: Boxes) -> shapely.Geometry:
    corners = box[[[0, 1], [0, 3], [2, 3], [2, 1], [0, 1]]]
    along = np.linspace(0, 4, 4 * _POINTS_A_SIDE + 1)
    ring = np.column_stack([np.interp(along, range(5), corners[:, axis]) for axis in (0, 1)])
    lon, lat = placement.to_lon_lat(*ring.T)
    if np.isnan(lon).any():
        anchor = inner_point(placement, box)
        if anchor is None:
            return shapely.Polygon()
        lon, lat = placement.to_lon_lat(*_pulled_onto_earth(placement, ring, anchor).T)
    return _on_the_map(lon, lat)


def _pulled_onto_earth(placement: Placement, points: Floats, anchor: Floats) -> Floats:
    """Moves each point that is in space towards `anchor`, as far as the horizon, by bisection."""
    inside, outside = np.broadcast_to(anchor, points.shape), points
    trial = points
    for _ in range(20):
        on_earth = np.isfinite(placement.to_lon_lat(*trial.T)[0])[:, None]
        inside, outside = np.where(on_earth, trial, inside), np.where(on_earth, outside, trial)
        trial = (inside + outside) / 2
    return inside


def _on_the_map(lon: Floats, lat: Floats) -> shapely.Geometry:
    """The area within a closed ring, cut where it crosses 180 degrees."""
    lon = np.unwrap(lon, period=360)
    if abs(lon[-1] - lon[0]) > 180:  # The ring goes round a pole: close it over that pole.
        pole = np.copysign(90, lat.mean())
        lon, lat = np.append(lon, [lon[-1], lon[0]]), np.append(lat, [pole, pole])
    area = shapely.make_valid(shapely.Polygon(np.column_stack([lon, lat])), method="structure")
    turns = range(int((lon.min() + 180) // 360), int((lon.max() + 180) // 360) + 1)
    pieces = shapely.get_parts([translate(area, -360 * turn) & _WORLD for turn in turns])
    return shapely.union_all([shapely.Polygon(), *pieces[shapely.area(pieces) > 0]])
