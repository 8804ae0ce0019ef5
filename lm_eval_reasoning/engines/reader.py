"""A harness model that answers requests through an engine. Our models build on it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from lm_eval_reasoning.contracts.evidence import Kind, Prompt, prompt_text
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.base import Engine
from lm_eval_reasoning.engines.blanks import fill_blanks
from lm_eval_reasoning.engines.fitting import fitted
from lm_eval_reasoning.engines.types import Draw, Job, Score
from lm_eval_reasoning.errors import UserError


class Reader(LM):  # type: ignore[misc]
    """Puts each request's evidence in its prompt, fits that to the window, and logs the result."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.engine = engine
        self.back_end = engine.lm
        self._rank, self._world_size = engine.lm.rank, engine.lm.world_size

    def check_task(self, name: str, kind: Kind | None) -> None:
        """Raise UserError if this model cannot do the task. Runs before any task generates."""

    def prepare(self, requests: Sequence[Instance]) -> Sequence[Instance]:
        """The requests as they are to be read. A retrieval model returns copies with passages."""
        return requests

    def generate_until(self, requests: Sequence[Instance], disable_tqdm: bool = False) -> list[str]:
        draws = self.draws(requests)
        texts = fill_blanks(self.engine, requests, draws, not disable_tqdm)
        rest = [draw for draw in draws if draw not in texts]
        samples = self.engine.sample(rest, progress=not disable_tqdm)
        texts |= {draw: sample.text for draw, sample in zip(rest, samples, strict=True)}
        return [texts[draw] for draw in draws]

    def draws(self, requests: Sequence[Instance]) -> list[Draw]:
        """Each repeat of a request becomes the next sample of one job."""
        once = distinct(requests)
        jobs = dict(zip(map(id, once), map(self.job, self.prepare(once)), strict=True))
        drawn: Counter[int | Job] = Counter()
        draws = []
        for request in requests:
            job = jobs[id(request)]
            # Some upstream tasks repeat a document to get another sample of it. Ours count by
            # document, so that a result does not depend on which others are in the run.
            owner = id(request) if isinstance(request, Request) else job
            draws.append(Draw(job, getattr(request, "first_sample", 0) + drawn[owner]))
            drawn[owner] += 1
        return draws

    def job(self, request: Instance) -> Job:
        if len(request.args) > 2:
            raise UserError(f"{request.task_name} has images or audio. Use a multimodal model.")
        prompt, kwargs = request.args
        settings = self.engine.settings(kwargs)
        if not isinstance(request, Request):
            if settings.greedy and (inherited := self.engine.checkpoint_defaults()):
                settings = self.engine.settings(inherited | kwargs)
            return Job(prompt, settings)
        settings = self.engine.seeded(settings)
        request.trace["settings"] = settings.as_json()
        return Job(self.final_prompt(request, settings.max_gen_toks), settings)

    def loglikelihood(
        self, requests: Sequence[Instance], disable_tqdm: bool = False
    ) -> list[Score]:
        prepared = self.prepare(requests)
        # All options of a document get the same evidence, so the longest one decides the room.
        longest: dict[tuple[str, int], int] = {}
        if self.engine.prompt_room(0) is not None:
            for request in prepared:
                if isinstance(request, Request):
                    doc, length = _document(request), self.engine.count_tokens(request.args[1])
                    longest[doc] = max(length, longest.get(doc, 0))
        pairs = []
        for request in prepared:
            context, continuation = request.args
            if isinstance(request, Request):
                request.trace["continuation"] = continuation = self.continuation(request)
                context = self.final_prompt(request, longest.get(_document(request), 0))
                if request.option is not None:
                    request.trace["tokens"] = self.scored_tokens(prompt_text(context), continuation)
            pairs.append((context, continuation))
        return self.engine.score(pairs, not disable_tqdm)

    def continuation(self, request: Request) -> str:
        """The text to score. For a seq2seq model an option is a whole output, so it has its end."""
        text: str = request.args[1]
        if request.option is None or getattr(self.back_end, "backend", None) != "seq2seq":
            return text
        return f"{text.strip()}{self.back_end.tokenizer.eos_token}"

    def scored_tokens(self, context: str, continuation: str) -> int | None:
        """How many tokens the back end sums over. None if it does not show its tokens."""
        lm = self.back_end
        if not hasattr(lm, "_encode_pair") or getattr(lm, "tokenizer", None) is None:
            return None
        if not context:
            return len(lm.tok_encode(continuation, add_special_tokens=False))
        return len(lm._encode_pair(context, continuation)[1])

    def loglikelihood_rolling(
        self, requests: Sequence[Instance], disable_tqdm: bool = False
    ) -> list[float]:
        return list(self.back_end.loglikelihood_rolling(requests))

    def final_prompt(self, request: Request, new_tokens: int) -> Prompt:
        """The prompt with as much evidence as fits beside `new_tokens`. Fills in the trace."""
        trace, evidence, prompt = request.trace, request.evidence, request.args[0]
        if evidence is None:
            trace["truncated"] = not self.engine.fits(prompt, new_tokens)
        else:
            offered = evidence.in_file_order if request.retrieved is None else request.retrieved
            passages = fitted(
                request,
                offered,
                lambda some: self.engine.fits(evidence.fill(request.template, some), new_tokens),
            )
            prompt = evidence.fill(request.template, passages)
            if request.retrieved is not None:
                trace["retrieved"] = [passage.as_json() for passage in request.retrieved]
            trace["passages"] = [passage.text for passage in evidence.in_reading_order(passages)]
            trace["shortened"] = passages != offered
        trace["prompt"] = prompt_text(prompt)
        return prompt  # type: ignore[no-any-return]

    # LM defines all that follow, so `__getattr__` would never forward them.

    @property
    def device(self) -> Any:
        return self.back_end.device

    @property
    def tokenizer_name(self) -> str:
        return str(self.back_end.tokenizer_name)

    def apply_chat_template(self, chat_history: Any, add_generation_prompt: bool = True) -> Any:
        return self.back_end.apply_chat_template(chat_history, add_generation_prompt)

    def chat_template(self, chat_template: bool | str = False) -> Any:
        return self.back_end.chat_template(chat_template)

    def all_gather(self, tensor: Any) -> Any:
        return self.back_end.all_gather(tensor)

    def gather_object(self, obj: Any, dst: int = 0) -> Any:
        return self.back_end.gather_object(obj, dst)

    def barrier(self) -> None:
        self.back_end.barrier()

    def __getattr__(self, name: str) -> Any:
        if name == "back_end" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.back_end, name)


def distinct(requests: Sequence[Instance]) -> list[Instance]:
    """The harness asks for K samples by listing one request K times."""
    return list({id(request): request for request in requests}.values())


def _document(request: Request) -> tuple[str, int]:
    return request.task_name, request.doc_id
