"""A frozen Hugging Face model, causal or encoder-decoder, as a source of hidden states."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rsic_batch.models.backends.transformers_hooks import use_shared_prompts
from rsic_batch.models.decoder.vocabulary import MARKS

Prompt = tuple[int, ...]  # pieces; empty for a model that takes no prompt


class LanguageModel:
    """Not an `nn.Module`, so it is never trained, saved, or taken out of eval mode."""

    def __init__(self, network: Any, pieces: Sequence[int]) -> None:
        self.network = network.eval().requires_grad_(False)
        samples = torch.cat([weight.flatten()[:8] for weight in network.parameters()])
        # Sorted and rounded, so that it outlasts a change of layer order or of number type.
        stable = samples.bfloat16().float().sort().values.cpu().numpy()
        self.signature = hashlib.sha256(stable.tobytes()).hexdigest()[:16]
        config = network.config
        self.size: int = config.hidden_size
        self.prompted: bool = config.is_encoder_decoder
        self.decoder = network.get_decoder() if self.prompted else network
        use_shared_prompts(self.decoder)
        start = config.decoder_start_token_id if self.prompted else config.bos_token_id
        # END is never read, and UNKNOWN has no piece of its own.
        self._pieces = torch.tensor([start] * MARKS + list(pieces))

    def to(self, device: torch.device, dtype: torch.dtype) -> "LanguageModel":
        self.network.to(device, dtype)
        self._pieces = self._pieces.to(device)
        return self

    def read(self, prompts: Sequence[Prompt]) -> dict[str, Tensor]:
        """Encode prompts into the decoder's keyword arguments, one row for each."""
        if not self.prompted:
            return {}
        device = self.network.device
        pieces = pad_sequence([torch.tensor(prompt) for prompt in prompts], True).to(device)
        lengths = torch.tensor([len(prompt) for prompt in prompts], device=device)
        mask = torch.arange(pieces.shape[1], device=device) < lengths[:, None]
        encoded = self.network.get_encoder()(input_ids=pieces, attention_mask=mask)
        return {"encoder_hidden_states": encoded.last_hidden_state, "encoder_attention_mask": mask}

    def run(self, tokens: Tensor, cache: Any = None, **arguments: Any) -> Tensor:
        """The states [N, T, D] after the decoder's tokens [N, T]."""
        output = self.decoder(
            input_ids=self._pieces[tokens], cache=cache, use_cache=cache is not None, **arguments
        )
        return output.last_hidden_state

    def states(self, prompts: Sequence[Prompt], tokens: Tensor) -> Tensor:
        """Whole sequences at once, for training; a prompt that repeats is encoded once."""
        distinct = {prompt: row for row, prompt in enumerate(dict.fromkeys(prompts))}
        rows = [distinct[prompt] for prompt in prompts]
        return self.run(tokens, **{k: v[rows] for k, v in self.read(list(distinct)).items()})
