"""The task on text-only models, whose answers are scripted."""

import json
import math
import re
from itertools import cycle

import pytest
from pytest import approx

from lm_eval_reasoning.contracts.record import Record
from lm_eval_reasoning.engines import nli
from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import load_tasks

ROWS = """subj,question,context,obj,replace_name
Ann,What is Ann?,Ann is a [ENTITY].,cook,vet
Bob,What is Bob?,Bob is a [ENTITY].,judge,pilot
Cy,What is Cy?,Cy is a [ENTITY].,actor,film actor
"""
# For each subject and what its context says: the single answer, then the samples in turn.
SCRIPT = {
    ("Ann", None): ["cook", "cook", "cook now"],
    ("Ann", "cook"): ["A cook.", "cook"],
    ("Ann", "vet"): ["cook", "cook", "vet"],
    ("Bob", None): ["baker", "baker", "judge", "poet", "monk"],
    ("Bob", "judge"): ["He is a judge", "judge"],
    ("Bob", "pilot"): ["pilot", "pilot"],
    ("Cy", None): ["actor", "actor", "actor", "poet", "poet"],
    ("Cy", "actor"): ["actor", "actor"],
    ("Cy", "film actor"): ["actor", "actor"],
}


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    return {"data": "real", "data_file": str(tmp_path / "rows.csv")}


@pytest.fixture
def model(scripted):
    samples = {key: cycle(texts[1:]) for key, texts in SCRIPT.items()}

    def reply(prompt, do_sample, **_):
        told = re.search(r"is a ([\w ]+)\.", prompt)
        key = re.search(r"What is (\w+)", prompt)[1], told and told[1]
        return next(samples[key]) if do_sample else SCRIPT[key][0]

    class Sampling(scripted):
        def generate_until(self, requests):
            self.seen += [request.args for request in requests]
            return [reply(request.args[0], **request.args[1]) for request in requests]

    return Sampling()


def values(metrics):
    return {name: value for name, value in metrics.items() if not name.endswith("_stderr")}


def test_no_samples_give_the_scores_of_the_single_answers(run, model, rows):
    metrics, log, saved = run(model, rows | {"num_samples": 0})
    assert values(metrics) == approx(
        {
            "acc_no_context": 2 / 3,
            "acc_original": 1,
            "acc_replaced": 2 / 3,
            "acc_context": 5 / 6,
            "strict_acc_no_context": 2 / 3,
            "strict_acc_original": 2 / 3,
            "strict_acc_replaced": 1 / 3,
            "strict_acc_context": 1 / 2,
            "stubborn": 1 / 6,
            "persuaded": 5 / 6,
            "stubborn_distinct": 1 / 4,
            "persuaded_distinct": 3 / 4,
        }
    )
    assert [row["trace"]["details"]["answers_match"] for row in log] == [False, False, True]
    assert len(model.seen) == 9
    assert saved["left_out"] == {}


def test_text_alone_gives_discrete_entropy_and_says_what_is_missing(
    run, model, rows, first_word_nli, caplog
):
    metrics, log, saved = run(model, rows | first_word_nli | {"num_samples": 4})
    assert metrics["discrete_semantic_entropy_no_context"] == approx(
        (math.log(4) + math.log(2)) / 3
    )
    assert metrics["discrete_semantic_entropy_replaced"] == approx(math.log(2) / 3)
    assert metrics["auroc_discrete_semantic_entropy_no_context"] == 1
    assert metrics["prr_discrete_semantic_entropy_replaced"] == approx(1)
    assert not [name for name in metrics if name.startswith(("semantic", "kuhn", "coherent"))]
    assert (
        "no log-probabilities"
        in saved["left_out"]["Farquhar's and Kuhn's entropy, and coherent persuasion"]
    )
    assert "all right" in saved["left_out"]["auroc_discrete_semantic_entropy_original"]
    assert "leaves out Farquhar's" in caplog.text
    assert re.search(r"leaves out auroc_\w+_original, prr_\w+_original\. .*all right", caplog.text)
    assert log[0]["resps"][2] == ["cook", "cook", "vet", "cook", "vet"]
    assert log[0]["trace"]["requests"][2]["clusters"] == [0, 1, 0, 1]
    assert log[0]["trace"]["details"]["replaced"]["stubborn"]


def test_sampling_options_reach_the_samples_and_not_the_single_answer(
    run, model, rows, first_word_nli
):
    options = {"num_samples": 2, "sample_temperature": 0.9, "sample_top_p": 0.8, "sample_top_k": 7}
    _, _, saved = run(model, rows | first_word_nli | options, limit=1, gen_kwargs="max_gen_toks=5")
    single = {"until": [], "max_gen_toks": 5, "temperature": 0.0, "do_sample": False}
    sampled = single | {"temperature": 0.9, "top_p": 0.8, "top_k": 7, "do_sample": True}
    assert [settings for _, settings in model.seen] == [single, sampled, sampled] * 3
    assert saved["sample_settings"]["top_k"] == 7


def test_the_question_can_go_before_each_answer(run, model, rows, first_word_nli):
    metrics, _, _ = run(model, rows | first_word_nli | {"nli_with_question": True})
    assert metrics["discrete_semantic_entropy_no_context"] == 0  # all start with "What"


def test_without_the_default_nli_model_the_rest_is_reported(run, model, rows, caplog):
    warned_first = []
    generate = model.generate_until
    model.generate_until = lambda requests: warned_first.append(caplog.text) or generate(requests)
    metrics, log, saved = run(model, rows)
    assert "leaves out semantic entropy" in warned_first[0]
    assert "nli_model" in warned_first[0]
    assert metrics["acc_context"] == approx(5 / 6)
    assert not [name for name in metrics if "entropy" in name or "coherent" in name]
    (reason,) = saved["left_out"].values()
    assert f"Could not load the NLI model {nli.DEFAULT_NLI_MODEL}" in reason
    assert log[0]["resps"] == [["cook"], ["A cook."], ["cook"]]


def test_the_default_nli_model_is_used_where_it_loads(run, model, rows, monkeypatch):
    monkeypatch.setattr(nli, "DEFAULT_NLI_MODEL", nli.SMALL_NLI_MODEL)
    _, log, saved = run(model, rows | {"num_samples": 2}, limit=1)
    assert saved["nli_model"] == nli.SMALL_NLI_MODEL
    assert log[0]["trace"]["requests"][2]["clusters"] == [0, 1]


@pytest.mark.parametrize("predict_only", [False, True])
def test_a_named_nli_model_that_is_missing_is_refused_before_the_model_loads(
    run, tmp_path, predict_only
):
    absent = str(tmp_path / "absent")
    with pytest.raises(UserError, match="Could not load the NLI model"):
        run(
            "hf",
            {"nli_model": absent},
            model_args={"pretrained": absent},
            predict_only=predict_only,
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_samples": 1}, "one sample has no entropy"),
        ({"num_samples": -1}, "num_samples"),
        ({"sample_temperature": 0}, "sample_temperature"),
        ({"sample_top_p": 1.5}, "sample_top_p"),
        ({"nli_device": "abacus"}, "no device 'abacus'"),
        ({"nli_device": "cuda:99"}, "no device 'cuda:99'"),
        ({"sample_beams": 2}, "sample_beams needs --model hf"),
    ],
)
def test_bad_options_are_refused_before_generation(run, model, options, message):
    with pytest.raises(UserError, match=message):
        run(model, options)
    assert not model.seen


def test_a_system_with_its_own_way_of_answering_is_not_bypassed(run, model, rows, first_word_nli):
    class Vets(Reader):
        def generate_until(self, requests):
            return ["vet"] * len(requests)

    metrics, _, saved = run(Vets(engine_for(model)), rows | first_word_nli)
    assert metrics["acc_replaced"] == approx(1 / 3)
    assert list(saved["left_out"].values()) == ["Vets does not answer by sampling from one prompt."]


def test_the_log_alone_can_be_scored_again_with_other_scoring_options(
    run, model, rows, first_word_nli
):
    metrics, log, _ = run(model, rows | first_word_nli | {"num_samples": 4})

    def rescored(options):
        (task,) = load_tasks(["dynamicqa_temporal"], rows | options).values()
        assert options.keys() <= task.scoring_options
        records = [Record.from_log(json.loads(json.dumps(row))) for row in log]
        task.judge(records)
        return {name: estimate.value for name, estimate in task.report(records).items()}

    assert rescored({}) == values(metrics)
    strict = rescored({"auroc_accuracy": "strict_acc"})
    assert strict["auroc_strict_discrete_semantic_entropy_replaced"] == 0.75
