"""Mistakes are refused before a model loads. The model named here does not exist."""

import pytest
from lm_eval.api.registry import register_model

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.backends import NoLanguageModel
from lm_eval_reasoning.plugin.launch import load_tasks
from lm_eval_reasoning.plugin.preflight import check_spelling

TASKS = ["entailmentbank_qa", "romqa_open"]


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"fact_type": "gold"}, "option 'fact_type'.*'gold_facts'"),
        ({"fact_typ": "facts"}, "Did you mean 'fact_type'"),
        ({"romqa": {"fact_type": "facts"}}, "'fact_type' is no option of romqa"),
        ({"romqua": {"data": "sample"}}, "Did you mean 'romqa'"),
        ({"romqa": "sample"}, "is a scope"),
        ({"data": "real", "data_file": "rows.json"}, "Scope it"),
        ({"romqa": {"data_file": "rows.json"}}, "remove one"),
        ({"romqa": {"data": "real", "data_file": "absent.json"}}, "no file absent.json"),
        ({"romqa": {"data": "real", "romqa_dir": "."}}, "holds neither"),
    ],
)
def test_bad_options(evaluate, metadata, message):
    with pytest.raises(UserError, match=message):
        evaluate("no-such-model", TASKS, {"data": "sample"} | metadata)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gen_kwargs": "temperature=1,top_p=2"}, "top_p"),
        ({"gen_kwargs": "max_gen_toks=many"}, "must be a number"),
        ({"limit": 0}, "above 0"),
        ({"samples": {"romqa_open": [6]}}, "from 0 to 5"),
        ({"samples": {"romqa_open": ["1"]}}, "from 0 to 5"),
        ({"samples": {"romqa_open": []}}, "from 0 to 5"),
        ({"samples": {"romqa": [1]}}, "names no task of this run"),
        ({"samples": "absent.json"}, "JSON object"),
        ({"check_integrity": True}, "Leave it out"),
    ],
)
def test_bad_flags(evaluate, settings, message):
    with pytest.raises(UserError, match=message):
        evaluate("no-such-model", TASKS, {"data": "sample"}, **settings)


def test_the_narrowest_scope_wins():
    metadata = {
        "data": "sample",
        "entailmentbank_qa_task1": {"fact_type": "single_fact"},
        "entailmentbank": {"fact_type": "gold_facts"},
        "fact_type": "facts",
        "dynamicqa": {"data": "real"},
    }
    tasks = load_tasks(["entailmentbank_qa*"], metadata)
    assert {name: task.options.fact_type for name, task in tasks.items()} == {
        "entailmentbank_qa": "gold_facts",
        "entailmentbank_qa_task1": "single_fact",
        "entailmentbank_qa_task3": "gold_facts",
    }


def test_a_task_named_twice_over_runs_once():
    tasks = load_tasks(
        ["entailmentbank_qa", "reasoning_suite", "romqa", "romqa*"], {"data": "sample"}
    )
    assert {"entailmentbank_qa", "romqa_open", "dynamicqa_temporal"} <= tasks.keys()


def test_exemplars_are_read_once(evaluate, scripted, monkeypatch):
    from lm_eval_reasoning.tasks.llemma import Gsm8k

    pools, read = [], Gsm8k.exemplars
    monkeypatch.setattr(Gsm8k, "exemplars", lambda task: pools.append(read(task)) or pools[-1])
    model = scripted(lambda prompt: "")
    evaluate(model, "llemma_gsm8k", {"data": "sample"}, num_fewshot=2, limit=1)
    assert (len(pools), model.seen[0][0].count("Q: ")) == (1, 3)


def test_a_users_model_may_be_annotated_with_names_that_are_never_imported():
    @register_model("annotated-for-type-checkers")
    class Annotated(NoLanguageModel):
        def __init__(self, pretrained: NeverImported):  # noqa: F821
            super().__init__()

    with pytest.raises(UserError, match="Did you mean 'pretrained'"):
        check_spelling("annotated-for-type-checkers", {"pretraned": "x"})
