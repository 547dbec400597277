"""The QGIS style: tiles coloured by class, with the caption as a label and a map tip."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from rsic_batch.layer.colours import Colour, class_colours

# A tip is HTML, and a caption is text.
_TIP = """[% replace("caption", array('&', '<'), array('&amp;', '&lt;')) %]"""


def qgis_style(classes: Sequence[str]) -> str:
    root = Element("qgis", version="3.22", labelsEnabled="1")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr="scene_class")
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    colours = class_colours(classes)
    for number, name in enumerate([*classes, ""]):  # An empty value stands for all others.
        category = {"value": name, "label": name or "other", "symbol": str(number)}
        SubElement(categories, "category", category, render="true")
        symbols.append(_fill(str(number), colours[name]))
    root.append(_labels())
    SubElement(root, "previewExpression").text = '"caption"'
    SubElement(root, "mapTip").text = _TIP
    SubElement(root, "layerGeometryType").text = "2"
    return tostring(root, encoding="unicode")


def _fill(symbol_name: str, rgb: Colour) -> Element:
    symbol = Element("symbol", type="fill", name=symbol_name, alpha="1")
    options = SubElement(SubElement(symbol, "layer", {"class": "SimpleFill"}), "Option", type="Map")
    colour = ",".join(map(str, rgb))
    settings = {"color": f"{colour},110", "outline_color": f"{colour},255", "outline_width": "0.2"}
    for name, value in settings.items():
        SubElement(options, "Option", type="QString", name=name, value=value)
    return symbol


def _labels() -> Element:
    """Drawn only where they fit inside the tile, so they appear as the user zooms in."""
    labeling = Element("labeling", type="simple")
    settings = SubElement(labeling, "settings")
    text = SubElement(settings, "text-style", fieldName="caption", fontSize="9", fontWeight="63")
    SubElement(text, "text-buffer", bufferDraw="1", bufferSize="0.7", bufferColor="255,255,255")
    SubElement(settings, "text-format", autoWrapLength="18", multilineAlign="1")
    SubElement(settings, "placement", placement="1", fitInPolygonOnly="1", centroidInside="1")
    SubElement(settings, "rendering", drawLabels="1", minFeatureSize="15")
    return labeling
