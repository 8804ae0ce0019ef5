import threading

import pytest
import yaml

from lm_eval_reasoning.contracts.run import run_with
from lm_eval_reasoning.engines.server import Server
from lm_eval_reasoning.errors import UserError

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLE = {"data": "sample"}
NLI = "nli4ct_dev_gen"
ROWS = [{"question": "What is 2 and 5?", "answer": "7"}]


def test_all_servers_and_questions_of_a_round_are_called_at_once(
    evaluate, serve, tmp_path, round_of
):
    together = threading.Barrier(2 * 3, timeout=60)

    def reply(call):
        if round_of(call) > 1:
            together.wait()
        return "Entailment"

    agents = [{"model": "m", "base_url": serve(reply).url} for _ in range(2)]
    (tmp_path / "panel.yaml").write_text(yaml.safe_dump({"agents": agents, "rounds": 2}))
    arguments = {"panel": str(tmp_path / "panel.yaml")}
    results = evaluate("debate", NLI, SAMPLE, model_args=arguments, limit=3)
    assert not together.broken
    assert results["results"][NLI]["undecided,none"] == 0


def test_a_reply_that_was_broken_off_is_asked_for_again(evaluate, serve, panel):
    broken = 200, {"choices": [{"message": {"content": "Contra"}, "finish_reason": "abort"}]}
    server = serve(lambda call: broken if len(server.calls) == 1 else "Entailment")
    arguments = panel(server.url, "a", rounds=1)
    results = evaluate("debate", NLI, SAMPLE, model_args=arguments, limit=1)
    assert results["samples"][NLI][0]["resps"] == [["Entailment"]]


def test_a_failure_ends_the_run_and_the_runs_store_resumes_it(
    evaluate, serve, panel, round_of, tmp_path
):
    def healthy(call):
        return f"{call['seed']} Entailment"

    def failing(call):
        return (503, {}) if (call["model"], round_of(call)) == ("b", 2) else healthy(call)

    server = serve(failing)
    arguments = panel(server.url, each={"model_args": {"max_retries": 1}})
    with run_with(store=tmp_path / "store"):
        with pytest.raises(UserError, match="answered 503"):
            evaluate("debate", NLI, SAMPLE, model_args=arguments, limit=2)
        assert max(map(round_of, server.calls)) == 2
        server.reply, server.calls = healthy, []
        resumed = evaluate("debate", NLI, SAMPLE, model_args=arguments, limit=2)
    assert min(map(round_of, server.calls)) == 2
    whole = evaluate("debate", NLI, SAMPLE, model_args=arguments, limit=2)
    assert resumed["samples"] == whole["samples"]


@pytest.mark.parametrize(("reply", "warns"), [("A long reply. " * 5, True), ("Entailment", False)])
def test_a_server_that_does_not_sample_is_noticed(evaluate, serve, caplog, reply, warns):
    arguments = {"model": "m", "base_url": serve(lambda call: reply).url, "rounds": 1}
    evaluate("debate", NLI, SAMPLE, model_args=arguments, limit=2)
    assert ("may not be sampling" in caplog.text) is warns


def test_a_real_server_that_dies_in_the_second_round(
    real_server, free_port, evaluate, yaml_task, tmp_path, monkeypatch
):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    port = free_port()
    answered, post = [], Server._post

    def counted(server, payload):
        choices = post(server, payload)
        if payload["temperature"]:  # one greedy token tells the store what kind of server this is
            answered.append(choices[0]["message"]["content"])
        if len(answered) == 3:
            stop()
        return choices

    monkeypatch.setattr(Server, "_post", counted)
    folder = yaml_task(ROWS)
    arguments = (
        f"model={MODEL},base_url=http://127.0.0.1:{port},agents=2,rounds=2,num_concurrent=1,"
        f"max_retries=2,store={tmp_path / 'store'}"
    )
    sampling = {"max_gen_toks": 5, "temperature": 1.5}
    settings = {"model_args": arguments, "gen_kwargs": sampling}
    with real_server(MODEL, port) as stop, pytest.raises(UserError, match="no usable reply"):
        evaluate("debate", "sums", include_path=folder, **settings)
    with real_server(MODEL, port):
        results = evaluate("debate", "sums", include_path=folder, **settings)
    texts = [e["text"] for e in results["samples"]["sums"][0]["trace"]["requests"][0]["debate"]]
    assert texts == answered
    assert len(set(texts)) == 4
