import csv
import gzip
import io
import json
from unicodedata import normalize

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_reasoning.data import corpus as corpus_module
from lm_eval_reasoning.data.corpus import Corpus
from lm_eval_reasoning.errors import UserError

ROWS = [
    {"id": "007", "title": "Owls", "text": 'They say "hoo", at night.'},
    {"id": "b", "title": "", "text": "Café au lait; warm."},
]
ENTRIES = [("007", 'Owls\nThey say "hoo", at night.'), ("b", "Café au lait; warm.")]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


def table(delimiter, rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue()


def parquet():
    sink = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), sink)
    return sink.getvalue()


def read(folder, name, content, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(Corpus([folder / name], **options))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSONL),
        ("a.jsonl", "\ufeff\n" + JSONL.replace("\n", "\r\n\r\n").replace('"text"', '"Text"')),
        ("a.jsonl", JSONL.replace('"id"', '"_id"')),
        ("a.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.tsv", table("\t")),
        ("a.tsv", normalize("NFD", table("\t"))),
        ("a.csv", "My corpus\n\n" + table(";").replace("text", "TEXT") + ";;\n"),
        ("a.csv", table(",", ROWS[:1]) + table(",", ROWS[1:])),
        ("a.csv", table("|").replace("|", "| ")),
        ("a.parquet", parquet()),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_every_form_gives_the_same_passages(tmp_path, name, content):
    assert read(tmp_path, name, content) == ENTRIES


def test_a_table_with_no_header_and_plain_quotes(tmp_path):
    content = '0\t"Hoo," said the owl.\n1\t"An open quote\n2\tends here"\n'
    with pytest.raises(UserError, match="--columns"):
        read(tmp_path, "a.tsv", content)
    for part in (content, content.partition("\n")[2]):
        with pytest.raises(UserError, match="--no_quotes"):
            read(tmp_path, "a.tsv", part, columns=["id", "text"])
    found = read(tmp_path, "a.tsv", content, columns=["id", "text"], quotes=False)
    assert found == [("0", '"Hoo," said the owl.'), ("1", '"An open quote'), ("2", 'ends here"')]


def test_rows_are_numbered_across_files_and_empty_ones_are_counted(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"body": "one", "title": "T"}\n{"body": null}\n')
    (tmp_path / "b.jsonl").write_text('{"body": 3}\n')
    corpus = Corpus([tmp_path / "a.jsonl", tmp_path / "b.jsonl"], text_field="body", title_field="")
    assert (list(corpus), corpus.empty_rows) == ([("0", "one"), ("2", "3")], 1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", JSONL[:-9], "line 2 is not valid JSON.*cut off"),
        ("a.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)[:-12], "cut off"),
        ("a.parquet", parquet()[:-20], "cut off"),
        ("a.tsv", table("\t") + "c\tOnly a title", "line 4: 2 cells.*cut off"),
        ("a.csv", "id,text\n1,one, two\n", "line 2: 3 cells"),
        ("a.jsonl", '{"contents": "x"}\n', "no field 'text', only contents.*--text_field"),
        ("a.jsonl", '{"text": ["x"]}\n', "must be text"),
        ("a.jsonl", '{"text": "x", "TEXT": "y"}\n', "twice"),
        ("a.jsonl", '{"text": "\\ud83d"}\n', "half of a Unicode pair"),
        ("a.jsonl", '{"text": " "}\n', "no passages"),
        ("a.tsv", "text\ncafé\n".encode("latin-1"), "UTF-8"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_faults_are_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_module, "MAX_LINE_CHARACTERS", 20)
    with pytest.raises(UserError, match="line of over 20"):
        read(tmp_path, "a.jsonl", JSONL)


def test_dataset_folders(tmp_path):
    import datasets

    (tmp_path / "plain").mkdir()
    (tmp_path / "plain" / "train.parquet").write_bytes(parquet())
    datasets.Dataset.from_list(ROWS).save_to_disk(tmp_path / "saved")
    for name in ("plain", "saved"):
        assert list(Corpus(dataset=str(tmp_path / name))) == ENTRIES
    with pytest.raises(UserError, match="no split 'corpus', only train"):
        list(Corpus(dataset=str(tmp_path / "plain"), split="corpus"))


@settings(max_examples=40)
@given(st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0"))))
def test_any_text_survives_json_and_csv(tmp_path_factory, texts):
    rows = [
        {"id": f"d{n}", "text": normalize("NFC", f"[{text}]")}
        for n, text in enumerate(["", *texts])
    ]
    lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    for name, content in (("any.jsonl", lines), ("any.csv", table(",", rows))):
        found = read(tmp_path_factory.getbasetemp(), name, content)
        assert found == [tuple(row.values()) for row in rows]


def test_an_empty_cell_from_pandas_is_no_title(tmp_path):
    (tmp_path / "corpus.jsonl").write_text('{"id": NaN, "title": NaN, "text": "Mars"}')
    assert list(Corpus([tmp_path / "corpus.jsonl"])) == [("0", "Mars")]
