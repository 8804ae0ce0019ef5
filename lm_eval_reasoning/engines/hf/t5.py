"""The fast path for T5: each input is encoded once, and its samples share its keys and values."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from lm_eval_reasoning.engines.hf.attention import PagedAttention, Pages
from lm_eval_reasoning.engines.hf.batches import length_batches, padded
from lm_eval_reasoning.engines.hf.batching import Decoder
from lm_eval_reasoning.engines.hf.pages import Pool, Span, Step
from lm_eval_reasoning.engines.hf.prefixes import Tokens


def obstacle(model: Any) -> str | None:
    """Why the fast path cannot serve this seq2seq model exactly."""
    if model.config.model_type != "t5" or getattr(model.config, "auto_map", None):
        return f"the architecture '{model.config.model_type}'"
    if model.dtype == torch.float16:
        return "T5 in float16, whose activations are clamped"
    return None


class T5Decoder(Decoder):
    def __init__(self, model: Any, pass_tokens: int) -> None:
        config = model.config
        self._heads = config.num_heads
        super().__init__(model, config.num_decoder_layers, self._heads * config.d_kv, pass_tokens)

    def groups(self, prompts: Sequence[Tokens]) -> Iterator[list[Tokens]]:
        yield sorted(prompts, key=len, reverse=True)

    def stored_length(self, prompt: Tokens) -> int:
        return len(prompt)

    def read(self, prompts: Sequence[Tokens], pool: Pool, spans: Sequence[Span]) -> None:
        pairs = zip(prompts, spans, strict=True)
        for batch in length_batches(pairs, lambda pair: len(pair[0]), self.pass_tokens):
            inputs = [prompt for prompt, _ in batch]
            tokens, mask = padded(inputs, self.model.config.pad_token_id, self.model.device)
            states = self.model.encoder(input_ids=tokens, attention_mask=mask)[0][mask.bool()]
            self.store(states, pool, pool.grow([span for _, span in batch], [*map(len, inputs)]))

    def store(self, states: Tensor, pool: Pool, places: tuple[Tensor, Tensor]) -> None:
        """Keep what cross-attention needs of the encoder's states, [tokens, width]."""
        for layer, block in enumerate(self.model.decoder.block):
            cross = block.layer[1].EncDecAttention
            pool.write(layer, places, self._split(cross.k(states)), self._split(cross.v(states)))

    def step(self, step: Step) -> Tensor:
        decoder, config = self.model.decoder, self.model.config
        own_bias = self._position_bias(step.sample_table.distances) + step.sample_table.mask()
        cross_mask = step.prompt_table.mask()
        attend_own, attend_cross = (
            PagedAttention([table.readers], len(step.tokens), table.longest)
            for table in (step.sample_table, step.prompt_table)
        )
        hidden = decoder.embed_tokens(step.tokens)
        for layer, block in enumerate(decoder.block):
            own_layer, cross_layer, feed_forward = block.layer
            own, normed = own_layer.SelfAttention, own_layer.layer_norm(hidden)
            step.samples.write(
                layer, step.places, self._split(own.k(normed)), self._split(own.v(normed))
            )
            pages = Pages(*step.samples.read(layer, step.sample_table), own_bias)
            hidden = hidden + self._attend(attend_own, own, normed, pages)
            pages = Pages(*step.prompts.read(layer, step.prompt_table), cross_mask)
            cross, normed = cross_layer.EncDecAttention, cross_layer.layer_norm(hidden)
            hidden = feed_forward(hidden + self._attend(attend_cross, cross, normed, pages))
        hidden = decoder.final_layer_norm(hidden)
        if config.scale_decoder_outputs:
            hidden = hidden * config.d_model**-0.5
        logits: Tensor = self.model.lm_head(hidden)
        return logits

    def _attend(self, attend: PagedAttention, layer: Any, normed: Tensor, pages: Pages) -> Any:
        return layer.o(attend(self._split(layer.q(normed)), [pages]).flatten(1))

    def _position_bias(self, distances: Tensor) -> Any:
        attention = self.model.decoder.block[0].layer[0].SelfAttention
        buckets = attention._relative_position_bucket(
            distances,
            bidirectional=False,
            num_buckets=attention.relative_attention_num_buckets,
            max_distance=attention.relative_attention_max_distance,
        )
        return attention.relative_attention_bias(buckets).transpose(1, 2)[:, :, None, :]

    def _split(self, states: Tensor) -> Tensor:
        return states.view(len(states), self._heads, -1)
