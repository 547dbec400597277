"""How the LSTM's state and the language model's become one (Barata, eq. 6 and 7)."""

import torch
from torch import Tensor, nn


class NoFusion(nn.Module):
    def __init__(self, hidden_size: int, language_size: int) -> None:
        super().__init__()

    def forward(self, hidden: Tensor, language: Tensor) -> Tensor:
        return hidden


class SimpleFusion(nn.Module):
    def __init__(self, hidden_size: int, language_size: int) -> None:
        super().__init__()
        self.norm = _same_scale(language_size)
        self.output = nn.Linear(hidden_size + language_size, hidden_size)

    def forward(self, hidden: Tensor, language: Tensor) -> Tensor:
        return self.output(torch.cat([hidden, self.norm(language)], -1)).relu()


class ColdFusion(nn.Module):
    def __init__(self, hidden_size: int, language_size: int) -> None:
        super().__init__()
        self.norm = _same_scale(language_size)
        self.project = nn.Linear(language_size, hidden_size)
        self.gate = nn.Linear(2 * hidden_size, hidden_size)
        self.output = nn.Linear(2 * hidden_size, hidden_size)

    def forward(self, hidden: Tensor, language: Tensor) -> Tensor:
        language = self.project(self.norm(language)).relu()
        gate = self.gate(torch.cat([hidden, language], -1)).relu()
        return self.output(torch.cat([hidden, gate * language], -1)).relu()


def _same_scale(size: int) -> nn.Module:
    # Language models' states differ in scale by orders of magnitude; one schedule must suit all.
    return nn.LayerNorm(size, elementwise_affine=False)


FUSIONS = {"none": NoFusion, "simple": SimpleFusion, "cold": ColdFusion}
