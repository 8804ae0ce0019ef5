import json
import math

import pytest

from lm_eval_reasoning.data.dynamicqa import DisputableRow
from lm_eval_reasoning.data.rows import read_rows
from lm_eval_reasoning.data.statements import QuestionRow
from lm_eval_reasoning.errors import UserError

ROW = {"question": "When?", "answer": ["1990", "1991"], "facts": ["Zoë came in 1990."]}


def read(folder, row, model=QuestionRow):
    (folder / "rows.json").write_text(json.dumps([row]))
    return read_rows(folder / "rows.json", model)[0]


@pytest.mark.parametrize(
    "change",
    [
        {"question": " When? "},
        {"answer": "[1990, 1991]"},
        {"facts": "Zoe\u0308 came in 1990."},
        {"hypothesis": math.nan, "gold_facts": math.nan},
    ],
)
def test_rows_as_people_save_them(tmp_path, change):
    assert read(tmp_path, ROW | change) == QuestionRow(**ROW)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("[sun, moon]", "write a list as JSON"),
        ("[“sun”, “moon”]", "write a list as JSON"),
        (math.nan, "it is missing"),
        ([math.nan], "it is empty"),
    ],
)
def test_what_is_no_answer_is_never_taken_for_one(tmp_path, answer, message):
    with pytest.raises(UserError, match=f"rows.json, row 1, field 'answer.*{message}"):
        read(tmp_path, ROW | {"answer": answer})


def test_a_disputed_answer_is_found_however_its_accent_is_stored(tmp_path):
    row = {"subj": "It", "question": "Who?", "context": "Zoë did.", "replace_name": "Al"}
    fact = read(tmp_path, row | {"obj": "Zoe\u0308"}, DisputableRow)
    assert fact.context_with("Al") == "This article is about It Al did."
