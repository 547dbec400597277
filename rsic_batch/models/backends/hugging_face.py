"""Any Hugging Face language model, causal or encoder-decoder, run by transformers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rsic_batch.models.backends.shared_attention import Extend, KeysAndValues, PromptGroups
from rsic_batch.models.backends.transformers_hooks import (
    cross_attention_of,
    external_cache,
    use_shared_prompts,
)
from rsic_batch.models.decoder.language_model import LanguageModel, Prompt
from rsic_batch.models.decoder.vocabulary import START


class HuggingFaceModel(LanguageModel):
    """It can also read whole sentences at once, as training needs."""

    def __init__(self, network: Any, pieces: Sequence[int]) -> None:
        config = network.config
        self.size, self.prompted = config.hidden_size, config.is_encoder_decoder
        start = config.decoder_start_token_id if self.prompted else config.bos_token_id
        super().__init__(network, start, pieces)
        self.decoder = network.get_decoder() if self.prompted else network
        own = self.decoder.config
        self.layers = getattr(own, "decoder_layers", None) or own.num_hidden_layers
        use_shared_prompts(self.decoder)

    def keys_of(self, prompts: Sequence[Prompt]) -> list[KeysAndValues]:
        # One decoder step is the model-independent way to have it project the prompts.
        starts, encoded = (
            torch.full((len(prompts), 1), START, device=self.device),
            self.read(prompts),
        )
        return cross_attention_of(lambda cache: self.run(starts, cache, **encoded))

    def step(
        self,
        tokens: Tensor,
        length: int,
        extend: Extend,
        prompts: Sequence[KeysAndValues],
        groups: PromptGroups | None,
    ) -> Tensor:
        # Never read: its presence is what makes the decoder run its cross-attention.
        unread = tokens.new_empty(len(tokens), 1, 0)
        arguments = {"prompt_groups": groups, "encoder_hidden_states": unread} if groups else {}
        cache = external_cache(self.layers, length, extend, prompts)
        return self.run(tokens[:, None], cache, **arguments)[:, 0]

    def read(self, prompts: Sequence[Prompt]) -> dict[str, Tensor]:
        """Encode prompts into the decoder's keyword arguments, one row for each."""
        if not self.prompted:
            return {}
        pieces, mask = self._padded(prompts)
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
