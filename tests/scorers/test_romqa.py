import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.romqa import (
    Question,
    accepted_candidates,
    official_scores,
    read_answers,
    set_scores,
    write_answers,
)

NAMES = ["Mars", "Gordon, Lord Haddo", "Rovers F.C.", "Søren", "1984", "Mind Games.", "Re:"]
LABELS = st.lists(st.sampled_from(NAMES))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (" Mars, Venus, Mars.", ["Mars", "Venus"]),
        ("Gordon, Lord Haddo; Rovers F.C.", ["Gordon, Lord Haddo", "Rovers F.C."]),
        ("1. Mars\n2) Ann Lee Jr.\n\n- Venus\n", ["Mars", "Ann Lee Jr.", "Venus"]),
        ("1. FC Köln; Mars", ["1. FC Köln", "Mars"]),
        (" ;\n", []),
        ("<think>Pluto; no.</think>\nMars, Venus", ["Mars", "Venus"]),
        ("Acme Manuf.; Warner Bros.", ["Acme Manuf.", "Warner Bros."]),
        ("Mars, Venus, and Earth.", ["Mars", "Venus", "Earth"]),
        ("Mars; Trinidad and Tobago", ["Mars", "Trinidad and Tobago"]),
        ("The answers are:\n\n1. **Mars**\n2. **Venus**.", ["Mars", "Venus"]),
        ("The answers are:\nMars, Venus", ["Mars", "Venus"]),
        ("Here they are:\n- Gordon, Lord Haddo", ["Gordon, Lord Haddo"]),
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


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(-1, 2))), st.randoms())
def test_the_order_of_candidates_changes_nothing(scored, random):
    def accepted():
        return accepted_candidates([label for label, _ in scored], [m for _, m in scored])

    before = accepted()
    random.shuffle(scored)
    assert accepted() == before
    assert set(before) == {label for label, margin in scored if margin > 0}


@given(st.lists(st.tuples(st.integers(0, 2), LABELS.filter(bool), LABELS), min_size=1))
def test_splitting_clusters_never_lowers_the_sum_of_minima(rows):
    predictions = {str(n): predicted for n, (*_, predicted) in enumerate(rows)}
    whole, alone = (
        official_scores(
            [
                Question(str(n), row[0] if joined else n, row[1], row[1])
                for n, row in enumerate(rows)
            ],
            predictions,
        )
        for joined in (True, False)
    )
    assert len(whole) == 40
    assert alone["cluster_min_f1"] == whole["f1"] == whole["complete_f1_@kNone"]
    clusters = len({row[0] for row in rows})
    assert whole["cluster_min_f1"] * clusters <= whole["f1"] * len(rows) + 1e-9


def test_a_mean_over_no_question_is_left_out():
    scores = official_scores([Question("1", 1, ["Mars"], [])], {"1": []})
    assert "f1" not in scores
    assert (scores["acc"], scores["cluster_min_f1"]) == (1, 0)
