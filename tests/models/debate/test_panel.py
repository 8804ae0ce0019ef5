import json
import logging
from pathlib import Path

import pytest
import yaml

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.debate import Debate
from lm_eval_reasoning.models.debate.loading import plan_for
from lm_eval_reasoning.models.debate.panel import read_panel
from lm_eval_reasoning.models.debate.sampling import agent_settings

KEY = "sk-do-not-log-this"
SAMPLE = {"data": "sample"}
SERVER = "model: m, base_url: 'http://127.0.0.1:9/v1'"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agents: [x]\nround: 2", "Did you mean 'rounds'"),
        ("agents: [x]\nrounds: 0", "rounds"),
        ("agents: []", "agents"),
        ("agents: [x, {modle: y}]", "Did you mean 'model'"),
        ("agents: [{model: x, temperature: 1}]", "goes in gen_kwargs"),
        ("agents: [{model: x, dtype: float32}]", "goes in an agent's model_args"),
        ("agents: [{model: x, gen_kwargs: {temprature: 1}}]", "Did you mean 'temperature'"),
        ("agents: [{model: x, gen_kwargs: {top_p: 2}}]", "top_p must be"),
        ("agents: [x, {model: y, backend: hf-fats}]", "agent2.*Did you mean 'hf-fast'"),
        ("agents: [x, {model: y, backend: rag}]", "itself a wrapper"),
        ("agents: [x, ./no/such/folder]", "does not exist"),
        ("agents: [{model: x, model_args: {dtyp: float32}}]", "Did you mean 'dtype'"),
        ("agents: [{model: x, name: a}, {model: y, name: a}]", "2 agents are named 'a'"),
        ("agents: [{model: x, count: 2}]\ngen_kwargs: {temperature: 0}", "would say the same"),
        ("agents: [x, {model: m, base_url: 'localhost:11434'}]", "must be an address"),
        (f"agents: [x, {{{SERVER}, model_args: {{concurrent: 2}}}}]", "'num_concurrent'"),
        (f"agents: [{{{SERVER}, model_args: {{max_length: 9}}}}]", "max_length and tokenizer"),
        (f"agents: [{{{SERVER}, api_key_env: NO_SUCH_KEY}}]", "NO_SUCH_KEY is not set"),
        (f"agents: [{{{SERVER}, api_key_env: {KEY}}}]", "is not set"),
        (f"agents:\n - api_key: {KEY}: x", "line 2"),
    ],
)
def test_a_mistake_is_named_before_any_model_loads(tmp_path, no_loading, text, message):
    (tmp_path / "panel.yaml").write_text(text)
    with pytest.raises(UserError, match=message) as refusal:
        Debate(panel=tmp_path / "panel.yaml")
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "needs agents"),
        ("panel=olama_panel", "Did you mean 'ollama_panel'"),
        ("panel=local_panel,dtype=float32", "Put it in the panel"),
        ("panel=local_panel,rounds=0", "rounds"),
        ("pretrained=x,agents=0", "whole number"),
        ("pretrained=x,agent=2", "Did you mean 'agents'"),
    ],
)
def test_mistaken_arguments(evaluate, no_loading, arguments, message):
    with pytest.raises(UserError, match=message):
        evaluate("debate", "nli4ct_dev_gen", SAMPLE, model_args=arguments)


def test_a_panel_as_users_type_it(tmp_path):
    text = (
        "Rounds: 2\nAgents:\n- pretrained: x\n  Name: 7\n  model-args: dtype=auto\n  system:\n- y"
    )
    (tmp_path / "panel.yaml").write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    panel = read_panel(str(tmp_path / "panel.yaml"))
    seats = [(name, seat.model, seat.model_args) for name, seat in panel.seats()]
    assert (panel.rounds, seats) == (2, [("7", "x", {"dtype": "auto"}), ("agent2", "y", {})])
    assert read_panel(str(tmp_path / "panel.yaml"), rounds=5).rounds == 5


def test_the_ready_files():
    plans = {name: plan_for(seat, {}, True) for name, seat in read_panel("ollama_panel").seats()}
    assert list(plans) == ["orca", "wizard-math", "medllama"]
    assert plans["orca"].arguments["base_url"] == "http://localhost:11434/v1/chat/completions"
    assert [name for name, _ in read_panel("local_panel").seats()] == ["smol1", "smol2", "flan"]
    recipe = Path(__file__).parents[3] / "configs/debate/versus_voting.yaml"
    debate, vote = yaml.safe_load(recipe.read_text())["models"]
    calls = debate["model_args"]["agents"] * debate["model_args"]["rounds"]
    assert calls == vote["metadata"]["majority_voting"]


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([{"do_sample": False, "temperature": 0, "top_k": 1}], (0.6, 0.95, 0, 256)),
        ([{"do_sample": True, "temperature": 0.2}], (0.2, 1, 0, 256)),
        ([{"do_sample": False}, {"temperature": 1}, {"temperature": 0.9}], (0.9, 0.95, 0, 256)),
        ([{"temperature": 1}, {"do_sample": False}], (0, 1, 0, 256)),
        ([{"max_gen_toks": 9}, {"max_tokens": 5}], (0.6, 0.95, 0, 5)),
    ],
)
def test_later_settings_win_and_a_greedy_task_is_sampled(layers, expected):
    found = agent_settings(*layers)
    assert (found.temperature, found.top_p, found.top_k, found.max_gen_toks) == expected


def test_each_key_goes_to_its_own_server_and_nowhere_else(
    evaluate, serve, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(logging.getLogger("lm_eval"), "propagate", True)
    caplog.set_level(logging.DEBUG, "lm_eval")
    monkeypatch.setenv("MY_KEY", f"{KEY}-variable")
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}-default")
    server = serve(lambda call: "Entailment")
    keys = {
        "written": {"api_key": f"{KEY}-written"},
        "variable": {"api_key_env": "MY_KEY"},
        "argument": {"model_args": f"api_key={KEY}-argument"},
        "header": {"model_args": {"header": {"Cookie": KEY}}},
        "address": {"base_url": f"{server.url}?key={KEY}"},
    }
    agents = [{"model": name, "base_url": server.url} | own for name, own in keys.items()]
    (tmp_path / "panel.yaml").write_text(yaml.safe_dump({"agents": agents, "rounds": 1}))
    arguments = {"panel": str(tmp_path / "panel.yaml"), "store": str(tmp_path / "store")}
    results = evaluate("debate", "nli4ct_dev_gen", SAMPLE, model_args=arguments, limit=1)
    sent = {call["model"]: call["authorization"] for call in server.calls}
    named = {name: f"Bearer {KEY}-{name}" for name in ("written", "variable", "argument")}
    assert sent == named | {"header": None, "address": None}
    assert KEY not in json.dumps(results, default=str) + caplog.text
    assert KEY.encode() not in (tmp_path / "store").read_bytes()
    saved = results["config"]["panel"]
    assert (saved["rounds"], [agent["model"] for agent in saved["agents"]]) == (1, list(keys))

    server.reply = lambda call: (400, {"error": f"{call['authorization']} is no key of ours"})
    with pytest.raises(UserError, match="is no key of ours") as refusal:
        evaluate(
            "debate",
            "nli4ct_dev_gen",
            SAMPLE,
            model_args={"model": "m", "base_url": server.url, "api_key": KEY},
        )
    assert KEY not in str(refusal.value)
