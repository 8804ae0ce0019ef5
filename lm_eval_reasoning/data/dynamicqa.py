"""DynamicQA (Marjanović, Yu et al., 2024): each row has an original and a competing answer."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from lm_eval_reasoning.data.rows import ProseRow, Text
from lm_eval_reasoning.data.sources import Repository

_REPOSITORY = Repository("copenlu/dynamicqa", "4c6d2cb15d6988c339443501ecdda84544462440")
SOURCES = {
    "static": _REPOSITORY.file(
        "Data/Static_final.csv", "8eb800e548c480673f8b06f7b05a849aeb14d4c3d5b31292b0f3a34703430b46"
    ),
    "temporal": _REPOSITORY.file(
        "Data/Temporal_final.csv",
        "fe0fbb02c5d64ee85f7d7e2d877d6f82627d217da5f209f32b2e0fecd75b9f1a",
    ),
    "disputable": _REPOSITORY.file(
        "Data/Disputable_final.csv",
        "f40ffa67291db19d3e6e1386cdd8c00701fc98906277fea7723732d38d73a07a",
    ),
}
_PLACEHOLDER = "[ENTITY]"
# Names go inside sentences. Questions and contexts keep their outer spaces, as in the original.
_Name = Annotated[Text, AfterValidator(str.strip)]


class FactRow(ProseRow):
    """A static or temporal fact. Its context marks the place of the answer."""

    id: str = ""
    subj: _Name
    question: Text
    context: Text
    obj: _Name
    replace_name: _Name

    @property
    def answer_mark(self) -> str:
        return _PLACEHOLDER

    def context_with(self, answer: str) -> str:
        return self.context.replace(self.answer_mark, answer)

    @model_validator(mode="after")
    def _context_has_a_place_for_the_answer(self) -> Self:
        if self.answer_mark not in self.context:
            raise ValueError(
                f"field 'context': it must hold '{self.answer_mark}', in that letter case, "
                "where the answer goes"
            )
        return self


class DisputableRow(FactRow):
    """A disputable fact. Its context holds the original answer itself."""

    @property
    def answer_mark(self) -> str:
        return self.obj

    def context_with(self, answer: str) -> str:
        return f"This article is about {self.subj} {super().context_with(answer)}"
