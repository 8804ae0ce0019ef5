"""However a task of ours is named, and whatever it is named with, it gets the same care."""

import json

import pytest
from lm_eval import evaluator

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import load_tasks, task_manager, without_built_in_tasks
from lm_eval_reasoning.plugin.task_index import TASK_CONFIGS

TASK, SAMPLE, KEY = "entailmentbank_qa", {"data": "sample"}, "sk-do-not-log-this"
INCLUDE = f"include: {TASK_CONFIGS}/entailmentbank/entailmentbank_qa.yaml\ntag: null\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluator, "add_env_info", lambda results: None)
    (tmp_path / "rows.jsonl").write_text('{"q": "Say ice.", "a": "ice"}\n')
    plain = {
        "task": "plain",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": str(tmp_path / "rows.jsonl"), "cache_dir": str(tmp_path)},
        "test_split": "train",
        "doc_to_text": "q",
        "doc_to_target": "a",
    }
    mean = [{"metric": "exact_match"}]
    files = {
        "plain.yaml": json.dumps(plain),
        "mixed.yaml": json.dumps(
            {"group": "mixed", "task": ["plain", TASK], "aggregate_metric_list": mean}
        ),
        "copy.yaml": f"{INCLUDE}task: copy",
        "subclass.yaml": f"{INCLUDE}task: subclass\nclass: !function own_class.Mine",
        "own_class.py": "from lm_eval_reasoning.tasks.entailmentbank import QuestionAnswering\n"
        "class Mine(QuestionAnswering): pass",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture(params=["subclass", "file", "object", "mixed"])
def run(request, folder):
    def run(model, metadata=SAMPLE, **settings):
        manager = task_manager([], metadata, folder)
        spec = {"file": str(folder / "copy.yaml")}.get(request.param, request.param)
        if spec == "object":
            spec = manager.load(TASK)["tasks"][TASK]
        return evaluator.simple_evaluate(model, tasks=[spec], task_manager=manager, **settings)

    run.form = request.param
    return run


def test_keys_are_hidden(run, scripted):
    results = run(scripted(lambda _: "ice"), model_args={"api_key": KEY})
    assert KEY not in json.dumps(results, default=str)


def test_mistakes_are_refused_early(run, scripted):
    """Before the model loads, or in a group with upstream members before it generates."""
    with pytest.raises(UserError, match="from 0 to 5"):
        chosen = dict.fromkeys([TASK, "copy", "subclass"], (-1,))
        run(scripted(pytest.fail) if run.form == "mixed" else "no-such-model", samples=chosen)
    with pytest.raises(UserError, match="Did you mean 'fact_type'"):
        run("no-such-model", SAMPLE | {"fact_typ": "gold_facts"})


def test_a_group_weighs_ours_and_others_by_their_documents(folder, evaluate, scripted):
    results = evaluate(scripted(lambda _: "ice"), "mixed", SAMPLE, folder)
    assert results["groups"]["mixed"]["exact_match,none"] == pytest.approx(2 / 7)


@pytest.mark.parametrize("member", [{"task": "gsm8k"}, {"group": "mmlu"}])
def test_a_built_in_member_with_changes_needs_the_whole_index(folder, member):
    """Without it the harness would take `mmlu` for a new, empty group, and score the rest."""
    group = {"group": "both", "task": [TASK, member | {"num_fewshot": 1}]}
    (folder / "both.yaml").write_text(json.dumps(group))
    assert without_built_in_tasks(["both"], SAMPLE, folder) is None


def test_a_groups_changes_reach_one_member_each(folder, evaluate, scripted, monkeypatch):
    settings = {"until": ["\n\n"], "max_gen_toks": 5}
    group = {"group": "both", "task": ["llemma_gsm8k", "plain"], "generation_kwargs": settings}
    (folder / "both.yaml").write_text(json.dumps(group))
    model = scripted(lambda _: "")
    model.apply_chat_template = lambda messages, **_: messages[-1]["content"]
    monkeypatch.setattr(scripted, "tokenizer_name", "")
    evaluate(model, "both", SAMPLE, folder, limit=1, apply_chat_template=True)
    assert [kwargs["until"] for _, kwargs in model.seen] == [["\nQ:"], ["\n\n"]]


def test_a_group_can_be_given_as_its_config(folder, scripted):
    """That is how the command line hands over `--tasks group.yaml`."""
    group = {"group": "both", "task": [TASK, "copy"], "aggregate_metric_list": [{"metric": "f1"}]}
    manager = task_manager([], SAMPLE, folder)
    results = evaluator.simple_evaluate(
        scripted(lambda _: "ice"), tasks=[group], task_manager=manager
    )
    assert results["groups"]["both"]["f1,none"] == pytest.approx(1 / 6)


def test_a_task_file_can_be_loaded(folder):
    assert list(load_tasks([str(folder / "subclass.yaml")], SAMPLE)) == ["subclass"]


def test_options_that_the_harness_would_drop_are_refused(folder):
    """It ignores `metadata` when it is handed a task manager."""
    with pytest.raises(UserError, match=r"TaskManager\(metadata="):
        evaluator.simple_evaluate(
            "no-such-model",
            tasks=["llemma_gsm8k"],
            task_manager=task_manager([], SAMPLE),
            metadata={"majority_voting": 8},
        )


def test_python_skips_the_built_in_tasks_too(folder, scripted, monkeypatch):
    monkeypatch.setattr("lm_eval.tasks.TaskManager", None)
    results = evaluator.simple_evaluate(scripted(lambda _: "ice"), tasks=[TASK], metadata=SAMPLE)
    assert results["results"][TASK]["exact_match,none"] == pytest.approx(1 / 6)
