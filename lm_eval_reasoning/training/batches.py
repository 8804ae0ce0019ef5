"""The examples of each step, as tokens. A step depends on the seed and its number alone."""

import math
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from lm_eval_reasoning.contracts.evidence import YES_OR_NO, prompt_text
from lm_eval_reasoning.contracts.example import Example
from lm_eval_reasoning.engines.fitting import fit
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.romqa import read_answers, write_answers
from lm_eval_reasoning.training.recipe import Recipe


class Encoded(NamedTuple):
    prompt: list[int]
    # The target's tokens, or its class alone.
    labels: list[int]


class Batches:
    def __init__(self, task: Any, recipe: Recipe, tokenizer: Any) -> None:
        self._task, self._recipe, self._tokenizer = task, recipe, tokenizer
        self._docs = task.eval_docs
        self._places = self._subset()
        self.steps_per_epoch = math.ceil(len(self._places) / recipe.batch_size)
        by_epochs = recipe.epochs and math.ceil(recipe.epochs * self.steps_per_epoch)
        self.steps = int(min(filter(None, [by_epochs, recipe.max_steps])))
        self._epoch, self._order = -1, self._places

    def _subset(self) -> Sequence[int]:
        """RoMQA's two ablations have as many questions as there are clusters."""
        if self._recipe.subset == "all":
            return range(len(self._docs))
        clusters: dict[Any, list[int]] = {}
        for place, doc in enumerate(self._docs):
            clusters.setdefault(self._task.cluster(doc), []).append(place)
        if self._recipe.subset == "first_n":
            in_file = [doc.get("place", place) for place, doc in enumerate(self._docs)]
            return [place for place, row in enumerate(in_file) if row < len(clusters)]
        return list(map(random.Random(self._recipe.seed).choice, clusters.values()))

    def of_step(self, step: int) -> list[Encoded]:
        """Steps count from 1."""
        recipe = self._recipe
        epoch, index = divmod(step - 1, self.steps_per_epoch)
        if epoch != self._epoch:
            shuffler = random.Random(f"{recipe.seed} epoch {epoch}")
            self._epoch, self._order = epoch, shuffler.sample(self._places, len(self._places))
        chooser = random.Random(f"{recipe.seed} step {step}")
        encoded: list[Encoded] = []
        for place in self._order[index * recipe.batch_size : (index + 1) * recipe.batch_size]:
            examples = self._task.training_examples(self._docs[place])
            count = min(len(examples), recipe.examples_per_question or len(examples))
            encoded += map(self.encode, chooser.sample(examples, count))
        return encoded

    def encode(self, example: Example) -> Encoded:
        return Encoded(self._tokens(self._prompt(example)), self._labels(example.target))

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, verbose=False))

    def _prompt(self, example: Example) -> str:
        template, evidence, _ = example

        def fits(prompt: Any) -> bool:
            return len(self._tokens(prompt)) <= self._recipe.max_length

        if evidence is None and fits(template):
            return template
        if evidence and (kept := fit(evidence, template, evidence.in_file_order, fits)) is not None:
            return prompt_text(evidence.fill(template, kept))
        raise UserError(
            f"{self._task.name}: a training prompt is over max_length={self._recipe.max_length} "
            "tokens even with no evidence. Raise max_length."
        )

    def _labels(self, target: str) -> list[int]:
        if self._recipe.kind == "classifier":
            if target not in YES_OR_NO:
                raise UserError(
                    f"kind: classifier learns yes or no, and {self._task.name} asks for neither. "
                    "Use kind: seq2seq, or the task romqa_closed or romqa_gold."
                )
            return [YES_OR_NO.index(target)]
        # A long list of answers loses whole labels, so that the model never learns half of one.
        room = self._recipe.max_target_length
        answers = read_answers(target)[:room]
        while len(tokens := self._tokens(target)) > room and len(answers) > 1:
            answers.pop()
            target = write_answers(answers)
        return tokens
