"""The harness model that holds a debate on each request."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.api_models import JsonChatStr

from lm_eval_reasoning.contracts.evidence import Evidence, prompt_text
from lm_eval_reasoning.contracts.record import DEBATE, LOSSES
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.reader import Reader, distinct
from lm_eval_reasoning.engines.types import Draw, Job, Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.backends import open_store, refuse_index
from lm_eval_reasoning.models.debate.agents import Agent, seat_agents
from lm_eval_reasoning.models.debate.calls import call_all
from lm_eval_reasoning.models.debate.panel import RUN_ARGUMENTS, panel_of_copies, read_panel
from lm_eval_reasoning.models.debate.prompts import Question, Reply, Turn
from lm_eval_reasoning.models.debate.speaker import Speaker
from lm_eval_reasoning.models.debate.window import Fitted, Window


@dataclass
class _Case:
    """One request while it is debated. Its lists follow the order of the agents."""

    request: Instance
    question: Question
    settings: list[Settings]
    windows: list[Window]
    # The number of its first sample, which keeps the seeds of equal requests apart.
    first_sample: int
    trace: dict[str, Any]
    heard: tuple[Reply, ...] = ()


class Debate(Reader):
    def __init__(
        self,
        panel: str | None = None,
        agents: int | None = None,
        rounds: int | None = None,
        store: str | None = None,
        **arguments: Any,
    ) -> None:
        arguments.pop("seed", None)  # the plugin has made it the run's seed
        refuse_index("debate", arguments)
        shared = {name: arguments.pop(name) for name in arguments.keys() & RUN_ARGUMENTS}
        if panel is None:
            self.panel = panel_of_copies(3 if agents is None else agents, rounds, arguments)
        elif arguments or agents is not None:
            raise UserError(
                f"panel= names the agents, so {min(arguments, default='agents')}= has no place "
                "beside it. Put it in the panel."
            )
        else:
            self.panel = read_panel(str(panel), rounds)
        self.agents = seat_agents(self.panel, shared, from_file=panel is not None)
        open_store(store)
        # Whether few-shot examples are turns of the chat, or part of its first message.
        self.examples_as_turns = False
        self.speakers: list[Speaker] = []
        for agent in self.agents:
            if all(speaker.plan != agent.plan for speaker in self.speakers):
                self.speakers.append(Speaker(agent.plan, store))
        self._speaker_of = [
            next(speaker for speaker in self.speakers if speaker.plan == agent.plan)
            for agent in self.agents
        ]
        # Under accelerate, only a local model knows the ranks.
        super().__init__(max((s.engine for s in self.speakers), key=lambda e: e.lm.world_size))

    def generate_until(self, requests: Sequence[Instance], disable_tqdm: bool = False) -> list[str]:
        """Each request gets the debate as its `trace`, from which its task takes the vote.

        A caller with no task gets the commonest reply of the last round.
        """
        cases = self._cases(distinct(requests))
        for number in range(1, self.panel.rounds + 1):
            self._hold_round(cases, number, show_progress=not disable_tqdm and self.rank == 0)
        last_rounds = (request.trace[DEBATE][-len(self.agents) :] for request in requests)
        return [Counter(e["text"] for e in last).most_common(1)[0][0] for last in last_rounds]

    def _cases(self, requests: Sequence[Instance]) -> list[_Case]:
        cases = []
        seen: Counter[str] = Counter()
        settings_for: dict[str, list[Settings]] = {}
        for request in requests:
            if len(request.args) > 2:
                raise UserError(f"{request.task_name} has images or audio, and agents read text.")
            prompt, kwargs = request.args
            if (key := repr(kwargs)) not in settings_for:
                settings_for[key] = [self.engine.seeded(a.settings(kwargs)) for a in self.agents]
            # Some upstream tasks repeat a document to get another sample of it.
            earlier = 0 if isinstance(request, Request) else seen[prompt]
            seen[prompt] += 1
            cases.append(self._case(request, settings_for[key], earlier))
        return cases

    def _case(self, request: Instance, settings: list[Settings], earlier: int) -> _Case:
        stated = request.evidence if isinstance(request, Request) else None
        evidence = stated or Evidence("", ())
        question = Question.read(request.template if stated else request.args[0], evidence.options)
        windows = [
            Window(speaker, speaker.room(own.max_gen_toks), evidence, self.examples_as_turns)
            for speaker, own in zip(self._speaker_of, settings, strict=True)
        ]
        request.trace = trace = getattr(request, "trace", {})
        trace.update(dict.fromkeys(LOSSES.values(), False), prompts=[], **{DEBATE: []})
        trace["agent_settings"] = {
            agent.name: own.as_json() for agent, own in zip(self.agents, settings, strict=True)
        }
        first_sample = earlier * len(self.agents) * self.panel.rounds
        case = _Case(request, question, settings, windows, first_sample, trace)
        # The last round says the most, so a question that it cannot hold is refused at once.
        heard = tuple(Reply(agent.name, "?") for agent in self.agents if self.panel.rounds > 1)
        for agent, window in zip(self.agents, windows, strict=True):
            if not window.holds_question(Turn(question, agent.name, agent.system, heard, True)):
                raise _too_long(case, agent, window)
        return case

    def _hold_round(self, cases: Sequence[_Case], number: int, show_progress: bool) -> None:
        draws = [self._draws(case, number) for case in cases]
        batches: dict[Speaker, list[Draw]] = defaultdict(list)
        for own in draws:
            for speaker, draw in zip(self._speaker_of, own, strict=True):
                batches[speaker].append(draw)
        texts = call_all(batches, f"Round {number} of {self.panel.rounds}", show_progress)
        for case, own in zip(cases, draws, strict=True):
            replies = [
                Reply(agent.name, texts[speaker][draw])
                for agent, speaker, draw in zip(self.agents, self._speaker_of, own, strict=True)
            ]
            case.trace[DEBATE] += [
                {"round": number, "agent": agent, "text": text, "answer": None}
                for agent, text in replies
            ]
            case.heard = tuple(Reply(agent, case.question.whole(text)) for agent, text in replies)

    def _draws(self, case: _Case, number: int) -> list[Draw]:
        """Each has its own number, and so its own seed, also where prompts are equal."""
        draws = []
        for place, (agent, window) in enumerate(zip(self.agents, case.windows, strict=True)):
            is_last = number == self.panel.rounds
            turn = Turn(case.question, agent.name, agent.system, case.heard, is_last)
            if (fitted := window.fitted(turn)) is None:
                raise _too_long(case, agent, window)
            _log(case.trace, fitted, case.settings[place])
            sample = case.first_sample + (number - 1) * len(self.agents) + place
            draws.append(Draw(Job(fitted.prompt, case.settings[place]), sample))
        return draws

    def loglikelihood(self, requests: Sequence[Instance], disable_tqdm: bool = False) -> list[Any]:
        raise not_generative(requests[0].task_name)

    loglikelihood_rolling = loglikelihood

    def apply_chat_template(self, chat_history: Any, add_generation_prompt: bool = True) -> Any:
        """The messages themselves, since each agent has a template of its own."""
        return JsonChatStr(json.dumps(chat_history, ensure_ascii=False))

    def chat_template(self, chat_template: bool | str = False) -> str:
        return ""

    @property
    def tokenizer_name(self) -> str:
        return ""

    def get_model_info(self) -> dict[str, Any]:
        agents = {
            agent.name: {
                "backend": speaker.plan.backend,
                "reads": "chat" if speaker.has_template else "text",
                **speaker.engine.describe(),
                **getattr(speaker.engine.lm, "get_model_info", dict)(),
            }
            for agent, speaker in zip(self.agents, self._speaker_of, strict=True)
        }
        panel = self.panel.model_dump(
            exclude_defaults=True, exclude={"agents": {"__all__": {"api_key"}}}
        )
        stated = {"format": self.panel.format, "rounds": self.panel.rounds}
        return {"panel": stated | panel, "agents": agents}


def not_generative(task: str) -> UserError:
    return UserError(
        f"{task} ranks or scores given texts, and a debate needs written replies. Choose a "
        "generative task, such as nli4ct_dev_gen in place of nli4ct_dev."
    )


def _too_long(case: _Case, agent: Agent, window: Window) -> UserError:
    return UserError(
        f"{case.request.task_name}: the question of document {case.request.doc_id} does not fit "
        f"the {window.room} tokens that {agent.name} has room for, even with no evidence or "
        "examples. Raise its max_length, or lower max_gen_toks."
    )


def _log(trace: dict[str, Any], fitted: Fitted, settings: Settings) -> None:
    if not trace["prompts"]:
        prompt = prompt_text(fitted.prompt)
        trace.update(prompt=prompt, passages=fitted.passages, settings=settings.as_json())
    trace["prompts"].append(prompt_text(fitted.prompt))
    for loss in LOSSES.values():
        trace[loss] |= getattr(fitted, loss)
