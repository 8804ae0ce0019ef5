import json

import pytest

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import load_tasks
from lm_eval_reasoning.scorers.dynamicqa import matches

ACCURACY_ONLY = {"data": "real", "num_samples": 0}


@pytest.fixture
def chat_model(scripted):
    class Chat(scripted):
        tokenizer_name = "chat"

        def apply_chat_template(self, messages, add_generation_prompt=True):
            assert add_generation_prompt
            return json.dumps(messages, ensure_ascii=False)

    return Chat(lambda prompt: "")


@pytest.mark.parametrize("layout", ["user_only", "system_user"])
@pytest.mark.parametrize("partition", ["static", "temporal", "disputable"])
def test_prompts_are_the_original_ones(shared, shared_data, run, chat_model, partition, layout):
    cases = json.loads((shared / "golden/dynamicqa/prompts.json").read_text())["cases"]
    cases = [
        c for c in cases if (c["input"]["partition"], c["input"]["layout"]) == (partition, layout)
    ]
    assert [case["input"]["condition"] for case in cases] == ["q_only", "original", "replaced"]
    name = f"dynamicqa_{partition}"
    ids = [doc["id"] for doc in load_tasks([name], {})[name].eval_docs]
    samples = {name: [ids.index(str(cases[0]["input"]["id"]))]}
    options = ACCURACY_ONLY | {"chat_layout": layout}
    run(chat_model, options, name, samples=samples, apply_chat_template=True)
    sent = [json.loads(prompt) for prompt, _ in chat_model.seen]
    assert sent == [case["as_coded"]["messages"] for case in cases]


def test_every_public_row_is_read_and_those_with_matching_answers_are_known(shared_data):
    counts = {
        name: (
            len(task.eval_docs),
            sum(matches(d["obj"], d["replace_name"]) for d in task.eval_docs),
        )
        for name, task in load_tasks(["dynamicqa"], {}).items()
    }
    assert counts == {
        "dynamicqa_static": (2500, 313),
        "dynamicqa_temporal": (2495, 409),
        "dynamicqa_disputable": (694, 30),
    }


def test_a_system_message_needs_a_chat_template(run, chat_model):
    with pytest.raises(UserError, match="system_user needs --apply_chat_template"):
        run(chat_model, {"chat_layout": "system_user"})


def test_a_context_with_no_place_for_the_answer_is_refused(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("subj,question,context,obj,replace_name\nAl,Who?,Al is a [entity].,cook,vet\n")
    with pytest.raises(UserError, match=r"line 2.*must hold '\[ENTITY\]'"):
        load_tasks(["dynamicqa_static"], {"data_file": str(path)})


def test_spaces_around_a_name_do_not_reach_the_context(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("subj,question,context,obj,replace_name\nAl ,Who?,al is a cook., cook,vet \n")
    (task,) = load_tasks(["dynamicqa_disputable"], {"data_file": str(path)}).values()
    assert task.eval_docs[0]["replaced_context"] == "This article is about Al al is a vet."


def test_a_template_that_loses_the_system_message_is_refused(run, chat_model):
    chat_model.apply_chat_template = lambda messages, **_: messages[-1]["content"]
    options = {"chat_layout": "system_user", "num_samples": 0}
    with pytest.raises(UserError, match="instruction would be lost"):
        run(chat_model, options, apply_chat_template=True)


def test_answers_that_the_papers_rule_cannot_match_are_pointed_out(tmp_path, caplog):
    rows = "subj,question,context,obj,replace_name\nJapan,Capital?,It is [ENTITY].,東京,Kyoto\n"
    (tmp_path / "rows.csv").write_text(rows, encoding="utf-8")
    load_tasks(["dynamicqa_static"], {"data_file": str(tmp_path / "rows.csv")})
    assert "1 right answers, such as '東京'" in caplog.text
    assert not matches("東京", "東京")
