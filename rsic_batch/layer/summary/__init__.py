"""Add a layer up: hectares by class and tiles by tag, with each piece of ground counted once."""

from rsic_batch.layer.summary.totals import Totals, add_up

__all__ = ["Totals", "add_up"]
