"""Rasters in, ground-square tiles and their footprints out."""
