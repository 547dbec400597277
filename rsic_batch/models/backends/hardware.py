"""What this machine runs the networks on, and how much at a time."""

from dataclasses import dataclass

import torch

from rsic_batch.choices import Precision
from rsic_batch.models.backends import cpu


@dataclass(frozen=True)
class Hardware:
    """A device, its number type, and the batch sizes that suit them."""

    device: torch.device
    dtype: torch.dtype
    encoder_batch: int  # tiles
    decoder_batch: int  # tiles
    language_rows: int  # beams in one step of the language model
    cache_bytes: int  # of the prefix cache

    @classmethod
    def detect(cls, precision: Precision = "auto", gpu: bool = True) -> "Hardware":
        if not (gpu and torch.cuda.is_available()):
            dtype = torch.bfloat16 if precision == "auto" and cpu.has_bfloat16() else torch.float32
            # A few tiles at a time keep the encoder's early maps in cache.
            return cls(torch.device("cpu"), dtype, 4, 672, 512, 416 << 20)
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = torch.bfloat16 if native and precision == "auto" else torch.float32
        free, _ = torch.cuda.mem_get_info()
        tiles = max(32, min(2048, free >> 25))
        device = torch.device("cuda", torch.cuda.current_device())
        return cls(device, dtype, min(256, tiles // 2), tiles, 8 * tiles, free // 5)

    def halved(self) -> "Hardware":
        """What to try after running out of memory."""
        sizes = self.encoder_batch, self.decoder_batch, self.language_rows, self.cache_bytes
        return Hardware(self.device, self.dtype, *(max(1, size // 2) for size in sizes))

    def autocast(self) -> torch.autocast:
        """For training, where weights stay float32."""
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)
