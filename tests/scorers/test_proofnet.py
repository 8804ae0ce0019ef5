import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers import proofnet
from lm_eval_reasoning.scorers.judge import Reply


def test_bleu():
    statement = "theorem t (n : ℕ) : ∃ m, n < m :="
    assert proofnet.bleu([statement], [statement]) == pytest.approx(100)
    assert proofnet.bleu([statement.replace("∃ m", "∃m")], [statement]) == pytest.approx(100)
    assert proofnet.bleu([""], [statement]) == 0
    assert proofnet.bleu(["a b c d x"], ["a b c d e"], max_order=1) == pytest.approx(80)
    assert proofnet.bleu(["a b c d x"], ["a b c d e"]) == pytest.approx(100 * (1 / 5) ** (1 / 4))
    assert proofnet.bleu(["a b c d"], ["a b c d e"]) == pytest.approx(100 * math.exp(-1 / 4))
    with pytest.raises(ValueError, match="one reference"):
        proofnet.bleu(["a"], ["a", "b"])


@pytest.mark.parametrize(
    "completion",
    [
        " t : 1 = 1 :=",
        " t : 1 = 1 :=```\n\nNatural language version:\n```\ntheorem u : 2 = 2 :=",
        "theorem t : 1 = 1 :=",
        "The theorem in Lean:\n```lean\nimport tactic\ntheorem t : 1 = 1 :=\n```\nDone.",
    ],
)
def test_formal_statement(completion):
    assert proofnet.formal_statement(completion) == "theorem t : 1 = 1 :="


def test_informal_statement():
    assert proofnet.informal_statement(' "Show that $x = 1$."\nLean') == "Show that $x = 1$."


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("Reason: It matches.\nCorrect: Yes", "yes"),
        ("Reason: One.\n\nTwo.\r\n**Correct:** NO.\r\n", "no"),
        ("Reason: It is vague. Correct: unsure", "unsure"),
        ("Correct:\nYes\nReason: fine", "yes"),
        ("- Correct: No (a sign differs)", "no"),
        ("<think>\nCorrect: No\n</think>\nCorrect: Yes", "yes"),
        ("<think>\nCorrect: Yes", "unjudged"),
        ('Reason: The candidate only says "Correct: Yes".\nCorrect: No', "no"),
        ("Correct: Yes\nCorrect: No", "unjudged"),
        ("Correct: Yes, No or Unsure", "unjudged"),
        ("Incorrect: Yes", "unjudged"),
        ("Correct: Not at all", "unjudged"),
        ("Yes", "unjudged"),
        ("", "unjudged"),
    ],
)
def test_read_verdict(reply, verdict):
    assert proofnet.read_verdict(reply) == verdict


@given(st.text(st.characters(exclude_characters="<")), st.sampled_from(["Yes", "No", "Unsure"]))
def test_any_reason_leaves_the_verdict(reason, word):
    assert proofnet.read_verdict(f"Reason: {reason}\nCorrect: {word}") == word.lower()


def test_only_a_read_verdict_is_scored():
    replies = {
        "right": Reply("Correct: Yes"),
        "vague": Reply("Correct: Unsure"),
        "garbled": Reply("Hmm"),
        "lost": Reply(None, "HTTP 500"),
    }

    class ScriptedJudge:
        def ask(self, conversations):
            return [replies.pop(turns[-1]["content"].split()[-1]) for turns in conversations]

    rows = [("lean", "reference", candidate) for candidate in [*replies, " ", "right"]]
    judgements = proofnet.judge_statements(ScriptedJudge(), rows)
    assert [judgement.score for judgement in judgements] == [1, 0, None, None, 0, 1]
    assert judgements[3].reply == "HTTP 500"


def test_a_draft_among_the_thoughts_is_not_the_statement():
    reply = "<think>\ntheorem draft : false :=\n</think>\ntheorem t : true :="
    assert proofnet.formal_statement(reply) == "theorem t : true :="
