"""`dsp`: a model writes its search queries over two hops, then answers (Khattab et al., 2022)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path
from typing import Any

from lm_eval.api.instance import Instance
from more_itertools import split_into, unique_everseen

from lm_eval_reasoning.contracts.evidence import Evidence, Passage, Prompt, prompt_text
from lm_eval_reasoning.contracts.request import CHAT, Request
from lm_eval_reasoning.engines.devices import side_device
from lm_eval_reasoning.engines.fitting import fitted, fitted_each
from lm_eval_reasoning.engines.reader import distinct
from lm_eval_reasoning.engines.types import Draw, Job, Score, Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models import system
from lm_eval_reasoning.models.backends import DEFAULT_BACKEND, check_backend, load_engine
from lm_eval_reasoning.models.dsp_prompts import HOPS, STOPS, Completion, Stage, answer_stage
from lm_eval_reasoning.models.retrieving import open_index
from lm_eval_reasoning.models.system import evidence_of
from lm_eval_reasoning.retrieval.depth import Depth

_COMPLETIONS_PER_HOP = 2
_RATIONALE_TOKENS = 150
_QUERY = Settings(75, STOPS)
# Each query fetches this many times k passages.
_FETCH_FACTOR = 3


@dataclass
class _Question:
    """One request on its way through the stages."""

    request: Request
    retrieved: list[Passage] = field(default_factory=list)
    # The last hop's rationale, which the answer stage reads as its first passage.
    clue: list[Passage] = field(default_factory=list)
    stages: list[dict[str, Any]] = field(default_factory=list)

    @property
    def evidence(self) -> Evidence:
        return evidence_of(self.request)


class Dsp(system.System):
    name = "dsp"
    kinds = ("answer", "choose")
    accepts = frozenset({CHAT, "fewshot"})

    def __init__(
        self,
        backend: str = DEFAULT_BACKEND,
        retriever: str | None = None,
        passage_encoder: str | None = None,
        k: int | str = 5,
        hop_temperature: float = 0.7,
        store: str | None = None,
        index: str | Path | None = None,
        search_effort: int | None = None,
        index_gpus: bool = False,
        **reader_arguments: Any,
    ) -> None:
        if type(hop_temperature) not in (int, float) or hop_temperature < 0:
            raise UserError(f"hop_temperature={hop_temperature} must be a number, 0 or more.")
        self.depth = Depth(k)
        self._hop_settings = Settings(_RATIONALE_TOKENS, STOPS, float(hop_temperature))
        check_backend(backend, reader_arguments)
        opened = open_index(index, search_effort, index_gpus)
        device = side_device(reader_arguments.get("device"))
        self.open_retriever(retriever, passage_encoder, opened, device)
        self.about["hop_temperature"] = hop_temperature
        super().__init__(load_engine(backend, store, reader_arguments))

    def get_model_info(self) -> dict[str, Any]:
        return self.back_end_info() | super().get_model_info()

    def generate_until(self, requests: Sequence[Instance], disable_tqdm: bool = False) -> list[str]:
        asked = distinct(requests)
        questions = self._search(asked)
        finals, counts = [], []
        for request in asked:
            settings = self.engine.seeded(self.engine.settings(request.args[1]))
            finals.append(replace(settings, until=tuple(dict.fromkeys(settings.until + STOPS))))
            counts.append(request.repeats or 1)
            request.trace["settings"] = finals[-1].as_json()
        firsts = [replace(own, max_gen_toks=_RATIONALE_TOKENS) for own in finals]
        stages = [answer_stage(question.evidence) for question in questions]
        drawn = self._complete(questions, stages, firsts, counts)
        finished = self._finish(questions, stages, drawn, finals)
        # A rank with fewer requests repeats its last one more often than it has samples.
        answers = dict(zip(map(id, asked), map(cycle, finished), strict=True))
        return [next(answers[id(request)]).result for request in requests]

    def loglikelihood(
        self, requests: Sequence[Instance], disable_tqdm: bool = False
    ) -> list[Score]:
        """Each option is scored as the answer that follows the model's own rationale."""
        questions = self._search(requests)
        stages = [answer_stage(question.evidence) for question in questions]
        greedy = [Settings(_RATIONALE_TOKENS, STOPS)] * len(questions)
        drawn = self._complete(questions, stages, greedy, [1] * len(questions))
        pairs = []
        for question, stage, (completion,) in zip(questions, stages, drawn, strict=True):
            prompt = prompt_text(self._prompt(question, stage, _QUERY, completion.rationale))
            option = self.continuation(question.request)
            tokens = self.scored_tokens(prompt, option)
            question.request.trace.update(continuation=option, tokens=tokens)
            pairs.append((prompt, option))
        return self.engine.score(pairs, not disable_tqdm)

    def _search(self, requests: Sequence[Instance]) -> list[_Question]:
        questions = [_Question(request) for request in self.checked(requests)]
        count = len(questions)
        for question in questions:
            question.request.trace.update(stages=question.stages, shortened=False)
        for hop in HOPS:
            stages, settings = [hop] * count, [self._hop_settings] * count
            drawn = self._complete(questions, stages, settings, [_COMPLETIONS_PER_HOP] * count)
            # Only the completions that got furthest count. If none has a query, one is asked for.
            furthest = [[one for one in own if one.result] or own[:1] for own in drawn]
            completed = self._finish(questions, stages, furthest, [_QUERY] * count)
            self._retrieve(questions, completed)
        for question, (first, *_) in zip(questions, completed, strict=True):
            question.clue = [Passage(first.rationale)] if first.rationale else []
        return questions

    def _complete(
        self,
        questions: Sequence[_Question],
        stages: Sequence[Stage],
        settings: Sequence[Settings],
        counts: Sequence[int],
    ) -> list[list[Completion]]:
        draws = []
        for question, stage, own, count in zip(questions, stages, settings, counts, strict=True):
            job = Job(self._prompt(question, stage, own), own)
            draws += [Draw(job, number) for number in range(count)]
            question.stages.append({"prompt": prompt_text(job.prompt)})
        texts = split_into((sample.text for sample in self.engine.sample(draws)), counts)
        for question, own_texts in zip(questions, texts, strict=True):
            question.stages[-1]["completions"] = own_texts
        return [
            list(map(stage.parse, question.stages[-1]["completions"]))
            for question, stage in zip(questions, stages, strict=True)
        ]

    def _finish(
        self,
        questions: Sequence[_Question],
        stages: Sequence[Stage],
        completions: list[list[Completion]],
        settings: Sequence[Settings],
    ) -> list[list[Completion]]:
        """Ask for the result where a completion stopped short of it. A T5's always does."""
        draws = {
            (i, j): Draw(
                Job(self._prompt(questions[i], stages[i], settings[i], why), settings[i]), j
            )
            for i, own in enumerate(completions)
            for j, (why, result) in enumerate(own)
            if not result
        }
        for (i, j), sample in zip(draws, self.engine.sample([*draws.values()]), strict=True):
            result = stages[i].parse_result(sample.text)
            completions[i][j] = completions[i][j]._replace(result=result)
        for question, own in zip(questions, completions, strict=True):
            question.stages[-1]["parsed"] = [completion._asdict() for completion in own]
        return completions

    def _retrieve(
        self, questions: Sequence[_Question], completions: Sequence[Sequence[Completion]]
    ) -> None:
        asks = [
            (question, query)
            for question, own in zip(questions, completions, strict=True)
            for query in (*filter(None, (one.result for one in own)), question.evidence.query)
        ]
        counts = [1 + sum(bool(one.result) for one in own) for own in completions]
        rankings, ids = self._fetch(asks)
        for question, found in zip(questions, split_into(rankings, counts), strict=True):
            k, trace = self.k(question.request), question.request.trace
            question.retrieved = fuse(found, k)
            retrieved = [passage.as_json() for passage in question.retrieved]
            question.stages[-1]["retrieved"] = trace["retrieved"] = retrieved
            if self.corpus:
                trace.update(k=k, retrieved_ids=[ids[p.text] for p in question.retrieved])

    def _fetch(
        self, asks: Sequence[tuple[_Question, str]]
    ) -> tuple[list[list[Passage]], dict[str, str]]:
        """What each query finds, with no text twice, since that would collect its score twice.

        From a corpus, also the id of each text.
        """
        if not self.corpus:
            pools = [
                Evidence(query, tuple(dict.fromkeys(q.evidence.candidates))) for q, query in asks
            ]
            return self.rankings(pools), {}
        searches = [(query, _FETCH_FACTOR * self.k(q.request)) for q, query in asks]
        found = self.corpus.hits(searches)
        hits = [found[search] for search in searches]
        ids = {text: name for own in hits for name, text in zip(own.ids, own.texts, strict=True)}
        return [list(unique_everseen(own.passages, lambda p: p.text)) for own in hits], ids

    def _prompt(
        self, question: _Question, stage: Stage, settings: Settings, rationale: str | None = None
    ) -> Prompt:
        """The stage's prompt, fitted to the window. The trace keeps the latest."""
        request = question.request

        def render(context: Sequence[Passage], why: str | None) -> Any:
            text = stage.prompt(question.evidence, context, why)
            if CHAT not in request.framing:
                return text
            return self.apply_chat_template([{"role": "user", "content": text}])

        def fits(context: Sequence[Passage], why: str | None) -> bool:
            return self.engine.fits(render(context, why), settings.max_gen_toks)

        why = rationale
        if rationale:
            (why,) = fitted_each(request, [rationale], lambda text: fits([], text))
        offered = [*question.clue, *question.retrieved]
        context = fitted(request, offered, lambda passages: fits(passages, why))
        prompt: Prompt = render(context, why)
        request.trace["shortened"] |= context != offered or why != rationale
        request.trace.update(prompt=prompt_text(prompt), passages=[p.text for p in context])
        return prompt


def fuse(rankings: Sequence[Sequence[Passage]], k: int) -> list[Passage]:
    """The k passages whose scores, among each query's best, add up to most."""
    fetched = [(p.text, p.score or 0.0) for own in rankings for p in own[: _FETCH_FACTOR * k]]
    scores = [score for _, score in fetched]
    # Negated distances would count against a passage for each query that finds it.
    floor = min(scores) if scores and max(scores) <= 0 else 0.0
    totals: dict[str, float] = defaultdict(float)
    for text, score in fetched:
        totals[text] += score - floor
    best = sorted(totals, key=lambda text: (totals[text], text), reverse=True)
    return [Passage(text, totals[text]) for text in best[:k]]
