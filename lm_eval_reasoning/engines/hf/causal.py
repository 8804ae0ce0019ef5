"""The fast path for causal models: their own layers, with our attention in place of theirs."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from lm_eval_reasoning.engines.hf.attention import PagedAttention, Pages
from lm_eval_reasoning.engines.hf.batching import Decoder
from lm_eval_reasoning.engines.hf.pages import Pool, Span, Step
from lm_eval_reasoning.engines.hf.prefixes import Tokens, Tree, pack, prefix_groups

# Each is tested against the stock model. Their tokens interact through plain attention alone.
MODEL_TYPES = frozenset(
    [
        "gemma",
        "gpt2",
        "gpt_neox",
        "granite",
        "llama",
        "mistral",
        "mixtral",
        "olmo",
        "olmo2",
        "phi",
        "phi3",
        "qwen2",
        "qwen3",
        "qwen3_moe",
        "smollm3",
        "stablelm",
    ]
)
# The others rescale positions by the longest sequence of the batch.
_FIXED_ROPES = ("default", "linear", "llama3", "yarn")
_QUERY_BLOCK = 512
_IMPLEMENTATION = "lm_eval_reasoning"

# Takes the layer's number, its queries, keys and values as [1, heads, tokens, features], and the
# scale. Returns [tokens, heads, features].
Attention = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]
Keep = Callable[[int, Tensor, Tensor], None]
_attention: ContextVar[tuple[Attention, Iterator[int]]] = ContextVar("attention")


def _dispatch(
    _module: Any, queries: Tensor, keys: Tensor, values: Tensor, *_: Any, **options: Any
) -> tuple[Tensor, None]:
    attention, layers = _attention.get()
    scale = options.get("scaling") or queries.shape[-1] ** -0.5
    return attention(next(layers), queries, keys, values, scale)[None], None


AttentionInterface.register(_IMPLEMENTATION, _dispatch)


def obstacle(config: Any) -> str | None:
    """Why the fast path cannot serve this causal model exactly."""
    if config.model_type not in MODEL_TYPES or getattr(config, "auto_map", None):
        return f"the architecture '{config.model_type}'"
    layer_types = set(getattr(config, "layer_types", None) or ())
    if layer_types - {"full_attention"} or (
        not layer_types and getattr(config, "sliding_window", None)
    ):
        return "sliding-window attention"
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    if rope not in _FIXED_ROPES:
        return f"'{rope}' position scaling"
    for option in ("scale_attn_by_inverse_layer_idx", "reorder_and_upcast_attn"):
        if getattr(config, option, False):
            return option
    if not getattr(config, "scale_attn_weights", True):
        return "unscaled attention"
    if getattr(config, "use_bidirectional_attention", False):
        return "bidirectional attention"
    return None


class CausalDecoder(Decoder):
    """A prompt's last token is fed as its samples' first step, so `read` needs no logits."""

    def __init__(self, model: Any, pass_tokens: int) -> None:
        config = model.config
        heads = config.num_attention_heads
        features = getattr(config, "head_dim", None) or config.hidden_size // heads
        key_heads = getattr(config, "num_key_value_heads", None) or heads
        super().__init__(model, config.num_hidden_layers, key_heads * features, pass_tokens)
        self.prefix_length = 0
        self._prefix: list[tuple[Tensor, Tensor]] = []

    def groups(self, prompts: Sequence[Tokens]) -> Iterator[list[Tokens]]:
        # Each group drains the batch once, which costs about as much as two passes.
        for length, group in prefix_groups(prompts, 2 * self.pass_tokens):
            self.share(group[0][: min(length, min(map(len, group)) - 1)])
            yield group

    @torch.inference_mode()
    def share(self, prefix: Tokens) -> None:
        """Run the tokens that all later sequences follow, and keep one copy of their keys."""
        self.prefix_length, self._prefix = 0, []
        kept: list[tuple[Tensor, Tensor]] = []

        def keep(_: int, keys: Tensor, values: Tensor) -> None:
            kept.append((keys.to(values.dtype).contiguous(), values.contiguous()))

        if prefix:
            self.run_tree(next(pack([prefix], 0)), [], keep)
        self.prefix_length, self._prefix = len(prefix), kept

    def stored_length(self, prompt: Tokens) -> int:
        return len(prompt) - 1 - self.prefix_length

    def read(self, prompts: Sequence[Tokens], pool: Pool, spans: Sequence[Span]) -> None:
        unfilled = iter(spans)
        for tree in pack([p[self.prefix_length : -1] for p in prompts], self.pass_tokens):
            places = pool.grow([next(unfilled) for _ in tree.paths], [*map(len, tree.paths)])
            if tree.tokens:
                self._read_tree(tree, pool, places)

    def _read_tree(self, tree: Tree, pool: Pool, places: tuple[Tensor, Tensor]) -> None:
        order = self._tensor([index for path in tree.paths for index in path])

        def keep(layer: int, keys: Tensor, values: Tensor) -> None:
            pool.write(layer, places, _by_token(keys)[order], _by_token(values)[order])

        self.run_tree(tree, [], keep)

    def run_tree(self, tree: Tree, wanted: Sequence[int], keep: Keep | None = None) -> Tensor:
        """The logits at the wanted tokens. A token sees the shared prefix and its ancestors."""
        size, start = len(tree.tokens), self.prefix_length
        is_plain = not start and tree.depths[-1] == size - 1
        # Key j is visible to query i if j <= i < ends[j]. The prefix has negative indices.
        indices = torch.arange(-start, size, device=self.model.device)
        ends = self._tensor([size] * start + tree.ends)

        def attention(
            layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float
        ) -> Tensor:
            if keep:
                keep(layer, keys, values)
            if start:
                keys = torch.cat([self._prefix[layer][0], keys], 2)
                values = torch.cat([self._prefix[layer][1], values], 2)
            options: dict[str, Any] = {"scale": scale}
            if queries.is_cpu:
                options["enable_gqa"] = True
            else:
                # With a mask, grouped keys would send a GPU to its slowest kernel.
                repeats = queries.shape[1] // keys.shape[1]
                keys, values = (x.repeat_interleave(repeats, 1) for x in (keys, values))
            if is_plain:
                return _by_token(
                    scaled_dot_product_attention(queries, keys, values, is_causal=True, **options)
                )
            blocks = []
            for first in range(0, size, _QUERY_BLOCK):
                seen = start + first + _QUERY_BLOCK
                asking = indices[start + first : seen, None]
                mask = (indices[:seen] <= asking) & (asking < ends[:seen])
                block = queries[:, :, first : first + _QUERY_BLOCK]
                blocks.append(
                    _by_token(
                        scaled_dot_product_attention(
                            block, keys[:, :, :seen], values[:, :, :seen], mask, **options
                        )
                    )
                )
            return torch.cat(blocks)

        positions = start + self._tensor(tree.depths)
        return self._forward(self._tensor(tree.tokens), positions, attention, self._tensor(wanted))

    def step(self, step: Step) -> Tensor:
        rows = len(step.tokens)
        pools = [(step.samples, step.sample_table), (step.prompts, step.prompt_table)]
        read = [(pool, table, table.mask()) for pool, table in pools if table.longest]
        readers = [table.readers for _, table, _ in read]
        if self.prefix_length:
            readers.append(torch.arange(rows, device=self.model.device)[None])
        attend = PagedAttention(readers, rows, 1 + sum(table.longest for _, table in pools))

        def attention(
            layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float
        ) -> Tensor:
            step.samples.write(layer, step.places, _by_token(keys), _by_token(values))
            sources = [Pages(*pool.read(layer, table), mask) for pool, table, mask in read]
            if self.prefix_length:
                sources.append(Pages(*self._prefix[layer], None))
            return attend(_by_token(queries), sources, scale)

        return self._forward(step.tokens, step.positions, attention, 0)

    def _forward(
        self, tokens: Tensor, positions: Tensor, attention: Attention, wanted: Tensor | int
    ) -> Tensor:
        config = self.model.config
        stock, config._attn_implementation = config._attn_implementation, _IMPLEMENTATION
        previous = _attention.set((attention, count()))
        try:
            logits: Tensor = self.model(
                input_ids=tokens[None],
                position_ids=positions[None],
                # With no mask, GPT-2 looks for padding, which makes Python wait for the GPU.
                attention_mask=torch.ones_like(tokens)[None],
                use_cache=False,
                logits_to_keep=wanted,
            ).logits
        finally:
            _attention.reset(previous)
            config._attn_implementation = stock
        return logits[0]

    def _tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.model.device)


def _by_token(states: Tensor) -> Tensor:
    """[1, heads, tokens, features] as [tokens, heads, features]."""
    return states[0].transpose(0, 1)
