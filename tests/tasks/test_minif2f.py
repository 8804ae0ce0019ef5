"""Isabelle is a stand-in here, so these tests check no proof."""

import json
import re
import tarfile

import pytest

from lm_eval_reasoning.errors import UserError

from ..scorers.isabelle.stand_in import failing, replaying_isabelle

TASK = "minif2f_isabelle"
DSP = "albertqjiang/draft_sketch_prove"


@pytest.fixture(autouse=True)
def no_installed_isabelle(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def isabelle(tmp_path):
    with replaying_isabelle(tmp_path) as server:
        server.script = failing("by wrong")
        yield server


def metrics(results):
    row = results["results"][TASK]
    return {key[:-5]: row[key] for key in row if key.endswith(",none") and "_stderr" not in key}


def sampled(evaluate, scripted, replies, samples):
    remaining = iter(replies)
    options = {"data": "sample", "majority_voting": samples}
    return evaluate(scripted(lambda _: next(remaining)), TASK, options)


def test_prompts_are_the_published_ones(evaluate, scripted, shared_data):
    model = scripted(lambda _: "\n  by simp")
    results = evaluate(model, TASK)
    assert metrics(results) == {"refused_rate": 0, "unchecked": 244}
    shots = [prompt.count("\n\nFormal:\n") - 1 for prompt, _ in model.seen]
    assert (shots.count(7), shots.count(6)) == (68, 176)
    shown = {shot for prompt, _ in model.seen for shot in prompt.split("\n\n\n\nInformal:")[1:6]}
    published = {
        json.loads(file.read_text())["prompt"]
        .replace("Formal:\ntheorem", f"Formal:\ntheorem {file.stem}:")
        .removeprefix("Informal:")
        for file in (shared_data / DSP).glob("data/paper_prompt_examples/*.json")
    }
    assert len(shown) == 9 and shown < published
    query = (
        "\n\n\n\nInformal:\n(*### Problem\n\n{informal_statement}\n\n### Solution\n\n"
        "{informal_proof} *)\n\nFormal:\n{formal_statement}"
    )
    assert model.seen[0][0].endswith(query.format(**results["samples"][TASK][0]["doc"]))


def test_exemplars_end_their_question_with_the_whole_statement(shared_data):
    from lm_eval_reasoning.data import minif2f

    for name, source in minif2f.EXEMPLARS.items():
        exemplar = minif2f.read_exemplar(name, shared_data / source.path)
        assert re.match(r"\s+(proof|sledgehammer|\(\*)", exemplar["proof"]), name
        assert "sledgehammer" not in exemplar["query"]


def test_exemplars_are_left_out_of_validation(evaluate, scripted, shared_data):
    results = evaluate(scripted(lambda _: "sorry"), TASK, {"split": "validation"})
    assert len(results["samples"][TASK]) == 233
    assert metrics(results) == {"pass@1": 0, "refused_rate": 1, "skipped_rows": 11}


def test_published_proofs_reach_isabelle(evaluate, scripted, shared_data, isabelle, tmp_path):
    with tarfile.open(shared_data / DSP / "results/human_100_proofs.jsonl.tar.gz") as archive:
        lines = archive.extractfile(archive.getmembers()[-1]).readlines()
    texts = [json.loads(line)["proof"] for line in lines]
    pairs = [text.partition("\nproof -")[::2] for text in texts if "\nproof -" in text][:8]
    rows = [
        {"informal_statement": "?", "informal_proof": "!", "formal_statement": statement}
        for statement, _ in pairs
    ]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    proofs = dict(pairs)
    model = scripted(lambda prompt: "\nproof -" + proofs[prompt.rpartition("Formal:\n")[2]])
    results = evaluate(model, TASK, {"data_file": str(tmp_path / "rows.json")})
    assert metrics(results) == {"pass@1": 1, "refused_rate": 0}
    for sample in results["samples"][TASK]:
        theorem = f"{sample['target']}\n{sample['filtered_resps'][0]}\n\nthm_oracles"
        assert any(theorem in theory for theory in isabelle.theories)


def test_pass_at_k(evaluate, scripted, isabelle):
    replies = ["by simp", "by wrong", "sorry", "sledgehammer", "by wrong", "oops"]
    results = sampled(evaluate, scripted, replies, 2)
    assert metrics(results) == pytest.approx(
        {"pass@1": 1 / 3, "pass@2": 2 / 3, "refused_rate": 1 / 3}
    )
    assert results["samples"][TASK][1]["filtered_resps"] == ["by auto"]


def test_without_isabelle_refusals_are_not_averaged(evaluate, scripted):
    results = sampled(evaluate, scripted, ["sorry", "oops", "by simp"], 1)
    assert metrics(results) == pytest.approx({"refused_rate": 2 / 3, "unchecked": 1})
    assert results["samples"][TASK][2]["resps"] == [["by simp"]]


def test_a_statement_that_does_not_load_leaves_a_lower_bound(evaluate, scripted, isabelle):
    isabelle.script |= failing("sample_square")
    results = sampled(evaluate, scripted, ["by simp", "by wrong", "by simp"], 1)
    expected = {"pass@1_at_least": 1 / 3, "refused_rate": 0, "unchecked": 1}
    assert metrics(results) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("statement", "message"), [("c", "theorem NAME"), ("theorem t: True sorry", "before its proof")]
)
def test_a_bad_statement_is_named_before_generation(
    evaluate, scripted, tmp_path, statement, message
):
    header = "informal_statement,informal_proof,formal_statement"
    (tmp_path / "rows.csv").write_text(f"{header}\na,b,{statement}")
    with pytest.raises(UserError, match=f"rows.csv, line 2, field 'formal_statement'.*{message}"):
        evaluate(scripted(), TASK, {"data_file": str(tmp_path / "rows.csv")})
