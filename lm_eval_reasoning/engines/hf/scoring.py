"""Log-likelihoods, with whatever several requests share run once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from more_itertools import chunked
from torch import Tensor

from lm_eval_reasoning.engines.hf.batches import length_batches, padded
from lm_eval_reasoning.engines.hf.causal import CausalDecoder
from lm_eval_reasoning.engines.hf.prefixes import Tokens, pack, prefix_groups
from lm_eval_reasoning.engines.types import Score

# A context and its continuation.
Pair = tuple[Tokens, Tokens]
Scored = list[tuple[Pair, Score]]


@contextmanager
def summing_in_float32(lm: Any) -> Iterator[None]:
    """`hf` sums in the model's type. In bfloat16 a sum near -50 moves by 0.25, and options tie."""
    chosen, lm.softmax_dtype = lm.softmax_dtype, lm.softmax_dtype or torch.float32
    try:
        yield
    finally:
        lm.softmax_dtype = chosen


def score_causal(lm: Any, pairs: Sequence[Pair], pass_tokens: int) -> Iterator[Scored]:
    decoder = CausalDecoder(lm.model, pass_tokens)
    readers: dict[Tokens, list[Pair]] = defaultdict(list)
    for context, continuation in pairs:
        readers[(context + continuation)[-(lm.max_length + 1) : -1]].append((context, continuation))
    for length, inputs in prefix_groups(readers, pass_tokens):
        # The prefix must end before the first token whose logits are needed.
        start = min(length, *(len(i) - len(pair[1]) for i in inputs for pair in readers[i]))
        decoder.share(inputs[0][:start])
        unscored = iter(inputs)
        for tree in pack([tokens[start:] for tokens in inputs], pass_tokens):
            places = [
                (pair, path[-len(pair[1]) :])
                for path in tree.paths
                for pair in readers[next(unscored)]
            ]
            wanted = sorted({index for _, indices in places for index in indices})
            row_of = {index: row for row, index in enumerate(wanted)}
            with torch.inference_mode():
                logits = decoder.run_tree(tree, wanted)
            rows = [row_of[index] for _, indices in places for index in indices]
            yield _scores(lm, logits, rows, [pair for pair, _ in places])


def score_seq2seq(lm: Any, pairs: Sequence[Pair], pass_tokens: int) -> Iterator[Scored]:
    options: dict[Tokens, list[Pair]] = defaultdict(list)
    for pair in pairs:
        options[pair[0][-lm.max_length :]].append(pair)
    pad = lm.tokenizer.pad_token_id
    for contexts in length_batches(options, len, pass_tokens):
        tokens, mask = padded(contexts, pad, lm.device)
        with torch.inference_mode():
            states = lm.model.get_encoder()(input_ids=tokens, attention_mask=mask)[0]
        asked = [(row, pair) for row, context in enumerate(contexts) for pair in options[context]]
        longest = max(len(pair[1]) for _, pair in asked)
        for batch in chunked(asked, max(1, 4 * pass_tokens // (len(contexts[0]) + longest))):
            rows = [row for row, _ in batch]
            labels, real = padded([pair[1] for _, pair in batch], pad, lm.device)
            with torch.inference_mode():
                logits = lm.model(
                    encoder_outputs=(states[rows],),
                    attention_mask=mask[rows],
                    decoder_input_ids=lm.model.prepare_decoder_input_ids_from_labels(labels),
                    use_cache=False,
                ).logits[real.bool()]
            yield _scores(lm, logits, range(len(logits)), [pair for _, pair in batch])


def _scores(lm: Any, logits: Tensor, rows: Sequence[int], pairs: Sequence[Pair]) -> Scored:
    """`rows` holds the row of `logits` that predicts each continuation token, pair by pair."""
    targets = torch.tensor([token for pair in pairs for token in pair[1]], device=logits.device)
    index = torch.tensor(rows, device=logits.device)
    logprobs = logits.log_softmax(-1, dtype=lm.softmax_dtype or torch.float32)[index, targets]
    is_best = logits.argmax(-1)[index] == targets
    lengths = [len(pair[1]) for pair in pairs]
    parts = zip(pairs, logprobs.cpu().split(lengths), is_best.cpu().split(lengths), strict=True)  # type: ignore[no-untyped-call]
    return [(pair, Score(float(part.sum()), bool(best.all()))) for pair, part, best in parts]
