import json
import math
import random
import statistics

import pytest

from lm_eval_reasoning.engines.base import Engine, causal_room
from lm_eval_reasoning.engines.reader import Reader
from lm_eval_reasoning.engines.types import Sample
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.tasks.llemma import Math

SAMPLE = {"data": "sample"}
TASK = "llemma_math_500"


@pytest.fixture
def sampler(scripted):
    """Makes a model whose nth sample of a prompt is `reply(prompt, n)`. A word is a token."""

    class Numbered(Engine):
        def __init__(self, reply, window):
            super().__init__(scripted())
            self.reply, self.window, self.rounds = reply, window, []

        def _draw(self, draws, details):
            self.rounds.append(draws)
            yield [(draw, Sample(self.reply(draw.job.prompt, draw.number))) for draw in draws]

        def _identify(self):
            return None

        def prompt_room(self, new_tokens):
            return self.window and causal_room(self.window, new_tokens)

        def count_tokens(self, text):
            return len(text.split())

    return lambda reply=lambda prompt, number: "", window=None: Reader(Numbered(reply, window))


def halves(tmp_path, subjects=("Algebra",)):
    """Questions whose gold is one half."""
    rows = [{"problem": f"Q {n}", "type": s, "answer": "1/2"} for n, s in enumerate(subjects)]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    return {"data_file": str(tmp_path / "rows.json")}


def boxed(answer):
    return "I give up." if answer is None else f"It is $\\boxed{{{answer}}}$."


def test_equivalent_answers_outvote_a_repeated_one(evaluate, sampler, tmp_path):
    answers = ["3", "3", None, "0.5", None, r"\frac12", None, "2/4"]
    model = sampler(lambda prompt, number: boxed(answers[number]))
    results = evaluate(model, TASK, halves(tmp_path) | {"majority_voting": 8})
    (row,) = results["samples"][TASK]
    assert row["trace"]["details"] == {"answers": answers, "votes": [["0.5", 3], ["3", 2]]}
    assert (row["filtered_resps"], len(row["resps"][0])) == (["0.5"], 8)
    assert {name: results["results"][TASK][f"{name},none"] for name in row["metrics"]} == {
        "acc": 1,
        "pass_rate": 3 / 8,
        "invalid_rate": 3 / 8,
        "maj@1": 3 / 8,
        "maj@2": 3 / 4,
        "maj@4": 1 / 2,
        "maj@8": 1,
        "pass@1": 3 / 8,
        "pass@2": 18 / 28,
        "pass@4": 65 / 70,
        "pass@8": 1,
    }


@pytest.mark.parametrize(
    ("task", "options", "flag", "expected"),
    [
        (TASK, {}, None, (1, 0, 1)),
        (TASK, {"majority_voting": 1, "sampling_temperature": 0.6}, None, (1, 0, 1)),
        (TASK, {}, "temperature=0.8", (1, 0.8, 1)),
        (TASK, {"majority_voting": 3}, None, (3, 0.6, 0.95)),
        ("math_sat_cot", {"majority_voting": 3}, None, (3, 0.3, 0.95)),
        (TASK, {"majority_voting": 2, "sampling_temperature": 1, "top_p": 0.5}, None, (2, 1, 0.5)),
        (TASK, {"majority_voting": 2, "sampling_temperature": 1}, "temperature=2", (2, 2, 0.95)),
        (TASK, {"majority_voting": 2, "top_p": 0.5}, "top_p=0.7", (2, 0.6, 0.7)),
    ],
)
def test_sampling_settings(evaluate, sampler, task, options, flag, expected):
    model = sampler()
    evaluate(model, task, SAMPLE | options, gen_kwargs=flag, limit=1)
    (draws,) = model.engine.rounds
    assert (len(draws), draws[0].job.settings.temperature, draws[0].job.settings.top_p) == expected


@pytest.mark.parametrize(
    ("options", "flag"),
    [({"sampling_temperature": 0}, None), ({}, "temperature=0"), ({}, "do_sample=False")],
)
def test_a_vote_of_greedy_samples_is_refused(evaluate, sampler, options, flag):
    model = sampler()
    with pytest.raises(UserError, match="a vote of 4 greedy samples"):
        evaluate(model, TASK, SAMPLE | options | {"majority_voting": 4}, gen_kwargs=flag)
    assert not model.engine.rounds


def test_a_yaml_may_set_repeats_and_temperature(evaluate, sampler, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "task: mine\nclass: !function lm_eval_reasoning.tasks.llemma.Gsm8k\nrepeats: 5\n"
        "doc_to_text: question\ndoc_to_target: answer\n"
        "generation_kwargs: {until: [], temperature: 0.9}\n"
    )
    model = sampler()
    evaluate(model, "mine", SAMPLE, include_path=str(tmp_path), limit=1)
    assert [draw.job.settings.temperature for draw in model.engine.rounds[0]] == [0.9] * 5


def noisy(prompt, number):
    question = int(prompt.split()[-2])
    weights = [1 + question % 7, 1, 3, 2, question % 3]
    return boxed(
        *random.Random(f"{question} {number}").choices(["0.5", "1/2", 3, 4, None], weights)
    )


@pytest.mark.parametrize("total", [2, 5, 32])
def test_stopping_early_keeps_every_winner(evaluate, sampler, tmp_path, total):
    options = halves(tmp_path, ["Algebra"] * 40) | {"majority_voting": total}
    whole = evaluate(sampler(noisy), TASK, options, num_fewshot=0)
    model = sampler(noisy)
    early = evaluate(model, TASK, options | {"stop_early": True}, num_fewshot=0)
    for full, cut in zip(whole["samples"][TASK], early["samples"][TASK], strict=True):
        assert (cut["acc"], cut["filtered_resps"]) == (full["acc"], full["filtered_resps"])
        assert cut["resps"][0] == full["resps"][0][: len(cut["resps"][0])]
        assert cut["metrics"] == ["acc", "samples_drawn"]
    row, drawn = early["results"][TASK], sum(map(len, model.engine.rounds))
    assert 0 < row["acc,none"] < 1
    assert row["samples_drawn,none"] == drawn / 40 < total
    assert len(model.engine.rounds) <= 2 * math.log2(total)


def test_a_unanimous_vote_stops_at_half(evaluate, sampler):
    model = sampler(lambda prompt, number: boxed(6))
    evaluate(model, TASK, SAMPLE | {"majority_voting": 16, "stop_early": True}, limit=1)
    assert list(map(len, model.engine.rounds)) == [8]


@pytest.mark.parametrize("stop_early", [False, True])
def test_a_scorers_failure_costs_no_generation(evaluate, sampler, monkeypatch, stop_early):
    stock = Math.extract
    monkeypatch.setattr(Math, "extract", lambda task, text: stock(task, text) if text else 1 / 0)
    model = sampler(lambda prompt, number: "" if prompt.endswith("3$.\n\nSolution:") else boxed(6))
    options = SAMPLE | {"majority_voting": 4, "stop_early": stop_early}
    results = evaluate(model, "llemma_math", options)
    failed = results["samples"]["llemma_math_algebra"][1]
    assert (failed["resps"], failed["metrics"]) == ([[""] * 4], [])
    assert "ZeroDivisionError" in failed["trace"]["error"]
    group = results["groups"]["llemma_math"]
    assert (group["unscored,none"], group["sample_len"], group["acc,none"]) == (1, 13, 1 / 13)


def test_a_group_averages_every_metric_over_documents(evaluate, sampler, tmp_path):
    subjects = ["counting_and_prob", "intermediate_algebra", "num_theory", "prealgebra", "precalc"]
    options = halves(tmp_path, ["algebra"] * 9 + ["geometry"] * 3 + subjects)
    results = evaluate(sampler(noisy), "llemma_math", options | {"majority_voting": 4})
    rows = [row for rows in results["samples"].values() for row in rows]
    group = results["groups"]["llemma_math"]
    assert (group["alias"], len(rows[0]["metrics"])) == ("llemma_math (own data)", 9)
    for metric in rows[0]["metrics"]:
        values = [row[metric] for row in rows]
        assert group[f"{metric},none"] == pytest.approx(statistics.mean(values))
        error = statistics.stdev(values) / math.sqrt(17)
        assert group[f"{metric}_stderr,none"] == pytest.approx(error)


def test_a_group_leaves_out_what_only_some_subjects_have(evaluate, sampler):
    options = SAMPLE | {"majority_voting": 2, "llemma_math_geometry": {"majority_voting": 4}}
    group = evaluate(sampler(), "llemma_math", options)["groups"]["llemma_math"]
    assert {"maj@2,none", "maj@4,none", "pass@4_stderr,none"} & group.keys() == {"maj@2,none"}


@pytest.mark.parametrize(
    ("window", "message"),
    [(1024, "1024 new tokens leave no room"), (1100, "has room for 76 beside 1024 new ones")],
)
def test_a_budget_that_crowds_out_the_prompt_is_refused(evaluate, sampler, window, message):
    with pytest.raises(UserError, match=f"{message}.*max_gen_toks=N"):
        evaluate(sampler(window=window), TASK, SAMPLE)
    results = evaluate(sampler(window=window), TASK, SAMPLE, gen_kwargs="max_gen_toks=100")
    assert "truncated_prompts,none" not in results["results"][TASK]


def test_a_window_too_small_for_the_exemplars_is_reported(evaluate, sampler, caplog):
    results = evaluate(sampler(window=100), "llemma_math", SAMPLE, gen_kwargs="max_gen_toks=10")
    assert results["groups"]["llemma_math"]["truncated_prompts,none"] == 14
    assert "Lower --num_fewshot" in caplog.text


def test_a_solution_longer_than_the_window_is_refused(evaluate, sampler):
    with pytest.raises(UserError, match=r"solution of \d+ tokens"):
        evaluate(sampler(window=10), "llemma_ppl_algebra", SAMPLE)
