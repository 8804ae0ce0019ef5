"""The agents of a panel: each one's model, instructions and sampling. Nothing is loaded yet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from lm_eval.api.utils import maybe_delimit

from lm_eval_reasoning.contracts.run import current_run
from lm_eval_reasoning.engines.types import Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.debate.loading import Plan, plan_for
from lm_eval_reasoning.models.debate.panel import Panel
from lm_eval_reasoning.models.debate.sampling import agent_settings


@dataclass(frozen=True)
class Agent:
    name: str
    plan: Plan
    system: str
    # The panel's generation settings, and then the agent's own.
    choices: tuple[Mapping[str, Any], ...]

    def settings(self, task: Mapping[str, Any]) -> Settings:
        return agent_settings(task, *self.choices, current_run().gen_kwargs)


def seat_agents(panel: Panel, shared: Mapping[str, Any], from_file: bool) -> list[Agent]:
    agents = []
    for name, seat in panel.seats():
        try:
            plan = plan_for(seat, shared, from_file)
        except UserError as error:
            error.args = (f"Agent '{name}': {error}",)
            raise
        system = maybe_delimit(panel.system, seat.system, "\n\n")
        agents.append(Agent(name, plan, system, (panel.gen_kwargs, seat.gen_kwargs)))
    _refuse_twins(agents)
    return agents


def _refuse_twins(agents: Sequence[Agent]) -> None:
    for first, second in combinations(agents, 2):
        settings = first.settings({})
        is_copy = (first.plan, first.system) == (second.plan, second.system)
        same = is_copy and settings == second.settings({})
        if same and (settings.greedy or settings.top_k == 1):
            raise UserError(
                f"{first.name} and {second.name} are one model with greedy decoding, so they "
                "would say the same. Sample with a temperature above 0, without "
                "do_sample=False or top_k=1."
            )
