"""The rows of a MATH, OCW, GSM8K or multiple-choice file, and the document that each gives."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data.rows import Row, Text, Texts
from lm_eval_reasoning.scorers.math.extraction import gsm8k_gold, math_gold
from lm_eval_reasoning.scorers.math.notation import normalise

_SHORT_SUBJECTS = {
    "counting_and_probability": "counting_and_prob",
    "number_theory": "num_theory",
    "precalculus": "precalc",
}
LETTERS = "ABCD"
_NUMBER = re.compile(r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
# JSON reads the \f of \frac, or the \t of \times, as a control character.
_LOST_BACKSLASH = re.compile(r"[\b\f][a-z]{2}|\t(?:imes|heta|ext|frac)(?![a-z])|\right(?![a-z])")
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(
    rf"\d\d?-{_MONTH}(?:-\d+)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d(?: 00:00:00)?|\d\d?/\d\d?/20\d\d"
)
_NO_VALUE = re.compile(r"(?i)nan|n/a|null|#[a-z/0]+[!?]?")
_ACCOUNTANTS_NEGATIVE = re.compile(r"\([\d.]+\)|[\d.]+-")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")


def _intact_latex(text: str) -> str:
    if found := _LOST_BACKSLASH.search(text):
        raise ValueError(f"{found[0]!r} has lost a backslash. In JSON, write each one twice")
    return text


def _written_answer(answer: str) -> str:
    answer = _intact_latex(answer).strip()
    if _NO_VALUE.fullmatch(answer):
        raise ValueError(f"{answer} marks a missing value. Give the answer, or remove the row")
    if _ACCOUNTANTS_NEGATIVE.fullmatch(answer):
        raise ValueError(f"{answer} may be negative. Write the bare number, with any minus first")
    if _DATE.fullmatch(answer):
        raise ValueError(
            f"a spreadsheet may have made the date {answer} from a fraction. Format the column as "
            "text, or put a real date in \\text{}"
        )
    return math_gold(answer) or answer


class Problem(Row):
    """A row that knows its document."""

    def doc(self) -> Doc:
        raise NotImplementedError


class _WithSubject(Problem):
    subject: str = ""
    type: str = ""

    @property
    def subject_name(self) -> str | None:
        written = (self.subject or self.type).lower().replace("&", " and ")
        name = "_".join(re.findall(r"[^\W_]+", written))
        return _SHORT_SUBJECTS.get(name, name) or None


class MathRow(_WithSubject):
    problem: Annotated[Text, AfterValidator(_intact_latex)]
    solution: Annotated[str, AfterValidator(_intact_latex)] = ""
    answer: Annotated[str, AfterValidator(_written_answer)] = ""

    @model_validator(mode="after")
    def _has_a_gold(self) -> Self:
        self.answer = self.answer or math_gold(self.solution) or ""
        if not self.answer:
            raise ValueError("it needs an 'answer', or a 'solution' with a \\boxed{} answer")
        return self

    def doc(self) -> Doc:
        fields = self.model_dump(include={"problem", "solution", "answer"})
        return fields | {"subject": self.subject_name}


class OcwRow(MathRow):
    def doc(self) -> Doc:
        is_number = _plain_number(normalise(self.answer))
        kind = "numeric" if is_number else "equation" if "=" in self.answer else "expression"
        return self.model_dump(include={"problem", "solution", "answer"}) | {"answer_type": kind}


class Gsm8kRow(Problem):
    question: Text
    # A worked solution that ends in `#### 18`, or the number alone.
    answer: Text

    @property
    def gold(self) -> str | None:
        written = self.answer.rpartition("####")[2].strip()
        return gsm8k_gold(f"#### {written}") or _plain_number(written)

    @model_validator(mode="after")
    def _has_a_gold(self) -> Self:
        if self.gold is None:
            raise ValueError("field 'answer': it must be a number, or end in '#### NUMBER'")
        return self

    def doc(self) -> Doc:
        return {"question": self.question, "solution": self.answer, "answer": self.gold}


class ChoiceRow(_WithSubject):
    question: Text
    # MMLU lists its four choices. The SAT has them in one text, each behind its letter.
    choices: Texts | None = None
    options: Text | None = None
    # A letter, or the choice's place from 0.
    answer: Text

    @model_validator(mode="after")
    def _is_answerable(self) -> Self:
        if self.choices is None and self.options is None:
            raise ValueError("it needs 'choices', a list of four, or 'options', one lettered text")
        if self.choices is not None and len(self.choices) != len(LETTERS):
            raise ValueError(f"field 'choices': it must be a list of 4, not {len(self.choices)}")
        written = self.answer.strip(" ().").upper().removesuffix(".0")
        self.answer = dict(zip("0123", LETTERS, strict=True)).get(written, written)
        if self.answer not in list(LETTERS):
            raise ValueError("field 'answer': it must be a letter from A to D, or 0 to 3")
        if not self.choices and not re.search(rf"(?i)\b{self.answer} ?[).:]", self.options or ""):
            raise ValueError(
                f"field 'options': it has no option {self.answer}. Write it as 'A) 1 B) 2', or "
                "give a list as 'choices'"
            )
        return self

    def doc(self) -> Doc:
        listed = (
            f"({letter}) {text}" for letter, text in zip(LETTERS, self.choices or (), strict=False)
        )
        return {
            "question": self.question,
            "options": ", ".join(listed) or self.options,
            "answer": self.answer,
            "subject": self.subject_name,
        }


def may_have_decimal_comma(answer: str) -> bool:
    return bool(_DECIMAL_COMMA.fullmatch(answer)) and not _plain_number(answer)


def _plain_number(text: str) -> str | None:
    """The text if it is one number, as a person or a spreadsheet writes it."""
    text = text.replace("−", "-")
    return text.replace(",", "") if _NUMBER.fullmatch(text) else None
