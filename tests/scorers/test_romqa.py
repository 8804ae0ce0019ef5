import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.romqa import read_answers, set_scores, write_answers

LABELS = st.lists(st.sampled_from(["Mars", "Gordon, Lord Haddo", "Rovers F.C.", "Søren", "1984"]))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (" Mars, Venus, Mars.", ["Mars", "Venus"]),
        ("Gordon, Lord Haddo; Rovers F.C.", ["Gordon, Lord Haddo", "Rovers F.C."]),
        ("1. Mars\n2) Ann Lee Jr.\n\n- Venus\n", ["Mars", "Ann Lee Jr.", "Venus"]),
        ("1. FC Köln; Mars", ["1. FC Köln", "Mars"]),
        (" ;\n", []),
    ],
)
def test_reading_a_list(text, labels):
    assert read_answers(text) == labels


@given(LABELS)
def test_what_is_written_is_read_back(labels):
    distinct = list(dict.fromkeys(labels))
    assert read_answers(write_answers(distinct)) == distinct


@given(LABELS, LABELS)
def test_repeats_change_nothing(predicted, gold):
    doubled = [label for label in predicted for _ in range(2)]
    assert set_scores(doubled, gold, k=2) == set_scores(predicted, gold, k=2)
    assert set_scores(predicted, gold).precision == set_scores(gold, predicted).recall
