// The map: imagery, the overlay that the server draws, and outlines of the listed hits.

const SQUARES = { tileSize: 512, zoomOffset: -1, minZoom: 1, maxZoom: 22, updateWhenZooming: false };
const CLEAR_OF_CARDS = { paddingTopLeft: [60, 60], paddingBottomRight: [60, 300] };
const PINNED_HITS = 20;

export class LayerMap {
  constructor(element, version) {
    this.version = version;
    this.map = L.map(element, { attributionControl: false, zoomSnap: 0.25, maxZoom: 22, minZoom: 1 });
    this.map.setView([0, 0], 2);
    this.imagery = L.tileLayer(`imagery/{z}/{x}/{y}?v=${version}`, SQUARES);
    this.overlay = L.tileLayer("", { ...SQUARES, zIndex: 2 });
    this.hits = L.layerGroup().addTo(this.map);
    this.selection = L.layerGroup().addTo(this.map);
    L.control.scale({ imperial: false, position: "bottomright" }).addTo(this.map);
  }

  // Called once the view is set, so that no square is fetched for nothing.
  start() {
    this.imagery.addTo(this.map);
    this.highlight({});
  }

  highlight(search) {
    const url = `overlay/{z}/{x}/{y}?${new URLSearchParams({ ...search, v: this.version })}`;
    // Redrawn in place, Leaflet would ask for a fractional zoom level.
    this.overlay.remove().setUrl(url).addTo(this.map);
  }

  fit([west, south, east, north]) {
    this.map.fitBounds([[south, west], [north, east]], { padding: [24, 24], maxZoom: 20, animate: false });
  }

  zoomThatFits([west, south, east, north]) {
    return this.map.getBoundsZoom([[south, west], [north, east]]);
  }

  bbox() {
    const box = this.map.wrapLatLngBounds(this.map.getBounds());
    const [west, east] = box.getEast() - box.getWest() < 360 ? [box.getWest(), box.getEast()] : [-180, 180];
    return [west, box.getSouth(), east, box.getNorth()].join(",");
  }

  showHits(tiles, onClick) {
    this.hits.clearLayers();
    tiles.forEach((tile, index) => {
      const outline = this.outline(tile, { color: "#ffd60a", weight: 2 }).addTo(this.hits);
      if (index >= PINNED_HITS) return;
      const icon = L.divIcon({ className: "rank", html: String(index + 1), iconSize: [22, 22] });
      L.marker(outline.getBounds().getCenter(), { icon, zIndexOffset: -100 * index })
        .on("click", () => onClick(tile))
        .addTo(this.hits);
    });
    const outlines = L.featureGroup(this.hits.getLayers());
    if (tiles.length && !this.hits.getLayers().some((layer) => this.sees(layer))) {
      this.map.fitBounds(outlines.getBounds(), { padding: [60, 60], maxZoom: 17 });
    }
  }

  select(tile, { reveal = false } = {}) {
    this.selection.clearLayers();
    if (!tile) return;
    const bounds = this.outline(tile, { color: "#fff", weight: 3 }).addTo(this.selection).getBounds();
    if (!reveal) return;
    const closeUp = this.map.getBoundsZoom(bounds) - 3;
    if (this.map.getZoom() < closeUp - 1.5) this.map.setView(bounds.getCenter(), closeUp);
    else this.map.panInside(bounds.getCenter(), CLEAR_OF_CARDS);
  }

  sees(layer) {
    return layer.getBounds && this.map.getBounds().intersects(layer.getBounds());
  }

  // On the copy of the world that is in view, which matters near 180 degrees.
  outline(tile, style) {
    const middle = this.map.getCenter().lng;
    const turn = (lon, near) => lon + 360 * Math.round((near - lon) / 360);
    return L.geoJSON(tile.geometry, {
      style: { ...style, fill: false },
      interactive: false,
      coordsToLatLng: ([lon, lat]) => L.latLng(lat, turn(lon, turn(tile.longitude, middle))),
    });
  }
}
