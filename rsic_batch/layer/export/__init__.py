"""A layer, or some of its rows, as one file for a GIS or a spreadsheet."""

from rsic_batch.layer.export.files import write_rows
from rsic_batch.layer.export.sources import export, write_frame, write_layer_file
from rsic_batch.layer.export.target import FILE_TYPES, check_target

__all__ = ["FILE_TYPES", "check_target", "export", "write_frame", "write_layer_file", "write_rows"]
