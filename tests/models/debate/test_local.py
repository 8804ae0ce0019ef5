"""Agents on local models: shared weights, their own templates, and their windows."""

import json

import pytest
import yaml

from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.debate import speaker

SMOL, FLAN = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"
ROWS = [{"question": "Name a colour.", "answer": "red"}]
QA = "entailmentbank_qa"


def trace_of(results, task):
    return results["samples"][task][0]["trace"]["requests"][0]


@pytest.fixture
def preloaded(monkeypatch, smol, flan):
    models = {SMOL: smol, FLAN: flan}
    monkeypatch.setattr(
        speaker,
        "load_engine",
        lambda backend, store, given: engine_for(models[given["pretrained"]]),
    )


def test_copies_load_once_and_differ_on_a_greedy_task(evaluate, yaml_task, monkeypatch):
    engines, batches, load = [], [], speaker.load_engine

    def counted(*arguments):
        engines.append(engine := load(*arguments))
        draw = engine._draw
        engine._draw = lambda draws, details: batches.append(len(draws)) or draw(draws, details)
        return engine

    monkeypatch.setattr(speaker, "load_engine", counted)
    rows = [{"question": f"Tell a story about {who}.", "answer": "0"} for who in ("cats", "kings")]
    results = evaluate(
        "debate",
        "sums",
        include_path=yaml_task(rows),
        model_args=f"pretrained={SMOL},dtype=float32,agents=3,rounds=2",
        gen_kwargs="max_gen_toks=12",
    )
    assert (len(engines), batches) == (1, [6, 6])
    trace = trace_of(results, "sums")
    assert len(set(trace["prompts"][:3])) == 1
    assert len({entry["text"] for entry in trace["debate"][:3]}) == 3


def test_each_agent_has_its_own_template(
    evaluate, yaml_task, tmp_path, preloaded, smol, monkeypatch
):
    no_system = "{% for m in messages if m.role != 'system' %}[{{m.role}}]{{m.content}}{% endfor %}"
    panel = {"agents": [SMOL, FLAN], "rounds": 1, "system": "Be brief."}
    (tmp_path / "panel.yaml").write_text(yaml.safe_dump(panel))
    folder = yaml_task(ROWS)

    def prompts():
        arguments = {"panel": str(tmp_path / "panel.yaml")}
        results = evaluate(
            "debate", "sums", None, folder, model_args=arguments, gen_kwargs="max_gen_toks=1"
        )
        assert [agent["reads"] for agent in results["config"]["agents"].values()] == [
            "chat",
            "text",
        ]
        return trace_of(results, "sums")["prompts"]

    asked = "Question: Name a colour.\nAnswer:"
    assert prompts() == [
        f"<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n{asked}<|im_end|>\n"
        "<|im_start|>assistant\n",
        f"Be brief.\n\n{asked}",
    ]
    monkeypatch.setattr(smol.tokenizer, "chat_template", no_system)
    assert prompts()[0] == f"[user]Be brief.\n\n{asked}"


@pytest.fixture
def windowed(evaluate, serve, panel, smol):
    """Debates on a chat server with a window. Returns the results and each call's chat."""

    def run(task, reply, window, options=None, **settings):
        server = serve(lambda call: reply)
        each = {"model_args": {"tokenizer": SMOL, "max_length": window}}
        arguments = panel(server.url, each=each, rounds=2)
        run.calls = server.calls
        results = evaluate(
            "debate", task, options, model_args=arguments, gen_kwargs="max_gen_toks=20", **settings
        )
        chats = [call["messages"] for call in server.calls]
        for chat in chats:
            text = smol.apply_chat_template(chat)
            assert len(smol.tokenizer.encode(text)) <= window - 20
        return results, chats

    return run


@pytest.fixture
def many_facts(tmp_path):
    facts = [f"Fact {number} is so." for number in range(100)]
    row = {"question": "Which is it?", "answer": "red", "facts": facts}
    (tmp_path / "rows.json").write_text(json.dumps([row]))
    return {"data_file": str(tmp_path / "rows.json")}


def test_evidence_makes_room_for_replies(windowed, many_facts):
    results, chats = windowed(QA, "It is red.", 300, many_facts)
    first, second = (chats[place][0]["content"] for place in (0, -1))
    assert first.count("Fact") > second.count("Fact") > 10
    assert second.endswith(" Which is it?")
    assert chats[-1][1]["content"] == "It is red."
    row = results["results"][QA]
    assert (row["shortened_evidence,none"], "shortened_replies,none" in row) == (1, False)


def test_long_replies_keep_their_ends_and_leave_the_evidence_half(windowed, many_facts):
    results, chats = windowed(QA, "Hm. " * 200 + "It is red.", 300, many_facts)
    question, own, told = (message["content"] for message in chats[-1])
    assert question.count("Fact") > 8
    assert own.startswith("... ")
    assert own.endswith("Hm. It is red.")
    assert told.count("Hm. It is red.") == 2
    assert results["results"][QA]["shortened_replies,none"] == 1


def test_examples_go_first_and_are_counted(windowed, yaml_task):
    shots = [{"question": f"Example {n}? " + "Think. " * 20, "answer": "x"} for n in range(4)]
    folder = yaml_task(ROWS, fewshot_config={"sampler": "first_n", "samples": shots}, num_fewshot=4)
    results, chats = windowed("sums", "red", 260, include_path=folder)
    question = chats[-1][0]["content"]
    assert "Example 0" not in question
    assert question.startswith("Question: Example")
    assert question.endswith("x\n\nQuestion: Name a colour.\nAnswer:")
    assert results["results"]["sums"]["truncated_prompts,none"] == 1


def test_a_question_that_only_the_first_round_holds_is_refused_at_once(windowed, yaml_task):
    with pytest.raises(UserError, match="does not fit the 60 tokens"):
        windowed("sums", "red", 80, include_path=yaml_task(ROWS))
    assert not windowed.calls
