"""STAC documents."""

import json

import shapely


def item(name, assets, **properties):
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "geometry": None,
        "links": [],
        "properties": properties or {"datetime": "2021-06-01T10:00:00Z"},
        "assets": assets | {"thumbnail": {"href": "small.tif"}},
    }


def save(path, content):
    path.write_text(json.dumps(content))
    return path


def link(rel, href, **more):
    return {"rel": rel, "href": str(href), **more}


def page(items, *links, **more):
    return {"type": "FeatureCollection", "features": items, "links": list(links), **more}


def numbered(number, *links):
    """Item n lies from n to n + 1 degrees east, and is of the nth of January."""
    date = f"2021-01-{number:02}T10:00:00Z"
    where = shapely.geometry.mapping(shapely.box(number, 0, number + 1, 1))
    made = item(f"i{number}", {"visual": {"href": f"{number}.tif"}}, datetime=date)
    return made | {"geometry": where, "links": list(links)}
