"""The GeoParquet caption layer: schema, manifest, parts, search and export."""
