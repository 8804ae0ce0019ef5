"""Steps of changing sizes, padded into tensors that keep their sizes and their addresses."""

from typing import NamedTuple, Self

from torch import Tensor

from lm_eval_reasoning.engines.hf.pages import Step, Table

# A GPU takes as long for one row as for this many.
_FEW_ROWS = 32


class Sizes(NamedTuple):
    rows: int
    prompt_pages: int
    prompt_readers: int
    longest_prompt: int
    sample_pages: int
    longest_sample: int

    @classmethod
    def of(cls, step: Step) -> Self:
        prompts, samples = step.prompt_table, step.sample_table
        pages, readers = prompts.readers.shape
        return cls(
            len(step.tokens), pages, readers, prompts.longest, len(samples.readers), samples.longest
        )

    @classmethod
    def with_room(cls, step: Step) -> Self:
        """Samples grow at every step, and prompts only change when rows join."""
        need = cls.of(step)
        return cls(
            need.rows,
            min(need.prompt_pages * 9 // 8, step.prompts.capacity),
            need.prompt_readers * 9 // 8,
            need.longest_prompt * 9 // 8,
            min(need.sample_pages * 2 + 256, step.samples.capacity),
            need.longest_sample * 2 + 2,
        )

    def hold(self, step: Step) -> bool:
        return all(need <= size for need, size in zip(self.of(step), self, strict=True))

    def waste(self, step: Step) -> bool:
        return self.rows > max(_FEW_ROWS, 2 * len(step.tokens))

    def next_for(self, step: Step) -> Self:
        """No size shrinks until the rows halve, so that sizes cannot take turns to overflow."""
        fresh = self.with_room(step)
        return fresh if self.waste(step) else type(self)(*map(max, self, fresh, strict=True))


class PaddedStep:
    """An added row writes to the pool's spare page, and an added page has no reader."""

    def __init__(self, step: Step, sizes: Sizes) -> None:
        self.sizes = sizes
        tokens, positions, pages, entries = step.tokens.new_empty(4, sizes.rows)
        self.step = step._replace(
            tokens=tokens,
            positions=positions,
            places=(pages, entries),
            prompt_table=_empty_table(
                step.prompt_table, sizes.prompt_pages, sizes.prompt_readers, sizes.longest_prompt
            ),
            sample_table=_empty_table(
                step.sample_table, sizes.sample_pages, 1, sizes.longest_sample
            ),
        )
        self.fill(step)

    def fill(self, step: Step) -> None:
        for (own, padding), (given, _) in zip(_tensors(self.step), _tensors(step), strict=True):
            own.fill_(padding)[tuple(map(slice, given.shape))] = given


def _empty_table(like: Table, pages: int, readers: int, longest: int) -> Table:
    distances = like.distances.new_empty(pages, like.distances.shape[1])
    return Table(like.readers.new_empty(pages, readers), distances, longest)


def _tensors(step: Step) -> list[tuple[Tensor, int]]:
    """Each with the value that pads it."""
    pages, entries = step.places
    padded = [(step.tokens, 0), (step.positions, 0), (pages, step.samples.spare), (entries, 0)]
    for table in (step.prompt_table, step.sample_table):
        padded += [(table.readers, -1), (table.distances, 0)]
    return padded
