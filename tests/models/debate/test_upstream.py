"""Debates on tasks that are not ours."""

import json
from pathlib import Path

import pytest

from lm_eval_reasoning.errors import UserError

ROWS = [{"question": "600 twice?", "answer": "1200"}, {"question": "2 and 5?", "answer": "7"}]
SHOTS = {"sampler": "first_n", "samples": [{"question": "1 and 1?", "answer": "2"}]}


def test_each_pipeline_takes_its_own_vote(evaluate, serve, panel, yaml_task, round_of):
    said = {
        1: ["#### 5", "#### 1200", "Hm"],
        2: ["It is 9", "It is 9", "#### 1200"],
        3: ["#### 5", "#### $1,200", "#### 1200"],
    }
    server = serve(lambda call: said[round_of(call)]["abc".index(call["model"])])
    folder = yaml_task(ROWS)
    group = "group: both\ntask: [sums]\naggregate_metric_list: [{metric: exact_match}]"
    Path(folder, "group.yaml").write_text(group)
    results = evaluate("debate", "both", include_path=folder, model_args=panel(server.url))
    for name in ("sums", "both"):
        row = results["results"][name]
        scores = {
            pipeline: [row[f"exact_match@round{number},{pipeline}"] for number in (1, 2, 3)]
            for pipeline in ("strict", "flexible")
        }
        assert scores == {"strict": [0, 0.5, 0.5], "flexible": [0, 0, 0.5]}
        assert row["exact_match,strict"] == 0.5
        assert row["exact_match@round2_stderr,strict"] == pytest.approx(0.5)
    assert results["higher_is_better"]["sums"]["exact_match@round1"] is True
    strict, _, flexible, _ = json.loads(json.dumps(results["samples"]["sums"]))
    assert (strict["resps"], strict["filtered_resps"]) == ([said[3]], ["$1,200"])
    read = [
        [e["answer"] for e in row["trace"]["requests"][0]["debate"]] for row in (strict, flexible)
    ]
    assert [answers[3:6] for answers in read] == [[None, None, "1200"], ["9", "9", "1200"]]


def test_a_fallback_does_not_outvote_an_answer(evaluate, serve, panel, yaml_task):
    server = serve(lambda call: "#### 1200" if call["model"] == "c" else "Hm")
    steps = [{"function": "regex", "fallback": "0"}, {"function": "take_first"}]
    folder = yaml_task(ROWS[:1], filter_list=[{"name": "read", "filter": steps}])
    results = evaluate("debate", "sums", include_path=folder, model_args=panel(server.url))
    assert results["results"]["sums"]["exact_match,read"] == 1


def test_a_corpus_metric_is_aggregated_in_each_round(evaluate, serve, panel, yaml_task, round_of):
    rows = [{"question": "Say it.", "answer": "the cat sat on the mat"}]
    server = serve(lambda call: rows[0]["answer"] if round_of(call) == 2 else "no such words here")
    metrics = [{"metric": "bleu", "aggregation": "bleu", "higher_is_better": True}]
    folder = yaml_task(rows, filter_list=None, metric_list=metrics)
    results = evaluate("debate", "sums", include_path=folder, model_args=panel(server.url))
    row = results["results"]["sums"]
    assert [row[f"bleu@round{n},none"] for n in (1, 2, 3)] == pytest.approx([0, 100, 0])


def test_a_greedy_task_is_sampled_with_a_seed_for_each_call(evaluate, serve, yaml_task):
    server = serve(lambda call: "The same, always.")
    arguments = {"model": "m", "base_url": server.url, "agents": 3, "rounds": 4}
    evaluate("debate", "sums", include_path=yaml_task(ROWS[:1] * 2), model_args=arguments)
    assert len({call["seed"] for call in server.calls}) == 2 * 3 * 4
    assert {call["temperature"] for call in server.calls} == {0.6}


def test_the_flag_wins_over_the_panel(evaluate, serve, panel, yaml_task):
    server = serve(lambda call: "")
    arguments = panel(server.url, gen_kwargs={"temperature": 1.0, "top_p": 0.5}, rounds=1)
    folder = yaml_task(ROWS[:1])
    evaluate("debate", "sums", None, folder, model_args=arguments, gen_kwargs="temperature=0.2")
    assert {(call["temperature"], call["top_p"]) for call in server.calls} == {(0.2, 0.5)}


@pytest.mark.parametrize(
    ("flags", "turns"),
    [
        ({}, ["Question: 1 and 1?\nAnswer: 2\n\nQuestion: 600 twice?\nAnswer:"]),
        (
            {"apply_chat_template": True},
            ["Question: 1 and 1?\nAnswer:", "2", "Question: 600 twice?\nAnswer:"],
        ),
    ],
)
def test_examples_are_turns_only_with_the_flag(evaluate, serve, panel, yaml_task, flags, turns):
    server = serve(lambda call: "")
    folder = yaml_task(ROWS[:1], fewshot_config=SHOTS, num_fewshot=1, description="Add up.")
    evaluate("debate", "sums", None, folder, model_args=panel(server.url, "a", rounds=1), **flags)
    assert [message["content"] for message in server.calls[0]["messages"]] == ["Add up.", *turns]
    assert all(message.keys() == {"role", "content"} for message in server.calls[0]["messages"])


def test_with_no_template_the_first_prompt_is_the_tasks_own(
    evaluate, serve, panel, yaml_task, scripted
):
    folder = yaml_task(
        ROWS[:1],
        fewshot_config=SHOTS,
        num_fewshot=1,
        description="Add up.\n",
        fewshot_delimiter="\n---\n",
        gen_prefix="It is",
    )
    plain = scripted(lambda prompt: "")
    evaluate(plain, "sums", include_path=folder)
    server = serve(lambda call: f" <{call['model']}>")
    arguments = panel(f"{server.url}/completions", "ab", rounds=2)
    evaluate("debate", "sums", include_path=folder, model_args=arguments)
    assert server.calls[0]["prompt"] == plain.seen[0][0]
    second = next(call["prompt"] for call in server.calls[2:] if call["model"] == "b")
    assert "a: It is <a>\n\nYou: It is <b>\n\n" in second
    assert second.endswith("\n\nQuestion: 600 twice?\nAnswer: It is")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"output_type": "multiple_choice", "doc_to_choice": ["7"]}, "needs written replies"),
        ({"repeats": 8}, "replies take their place"),
    ],
)
def test_refusals_come_before_loading(evaluate, no_loading, yaml_task, changes, message):
    with pytest.raises(UserError, match=message):
        evaluate("debate", "sums", None, yaml_task(ROWS, **changes), model_args="pretrained=x")
