"""A layer, or some of its rows, as one file for a GIS or a spreadsheet."""

from rsic_batch.layer.export.files import FILE_TYPES, check_target, export, write_rows

__all__ = ["FILE_TYPES", "check_target", "export", "write_rows"]
