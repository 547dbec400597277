"""Necks turn a backbone's maps into the regions [B, L, C] that the decoder attends to."""

from rsic_batch.models.decoder.necks.base import Neck
from rsic_batch.models.decoder.necks.multiscale import Amsc, BuTd, Wmsc
from rsic_batch.models.decoder.necks.pooling import Grid, Pyramid
from rsic_batch.models.decoder.necks.recurrent import RecurrentPooling
from rsic_batch.models.spec import CaptionerSpec

_NECKS = {"grid": Grid, "pyramid": Pyramid, "butd": BuTd, "wmsc": Wmsc, "amsc": Amsc}


def build_neck(spec: CaptionerSpec, fine_size: int, coarse_size: int) -> Neck:
    if spec.neck != "recurrent_pooling":
        return _NECKS[spec.neck](fine_size, coarse_size, spec.region_size)
    members = [_NECKS[name](fine_size, coarse_size, spec.region_size) for name in spec.members]
    return RecurrentPooling(members, spec.hidden_size, spec.attention_size)
