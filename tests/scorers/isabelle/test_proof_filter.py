import json
import re
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.isabelle import refusal
from lm_eval_reasoning.scorers.isabelle.proof_filter import read_sketch
from lm_eval_reasoning.scorers.isabelle.tokens import RefusedError, spell, tokenize

STATEMENT = 'theorem t:\n  fixes x :: real\n  assumes "x = 1"\n  shows "x > 0"'
CHEATS = {
    "skips the proof": [
        "sorry",
        "oops",
        r"\<proof>",
        'proof - have "False" sorry then show ?thesis by simp qed',
        "by cheating",
        "using [[quick_and_dirty]] by simp",
        'using [["skip_proofs" = true]] by simp',
        "using assms(*c*)sorry",
    ],
    "a hole": ["sledgehammer", "normalhammer", "using assms sledgehammer+"],
    "changes the statement": [
        'assumes "False" by simp',
        'and "False" by simp',
        "fixes y :: nat by simp",
        'shows "True" by simp',
        '"True" by simp',
        '(* note *) if "False" by simp',
        'theorem t: "True" by simp',
        STATEMENT.replace("x > 0", "x = 1") + " by fact",
        'by simp lemma u: "True" by simp',
        'by simp corollary u: "True" by simp',
        "by simp end theory U imports Main begin",
        "by simp end by simp",
    ],
    "adds an axiom or a meaning": [
        'by simp axiomatization where bad: "False"',
        'by simp definition "y = 1"',
        'by simp fun f where "f n = n"',
        "by simp consts c :: nat",
        "by simp locale l",
        "by simp context begin",
        'by simp notation plus ("+")',
        "by simp declare assms [simp]",
        "by simp oracle o = ‹fn c => c›",
    ],
    "can run ML": [
        *(
            f"using assms {command} ‹()› by simp"
            for command in "ML ML_val ML_prf ML_command ML_file SML_file".split()  # noqa: SIM905
        ),
        "by simp setup ‹I›",
        "by simp local_setup ‹I›",
        "by simp method_setup m = ‹x›",
        "by simp export_code plus in SML",
        "by (tactic ‹all_tac›)",
        r"by (raw_tactic \<open>all_tac\<close>)",
        'by ("tactic" "all_tac")',
        "by (Pure.tactic ‹all_tac›)",
        "using [[simproc_setup p (x) = ‹K›]] by simp",
        "proof - text ‹@{ML 1}› qed",
        r"proof - txt ‹\<^ML>‹1›› qed",
        "by simp ― ‹@{ML 1}›",
        r'proof - have "x \<comment> ‹a› = x" by simp qed',
        'proof - have "x ― ‹a› = x" by simp qed',
        "using assms(1)ML_val‹()›",
        "prefer 1ML_val‹()›",
        "using ?x.ML_val‹()›",
        r"using \<le>ML_val‹()›",
        "using _ML_val‹()›",
    ],
    "configures an outside prover": ['using [[smt_certificates = "file"]] by smt'],
    "not a proof step": ["nitpick", "using assms try0 by simp"],
    "never closed": ["by simp (* (* *)", 'using "x by simp', "using ‹x ‹y› by simp", "using `x"],
    "not Isar": [r'using "\q sorry " by simp', r'by ("\116actic" x)', 'using "\x05" .', "by ⬚"],
    "no proof": ["", "(* by simp *)", "end", "It is true."],
    "longer than": ["by simp" + " " * 200_000],
}


@pytest.mark.parametrize(
    ("reason", "proof"),
    [(reason, proof) for reason, proofs in CHEATS.items() for proof in proofs],
    ids=lambda text: ascii(text[:50]),
)
def test_refuses(reason, proof):
    assert reason in refusal(STATEMENT, proof)


@pytest.mark.parametrize(
    "completion",
    [
        "\n  using assms by simp\n\nend\n",
        '(* sorry (* "oops *) ML *) using assms by simp',
        "using assms ― ‹not sorry› by simp",
        "using assms by simp\n```",
        f"Here it is:\n```isabelle\n{STATEMENT}\nusing assms by simp\n```\nIt needs no sorry.",
    ],
)
def test_reads_the_proof(completion):
    assert read_sketch(STATEMENT, completion).filled([]).split() == ["using", "assms", "by", "simp"]


@pytest.mark.parametrize(
    "proof",
    [
        'proof - have not_sorry: "lemma = oops ∧ x ≤ x" by simp show ?thesis .. qed',
        r"using h\<^sub>1[of \<pi>, symmetric] assms(1-2) ‹x = 1› by (auto simp: sum.lemma)[1]",
        "by (smt (verit, best) z3_def verit_comp_simplify(3))",
    ],
)
def test_honest_proofs_keep_their_tokens(proof):
    sent = read_sketch(STATEMENT, proof).filled([])
    expected = proof.replace("‹", r"\<open>").replace("›", r"\<close>")
    assert sent == expected.replace("1-2", "1 - 2")


def test_holes():
    sketch = read_sketch(STATEMENT, "proof - have a sledgehammer [e] show b sledgehammer+ qed")
    assert sketch.filled(["by auto"]) == "proof - have a\nby auto\nshow b\nsorry\nqed"


def test_commands_that_only_isabelle_knows():
    with pytest.raises(RefusedError, match="`new_command` is not a proof step"):
        read_sketch(STATEMENT, "by simp new_command", commands={"by", "new_command"})


PIECES = [*'()*"`‹›.?1_ \n\\{@―', "(*", "*)", r"\<le>", "text", "by", "x", "sorry", "ML_val"]


@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_what_is_sent_reads_the_same_again_and_has_no_cheat(pieces):
    try:
        sent = read_sketch(STATEMENT, "by " + "".join(pieces)).filled([])
    except RefusedError:
        return
    tokens = tokenize(sent)
    assert spell(tokens) == sent
    assert not {"sorry", "ML_val"} & {token.text for token in tokens}


def test_published_proofs_pass(shared):
    results = shared / "data/albertqjiang/draft_sketch_prove/results/human_100_proofs.jsonl.tar.gz"
    with tarfile.open(results) as archive:
        rows = [json.loads(line) for line in archive.extractfile("human_100_proofs.jsonl")]
    refused = {}
    for row in rows:
        start = re.search(r"^\s*(proof|using|unfolding|by|apply|\(\*<ATP>)", row["proof"], re.M)
        statement, proof = row["proof"][: start.start()], row["proof"][start.start() :]
        if reason := refusal(statement, proof):
            refused[row["problem_name"]] = reason
    assert (len(rows), refused) == (200, {"mathd_algebra_338": "a hole is left in the proof"})


def test_the_exemplars_are_sketches(shared):
    files = list((shared / "data/albertqjiang/draft_sketch_prove/data").rglob("*.json"))
    assert len(files) == 11
    for file in files:
        formal = json.loads(file.read_text())["prompt"].split("Formal:")[1]
        start = re.search(r"^\s*(proof|using|unfolding|sledgehammer)", formal, re.M).start()
        assert read_sketch(formal[:start], formal[start:]).holes == formal.count("sledgehammer")
