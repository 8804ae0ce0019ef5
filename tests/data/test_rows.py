import csv
import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lm_eval_reasoning.data import lila, rows
from lm_eval_reasoning.data.corpus import Corpus
from lm_eval_reasoning.data.rows import Row, Text, Texts, read_rows
from lm_eval_reasoning.errors import UserError


class Item(Row):
    question: Text
    gold_facts: Texts


ITEM = Item(question="Why, then?", gold_facts=["1"])
reuses_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(folder, content, name="rows"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(folder / name, Item)


@pytest.mark.parametrize(
    "content",
    [
        '[{"question": "Why, then?", "gold_facts": ["1"], "other": null}]',
        '\ufeff\r\n{"Question": "Why, then?",\n "Gold Facts": 1}\r\n\r\n',
        'question,gold_facts\n"Why, then?","[""1""]"\n',
        "\ufeffMy table;\r\n\r\n QUESTION ;Gold-facts;\r\n;;\r\nWhy, then?;1;\r\n",
        "sep=\t\nquestion\tgold_facts\nWhy, then?\t1\nquestion\tgold_facts\n",
        'gold_facts, question\n1, "Why, then?"',
        '```csv\nquestion,gold_facts\n"Why, then?",1\n```\n',
        "gold_facts|question\r1|Why, then?",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == [ITEM]


def test_compressed_files(tmp_path):
    packed = gzip.compress(ITEM.model_dump_json().encode())
    assert read(tmp_path, packed, "rows.jsonl.gz") == [ITEM]
    for damaged in (packed[:-9], packed[:10] + b"\xff" * 20):
        with pytest.raises(UserError, match="Cannot read"):
            read(tmp_path, damaged, "rows.jsonl.gz")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"question": "a", "gold_facts": []}\n{"question": "b"}', "row 2, field 'gold_facts'"),
        ('[{"question": " ", "gold_facts": []}]', "row 1, field 'question': it is empty"),
        ('[{"question": "a", "Question": "b"}]', "given twice"),
        ('[{"question": "a"', "not valid JSON.*line 1"),
        ("[[1]]", "row 1: a row must be an object"),
        ("question,gold_facts\nWhy, then?,1\n", "line 2: 3 cells under 2"),
        ('question,gold_facts\n"open,1\nnext,2\n', "Check its quotes"),
        ("question,gold_facts\na,\"['x', 'y']\"\n", "write a list as JSON"),
        ("question,gold_facts\na,1\nGrand Total,1.00\n\n", "line 3 looks like a row of totals"),
        ("question,facts\na,b\n", "no column named gold_facts"),
        ("question,gold_facts\n", "no rows"),
        ("", "no rows"),
        ("question,gold_facts\né,b".encode("cp1252"), "not UTF-8"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_CHARACTERS", 100)
    with pytest.raises(UserError, match="over 100 characters"):
        read(tmp_path, " " * 101)


@reuses_folder
@given(
    st.lists(st.text(' ,;|\t\n"aé', min_size=1).filter(str.strip), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_a_table(tmp_path, texts, delimiter):
    table = io.StringIO()
    lines = [("question", "gold_facts"), *((text, json.dumps([text])) for text in texts)]
    csv.writer(table, delimiter=delimiter).writerows(lines)
    assert read(tmp_path, table.getvalue()) == [Item(question=t, gold_facts=[t]) for t in texts]


@reuses_folder
@given(
    st.lists(st.sampled_from(['"', *"[]{}:,\n\0", '"question"', "gold_facts", "1"])).map("".join)
)
def test_any_file_gives_rows_or_a_message(tmp_path, content):
    try:
        assert all(item.question.strip() for item in read(tmp_path, content))
    except UserError as error:
        assert str(tmp_path) in str(error)


def test_what_stands_under_a_table_is_no_question_and_no_passage(tmp_path):
    path, table = tmp_path / "rows.csv", "input,output_answer\nTotal,2\nWhat is 1 + 2?,3\n"

    def questions():
        return [doc["input"] for doc in lila.read_docs(path, "addsub")]

    def passages():
        return [entry.text for entry in Corpus([path], text_field="input")]

    for texts in (questions, passages):
        path.write_text(f"```\n{table}```\n")
        assert texts() == ["Total", "What is 1 + 2?"]
        for footer in ("Total,5", "TOTAL,", "Exported on Monday"):
            path.write_text(table + footer)
            with pytest.raises(UserError, match="line 4"):
                texts()
