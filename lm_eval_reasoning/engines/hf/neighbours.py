"""A causal model whose next-token distribution is mixed with that of its nearest neighbours."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple, Self, cast

import faiss
import torch
from more_itertools import chunked, map_reduce
from torch import Tensor

from lm_eval_reasoning.contracts.evidence import Prompt, prompt_text
from lm_eval_reasoning.engines.base import Finished, refuse_extra_settings
from lm_eval_reasoning.engines.hf.batches import length_batches, padded, tokens_per_pass
from lm_eval_reasoning.engines.hf.engine import TransformersEngine
from lm_eval_reasoning.engines.hf.kernels import fast_kernels
from lm_eval_reasoning.engines.hf.prefixes import Tokens
from lm_eval_reasoning.engines.hf.rows import Row, Writer
from lm_eval_reasoning.engines.hf.stock import generate_stock
from lm_eval_reasoning.engines.types import Draw, Sample, Score
from lm_eval_reasoning.errors import UserError

_FEED_FORWARD_NAMES = ("mlp", "feed_forward", "ffn", "fc1")
# For a token that neither side gives any weight. It keeps a sentence's mean finite.
_LOWEST_LOGPROB = -10_000
# Their datastores are held together.
_PROMPTS_AT_ONCE = 32


class Search(NamedTuple):
    """A prompt of this engine: a text to go on from, and the facts to search at each token."""

    text: str
    facts: tuple[str, ...]
    k: int

    def as_prompt(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_prompt(cls, prompt: Prompt) -> Self:
        text, facts, k = json.loads(prompt_text(prompt))
        return cls(text, tuple(facts), k)


class Neighbour(NamedTuple):
    fact: int
    # The fact up to and with the token that the neighbour votes for.
    prefix: Tokens
    distance: float


class Datastore:
    """For each token of each fact, the key at the token before it.

    Facts that start alike share one key, so that a tie among them goes to the earlier fact, and
    not to the rounding of whichever batch they were in.
    """

    def __init__(self, facts: Sequence[Tokens], keys: Sequence[Tensor], k: int) -> None:
        self._facts = facts
        self._places = [(i, end) for i, fact in enumerate(facts) for end in range(1, len(fact))]
        self._values = torch.tensor([facts[i][end] for i, end in self._places])
        self._k = min(k, len(self._places))
        prefixes = [facts[i][:end] for i, end in self._places]
        self._sharers = list(map_reduce(range(len(prefixes)), prefixes.__getitem__).values())
        if self._k:
            firsts = [entries[0] for entries in self._sharers]
            self._index = faiss.IndexFlatL2(keys[0].shape[-1])
            self._index.add(torch.cat([own[:-1] for own in keys])[firsts].numpy())

    def _search(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The squared distances and the entries of each key's k nearest tokens."""
        found = self._index.search(keys.float().cpu().numpy(), min(self._k, len(self._sharers)))
        distances, entries = [], []
        for own, nearest in zip(*(part.tolist() for part in found), strict=True):
            pairs = (
                (d, e) for d, key in zip(own, nearest, strict=True) for e in self._sharers[key]
            )
            best = list(islice(pairs, self._k))
            distances.append([distance for distance, _ in best])
            entries.append([entry for _, entry in best])
        return torch.tensor(distances), torch.tensor(entries)

    def neighbours(self, key: Tensor) -> list[Neighbour]:
        if not self._k:
            return []
        distances, entries = (found[0].tolist() for found in self._search(key[None]))
        places = [self._places[entry] for entry in entries]
        return [
            Neighbour(fact, self._facts[fact][: end + 1], distance)
            for (fact, end), distance in zip(places, distances, strict=True)
        ]

    def mix(self, logits: Tensor, keys: Tensor, weight: float) -> Tensor:
        """Log-probabilities, with `weight` of each row's mass given to its neighbours' tokens."""
        if not (self._k and weight):
            return logits.float().log_softmax(-1)
        distances, entries = self._search(keys)
        mass = logits.float().softmax(-1) * (1 - weight)
        votes = (-distances).softmax(-1) * weight
        mass.scatter_add_(1, self._values[entries].to(mass.device), votes.to(mass.device))
        return mass.log_().clamp_(min=_LOWEST_LOGPROB)


class _KeyTap:
    """The input of the last feed-forward block in the latest pass, as [rows, tokens, width]."""

    def __init__(self, model: Any) -> None:
        blocks = [
            module
            for name, module in model.base_model.named_modules()
            if name.rpartition(".")[2] in _FEED_FORWARD_NAMES
        ]
        if not blocks:
            raise UserError(
                f"kNN-LM takes its keys from a feed-forward block, and finds none in "
                f"{type(model).__name__}. Use a transformer such as GPT-2 or Llama."
            )
        self._block = blocks[-1]

    @contextmanager
    def attached(self) -> Iterator[None]:
        with self._block.register_forward_pre_hook(self._keep):
            yield

    def _keep(self, block: Any, inputs: tuple[Tensor, ...]) -> None:
        self._latest = inputs[0]

    def keys(self, rows: int) -> Tensor:
        return self._latest.reshape(rows, -1, self._latest.shape[-1])


class NeighbourEngine(TransformersEngine):
    """Its prompts are made by `Search.as_prompt`."""

    def __init__(self, lm: Any, weight: float, max_rows: int | None) -> None:
        super().__init__(lm, None, max_rows)
        self._weight, self._tap = weight, _KeyTap(lm.model)
        # For each prompt, the neighbours at the end of its text.
        self.found: dict[Search, list[Neighbour]] = {}

    def _identify(self) -> Any:
        """Nothing is stored, since the neighbours for the log come only from running the model."""
        return None

    def describe(self) -> dict[str, Any]:
        return {"adapter": type(self).__name__}

    def tokens(self, text: str) -> Tokens:
        return tuple(self.lm.tok_encode(text)) or (self.lm.prefix_token_id,)

    @contextmanager
    def _running(self) -> Iterator[None]:
        with torch.inference_mode(), fast_kernels(self.lm.model), self._tap.attached():
            yield

    def _passes(self, model: Any, texts: set[Tokens]) -> Iterator[tuple[Tokens, Tensor, Tensor]]:
        """Each text with the model's output and the key at each of its tokens."""
        for batch in length_batches(sorted(texts), len, tokens_per_pass(self.lm.device)):
            tokens, mask = padded(batch, self.lm.prefix_token_id, self.lm.device)
            outputs = model(input_ids=tokens, attention_mask=mask, use_cache=False)[0]
            for text, output, keys in zip(batch, outputs, self._tap.keys(len(batch)), strict=True):
                yield text, output[: len(text)], keys[: len(text)].float().cpu()

    def _datastores(self, searches: Sequence[Search]) -> dict[Search, Datastore]:
        tokens = {fact: self.tokens(fact) for fact in {f for s in searches for f in s.facts}}
        passes = self._passes(self.lm.model.base_model, set(tokens.values()))
        keys = {text: own for text, _, own in passes}
        facts = {search: [tokens[fact] for fact in search.facts] for search in searches}
        return {s: Datastore(own, [keys[fact] for fact in own], s.k) for s, own in facts.items()}

    def write(self, draws: Sequence[Draw], writer: Writer) -> Iterator[Finished]:
        refuse_extra_settings("kNN-LM", draws)
        drawn = map_reduce(draws, lambda draw: Search.from_prompt(draw.job.prompt))
        for searches in chunked(drawn, _PROMPTS_AT_ONCE):
            prompts = {draw: self.tokens(s.text) for s in searches for draw in drawn[s]}
            with self._running():
                mixer = cast(Writer, _Mixer(self, writer, self._datastores(searches)))
                finished = list(generate_stock(self.lm, mixer, prompts, self._max_rows))
            yield from finished

    def _score(self, pairs: Sequence[tuple[str, str]], progress: bool) -> list[Score]:
        """A continuation is a whole sentence, and all its tokens but the first are scored."""
        asked = map_reduce(pairs, lambda pair: Search.from_prompt(pair[0]))
        scores = {}
        with self._running(), self.progress("Scoring", len(pairs), progress) as bar:
            for searches in chunked(asked, _PROMPTS_AT_ONCE):
                stores = self._datastores(searches)
                readers = map_reduce(
                    ((search, pair) for search in searches for pair in asked[search]),
                    lambda reader: self.tokens(reader[1][1]),
                )
                for sentence, logits, keys in self._passes(self.lm.model, set(readers)):
                    targets = torch.tensor(sentence[1:], device=logits.device)
                    for search, pair in readers[sentence]:
                        logprobs = stores[search].mix(logits[:-1], keys[:-1], self._weight)
                        total = float(logprobs.gather(1, targets[:, None]).sum())
                        scores[pair] = Score(total, bool((logprobs.argmax(-1) == targets).all()))
                        end = min(len(self.tokens(search.text)), len(keys)) - 1
                        self.found.setdefault(search, stores[search].neighbours(keys[end]))
                        bar.update()
        return [scores[pair] for pair in pairs]


class _Mixer:
    """Hands a writer the mixed distribution in place of the model's."""

    def __init__(
        self, engine: NeighbourEngine, writer: Writer, stores: dict[Search, Datastore]
    ) -> None:
        self._engine, self._writer, self._stores = engine, writer, stores
        self.end_tokens = writer.end_tokens
        # The rows of the running batch, each with its place there.
        self._batch: dict[Row, tuple[int, Search]] = {}

    def start(self, draw: Draw, prompt: Tokens) -> Row:
        row = self._writer.start(draw, prompt)
        self._batch[row] = len(self._batch), Search.from_prompt(draw.job.prompt)
        return row

    def advance(self, rows: Sequence[Row], logits: Tensor) -> list[int]:
        keys = self._engine._tap.keys(len(self._batch))[:, -1]
        mixed = []
        for row, own in zip(rows, logits, strict=True):
            place, search = self._batch[row]
            store = self._stores[search]
            if not row.tokens:
                self._engine.found[search] = store.neighbours(keys[place])
            mixed.append(store.mix(own[None], keys[place, None], self._engine._weight))
        return self._writer.advance(rows, torch.cat(mixed))

    def finish(self, row: Row) -> tuple[Draw, Sample]:
        del self._batch[row]
        return self._writer.finish(row)
