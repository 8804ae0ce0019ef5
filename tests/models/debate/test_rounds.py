"""Who is told what, and how our own tasks take the vote."""

import json

import pytest
from lm_eval.loggers import EvaluationTracker

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.errors import UserError

SAMPLE = {"data": "sample"}
NLI = "nli4ct_dev_gen"


def transcript(results, task, place=0):
    return results["samples"][task][place]["trace"]["requests"][0]["debate"]


def test_agents_see_only_the_previous_round(evaluate, serve, panel, round_of):
    server = serve(lambda call: f"<{call['model']}{round_of(call)}>")
    arguments = panel(server.url, system="Be brief.", each={"system": "Be bold."})
    results = evaluate(
        "debate", NLI, SAMPLE, model_args=arguments, limit=1, system_instruction="Be right."
    )
    assert [round_of(call) for call in server.calls] == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    chats = {(call["model"], round_of(call)): call["messages"] for call in server.calls}
    system, question = chats["b", 1]
    assert system == {"role": "system", "content": "Be brief.\n\nBe bold.\n\nBe right."}
    assert question["content"].startswith("Primary trial evidence: ")
    *opening, own, told = chats["b", 3]
    assert (opening, own) == ([system, question], {"role": "assistant", "content": "<b2>"})
    assert "a: <a2>\n\nc: <c2>\n\nWeigh" in told["content"]
    assert told["content"].count("<") == 2
    assert "Entailment" in told["content"]
    assert transcript(results, NLI) == [
        {"round": number, "agent": agent, "text": f"<{agent}{number}>", "answer": None}
        for number in (1, 2, 3)
        for agent in "abc"
    ]
    prompts = results["samples"][NLI][0]["trace"]["requests"][0]["prompts"]
    assert json.loads(prompts[7]) == chats["b", 3]


def test_a_lone_agent_checks_itself(evaluate, serve, panel):
    server = serve(lambda call: "Yes.")
    evaluate("debate", NLI, SAMPLE, model_args=panel(server.url, "a", rounds=2), limit=1)
    assert server.calls[1]["messages"][-1]["content"].startswith("Check your answer.")


def test_entailment_needs_more_than_half_and_rescore_agrees(
    evaluate, serve, panel, round_of, tmp_path
):
    said = {
        1: ["Entailment", "It is entailed.", "Contradiction", "I cannot tell."],
        2: ["Entailment", "Hm", "Hm", "Hm"],
        3: ["Contradiction", "Yes.", "Entailment", "The statement is true."],
    }
    server = serve(lambda call: said[round_of(call)]["abcd".index(call["model"])])

    def run(folder, **settings):
        tracker = EvaluationTracker(str(tmp_path / folder))
        arguments = panel(server.url, "abcd")
        results = evaluate(
            "debate", NLI, SAMPLE, model_args=arguments, evaluation_tracker=tracker, **settings
        )
        samples = json.loads(json.dumps(results.pop("samples")))
        tracker.save_results_aggregated(results, samples)
        tracker.save_results_samples(NLI, samples[NLI])
        return results["results"][NLI], samples[NLI]

    row, samples = run("scored")
    entailed = sum(sample["doc"]["label"] == "Entailment" for sample in samples) / len(samples)
    by_round = {m: [row[f"{m}@round{n},none"] for n in (1, 2, 3)] for m in ("recall", "undecided")}
    assert by_round == {"recall": [0, 0, 1], "undecided": [0.25, 0.75, 0]}
    assert row["f1,none"] == row["f1@round3,none"] == pytest.approx(2 * entailed / (1 + entailed))
    assert samples[0]["filtered_resps"] == ["Entailment"]
    answers = [entry["answer"] for entry in samples[0]["trace"]["requests"][0]["debate"]]
    assert answers[:5] == ["Entailment", "Entailment", "Contradiction", None, "Entailment"]

    run("unscored", predict_only=True)
    main(["rescore", str(tmp_path / "unscored")])
    folder = tmp_path / "unscored/panel/rescored"
    assert json.loads(next(folder.glob("results_*")).read_text())["results"][NLI] == row
    first = json.loads(next(folder.glob("samples_*")).read_text().splitlines()[0])
    assert first["trace"] == samples[0]["trace"]


def test_equivalent_answers_vote_together(evaluate, serve, panel, round_of, tmp_path):
    row = {"question": "Half of one?", "answer": "One half.\n#### 0.5"}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    said = {1: ["3", "0.5", "4"], 2: ["0.5", "3", "4"], 3: ["3", "0.5", "0.50"]}
    server = serve(lambda c: f"The answer is {said[round_of(c)]['abc'.index(c['model'])]}.")
    options = {"data_file": str(tmp_path / "rows.jsonl"), "sampling_temperature": 0.9}
    results = evaluate("debate", "llemma_gsm8k", options, model_args=panel(server.url))
    row = results["results"]["llemma_gsm8k"]
    # Ties go to the first agent, whether it is right or wrong.
    assert [row[f"acc@round{number},none"] for number in (1, 2, 3)] == [0, 1, 1]
    assert not any(name.startswith(("maj@", "pass@")) for name in row)
    assert results["higher_is_better"]["llemma_gsm8k"]["invalid_rate@round2"] is False
    assert {call["temperature"] for call in server.calls} == {0.9}


def test_a_task_with_no_vote_of_its_own(evaluate, serve, panel, round_of, tmp_path):
    row = {"question": "Where?", "answer": "Paris", "facts": ["It is in Paris."]}
    (tmp_path / "rows.json").write_text(json.dumps([row]))
    said = {1: ["Rome", "Paris", ""], 2: ["", "", "Paris"], 3: ["Rome", "paris.", " Paris"]}
    server = serve(lambda call: said[round_of(call)]["abc".index(call["model"])])
    options = {"data_file": str(tmp_path / "rows.json")}
    results = evaluate("debate", "entailmentbank_qa", options, model_args=panel(server.url))
    row = results["results"]["entailmentbank_qa"]
    assert [row[f"f1@round{number},none"] for number in (1, 2, 3)] == [0, 1, 1]
    answers = [entry["answer"] for entry in transcript(results, "entailmentbank_qa")]
    assert answers[:3] == ["Rome", "Paris", None]
    assert "It is in Paris." in server.calls[-1]["messages"][0]["content"]


def test_the_proof_checker_has_no_say_in_the_vote(evaluate, serve, panel, monkeypatch):
    from lm_eval_reasoning.scorers.isabelle import Verdict
    from lm_eval_reasoning.tasks import minif2f

    def checked(proof):
        return Verdict("proved", proof=proof) if proof == "by auto" else Verdict("failed")

    def score_batch(task, records):
        return [minif2f._verdict([*map(checked, r.exchanges[0].responses)]) for r in records]

    monkeypatch.setattr(minif2f.Minif2f, "score_batch", score_batch)
    server = serve(lambda call: "by auto" if call["model"] == "a" else "by simp")
    arguments = panel(server.url, rounds=1)
    results = evaluate("debate", "minif2f_isabelle", SAMPLE, model_args=arguments, limit=1)
    assert results["results"]["minif2f_isabelle"]["pass@1,none"] == 0


@pytest.mark.parametrize(
    ("task", "options", "settings", "message"),
    [
        ("nli4ct_dev", {}, {}, "needs written replies"),
        ("llemma_gsm8k", {"majority_voting": 4}, {}, "replies take their place"),
        ("llemma_gsm8k", {"sampling_temperature": 0}, {}, "temperature=0"),
        ("dynamicqa_static", {}, {}, "cannot be debated"),
        (NLI, {}, {"gen_kwargs": "do_sample=False"}, "would say the same"),
    ],
)
def test_refusals_come_before_loading(evaluate, no_loading, task, options, settings, message):
    with pytest.raises(UserError, match=message):
        evaluate("debate", task, SAMPLE | options, model_args="pretrained=x", **settings)


def test_agents_that_agree_score_as_one_model_does(evaluate, serve, panel, scripted):
    tasks = [
        "entailmentbank_mask",
        "lila_GSM8k_structured",
        "proofnet_autoformalize",
        "python_gsm8k",
        "romqa_open",
        "strategyqa_qa_gen",
    ]
    settings = {"limit": 2, "confirm_run_unsafe_code": True}
    alone = evaluate(scripted(lambda prompt: "yes"), tasks, SAMPLE, **settings)["results"]
    arguments = panel(serve(lambda call: "yes").url, "ab", rounds=2)
    debated = evaluate("debate", tasks, SAMPLE, model_args=arguments, **settings)["results"]
    for task in tasks:
        row = {k: v for k, v in alone[task].items() if not k.startswith(("maj@", "pass@"))}
        assert row.items() <= debated[task].items()
        assert any("@round1," in name for name in debated[task])
