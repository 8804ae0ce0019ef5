"""The closed and gold settings, in which the model accepts or rejects each candidate.

The harness holds all of a run's requests at once, and the dev split would need 1.4 million. So a
question has one request for "no" and one for "yes", with a mark in the candidate's place. `respond`
turns them into the candidates' own requests, a few questions at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, ClassVar

from more_itertools import chunked, constrained_batches
from pydantic import NonNegativeInt
from tqdm import tqdm

from lm_eval_reasoning.contracts.evidence import YES_OR_NO, Evidence, prompt_text
from lm_eval_reasoning.contracts.record import Doc, Record, Verdict
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.reader import Reader, distinct
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.romqa import (
    accepted_candidates,
    answers_among,
    candidate_scores,
    set_scores,
    write_answers,
)
from lm_eval_reasoning.tasks.romqa.common import Romqa, RomqaOptions

# Private-use characters, as in the slot for evidence.
CANDIDATE = "\ue005candidate\ue005"
_CANDIDATES_PER_CALL = 2048
# A question's two requests, in the order of YES_OR_NO.
_Pair = Sequence[Request]


class CandidateOptions(RomqaOptions):
    # How many questions log every candidate's prompt and passages. All of dev would take gigabytes.
    logged_questions: NonNegativeInt = 200


class CandidateTask(Romqa[CandidateOptions]):
    options_model = CandidateOptions
    label_fields: ClassVar[list[str]] = ["answers", "is_answer"]
    robust_metrics = ("f1", "recall", "precision", "acc", "precision_at_10")
    # The binary inputs of github.com/facebookresearch/romqa.
    baseline_templates: ClassVar[dict[str, tuple[str, str]]] = {
        "natural": ("{{candidate}} ; {{question}}", " ; "),
        "constraints": ("is {{candidate}} the {{query}}?", " "),
    }
    request_kind = "choose"
    responds_itself = True
    # How many of its sentences a few-shot example shows. None stands for all.
    shot_sentences: ClassVar[int | None] = None

    def as_asked(self, doc: Doc) -> Doc:
        return doc | {"target": write_answers(_answers_among_candidates(doc))}

    def fault(self, doc: Doc) -> str | None:
        if not doc["candidates"]:
            return "has no candidates."
        needs_scores = self.options.baseline_inputs and self.options.with_evidence
        if needs_scores and not doc.get("has_scores", True):
            return "lacks a dpr_score for each sentence, by which baseline_inputs picks them."
        return super().fault(doc)

    def views(self, doc: Doc) -> list[Doc]:
        """One for each candidate. A view, as a few-shot example is, stands for itself."""
        if "candidate" in doc:
            return [doc]
        marks = doc["is_answer"] or cycle([None])
        targets = ("" if mark is None else YES_OR_NO[mark] for mark in marks)
        return [
            doc | {"candidate": label, "sentences": sentences, "target": target}
            for label, sentences, target in zip(
                doc["candidates"], self._sentences(doc), targets, strict=False
            )
        ]

    def _sentences(self, doc: Doc) -> list[list[str]]:
        # Scoring a log again opens no data.
        if not self.options.with_evidence or doc["split"] not in self._splits:
            return [[] for _ in doc["candidates"]]
        return [
            [sentences[place] for place in places]
            if self.options.baseline_inputs and places is not None
            else sentences
            for sentences, places in self._splits[doc["split"]].pools(doc["place"])
        ]

    def evidence(self, view: Doc) -> Evidence | None:
        if not self.options.with_evidence:
            return None
        return Evidence(f"{view['candidate']}. {view['question']}", tuple(view["sentences"]))

    def doc_to_choice(self, doc: Doc, doc_to_choice: Any = None) -> list[str]:
        return list(YES_OR_NO)

    def draw_exemplars(self, doc: Doc, count: int) -> list[Doc]:
        """One candidate from each of `count` questions, half of them answers."""
        random, related = self.sampler.rnd, self.cluster_sizes[self.cluster(doc)]
        drawn = random.sample(self.solved, count + related)
        questions = [q for q in drawn if not related or self.cluster(q) != self.cluster(doc)]
        shots = []
        for question, wanted in zip(questions[:count], cycle(random.sample(YES_OR_NO, 2))):
            views = self.views(question)
            view = random.choice([view for view in views if view["target"] == wanted] or views)
            shots.append(view | {"sentences": view["sentences"][: self.shot_sentences]})
        return list(self.sampler.sample(count, df=shots))

    def fewshot_context(self, doc: Doc, num_fewshot: int, **settings: Any) -> list[Any]:
        """One prompt for all candidates, which therefore share their examples."""
        marked = doc | {"candidate": CANDIDATE, "sentences": []}
        prompts = super().fewshot_context(marked, num_fewshot, **settings)
        if CANDIDATE not in prompt_text(prompts[0][1]):
            raise UserError(
                f"{self.name}: doc_to_text must hold {{{{candidate}}}}, with no Jinja filter."
            )
        return prompts

    def prompts(self, doc: Doc, shots: int = 0) -> list[tuple[Doc, str]]:
        ((_, marked),) = super().prompts(doc, shots)
        return [(view, marked.replace(CANDIDATE, view["candidate"])) for view in self.views(doc)]

    def respond(self, reader: Reader, requests: Sequence[Request]) -> list[Any]:
        """For each request, the log-probability of its option for each candidate."""
        pairs = chunked(distinct(requests), len(YES_OR_NO))
        questions = [(pair, len(pair[0].doc["candidates"])) for pair in pairs]
        batches = constrained_batches(
            questions, _CANDIDATES_PER_CALL, get_len=lambda question: question[1], strict=False
        )
        responses: dict[int, list[float]] = {}
        with tqdm(total=len(questions), desc=self.name, disable=reader.rank != 0) as bar:
            for batch in batches:
                responses |= self._ask(reader, [pair for pair, _ in batch])
                bar.update(len(batch))
        return [responses[id(request)] for request in requests]

    def _ask(self, reader: Reader, pairs: Sequence[_Pair]) -> dict[int, list[float]]:
        questions = [list(self._candidate_requests(pair)) for pair in pairs]
        flat = [request for question in questions for both in question for request in both]
        scores = iter(reader.loglikelihood(flat, disable_tqdm=True))
        responses: dict[int, list[float]] = {id(request): [] for pair in pairs for request in pair}
        for pair, question in zip(pairs, questions, strict=True):
            for _ in question:
                for request in pair:
                    responses[id(request)].append(float(next(scores)[0]))
            self._log(pair, question)
        return responses

    def _candidate_requests(self, pair: _Pair) -> Iterator[_Pair]:
        marked = pair[0]
        for view in self.views(marked.doc):
            label, evidence = view["candidate"], marked.evidence
            template = prompt_text(marked.template).replace(CANDIDATE, label)
            if evidence:
                # With no evidence of the task's own, a corpus has opened the slot.
                query = evidence.query.replace(CANDIDATE, label)
                evidence = self.evidence(view) or replace(evidence, query=query)
            prompt = evidence.fill(template, evidence.in_file_order) if evidence else template
            options = [
                replace(asked, option=option, trace={}, evidence=evidence, template=template)
                for asked, option in zip(pair, YES_OR_NO, strict=True)
            ]
            for request in options:
                request.arguments = (prompt, request.args[1])
            yield options

    def _log(self, pair: _Pair, question: Sequence[_Pair]) -> None:
        """Both options have the same prompt, so the second request logs only its continuation."""
        traces = [both[0].trace for both in question]
        flags = {flag: any(t.get(flag) for t in traces) for flag in ("shortened", "truncated")}
        pair[0].trace.update(traces[0] | flags)
        if pair[0].doc_id < self.options.logged_questions:
            pair[0].trace["candidates"] = traces
        pair[1].trace["continuation"] = question[0][1].trace.get("continuation")

    def score(self, record: Record) -> Verdict:
        doc = record.doc
        against, in_favour = (exchange.responses[0] for exchange in record.exchanges)
        margins = [yes - no for no, yes in zip(against, in_favour, strict=True)]
        predicted = accepted_candidates(doc["candidates"], margins)
        metrics = {}
        if doc["answers"]:
            metrics = candidate_scores(predicted, _answers_among_candidates(doc))
            metrics["precision_at_10"] = set_scores(predicted, doc["answers"], k=10).precision
        details = {"predicted": predicted, "tied": margins.count(0)}
        return Verdict(metrics, write_answers(predicted), details)


class ClosedRomqa(CandidateTask):
    setting = "closed"
    # An example is never shortened to fit, and one with all 20 would fill a small window.
    shot_sentences = 3


class GoldRomqa(CandidateTask):
    setting = "gold"


def _answers_among_candidates(doc: Doc) -> list[str]:
    return answers_among(doc["candidates"], doc["is_answer"] or ())
