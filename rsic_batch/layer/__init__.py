"""The GeoParquet caption layer: schema, manifest, parts, search and export."""

MANIFEST = "_manifest.json"  # Here, so that a layer can be told from a dataset with no GIS library.
