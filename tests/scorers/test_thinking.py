import pytest

from lm_eval_reasoning.scorers.math.extraction import gsm8k_answer, math_answer
from lm_eval_reasoning.scorers.nli4ct import read_verdict
from lm_eval_reasoning.scorers.programs import extract_code
from lm_eval_reasoning.scorers.proofnet import formal_statement, informal_statement
from lm_eval_reasoning.scorers.romqa import read_answers


@pytest.mark.parametrize(
    ("read", "answer"),
    [
        (math_answer, r"\boxed{5}"),
        (gsm8k_answer, "The answer is 5."),
        (read_verdict, "Entailment"),
        (extract_code, "```python\nprint(5)\n```"),
        (formal_statement, "theorem t : true :="),
        (informal_statement, "Show that 5 is odd."),
        (read_answers, "Mars; Venus"),
    ],
)
def test_a_reply_cut_off_while_thinking_has_no_answer(read, answer):
    assert read(f"<think>Hmm.</think>\n{answer}") == read(answer)
    assert read(answer)
    assert not read(f"<think>\n{answer}")
