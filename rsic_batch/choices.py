"""Option values shared by the command line, the Python API and the stored formats."""

from typing import Literal

Decoder = Literal["fusion", "beam", "retrieval"]
Precision = Literal["auto", "float32"]
Augmentation = Literal["none", "turns", "paper", "scenes", "ground"]
OutlierKind = Literal["cloud", "noise", "false_colour", "radar", "elevation"]
