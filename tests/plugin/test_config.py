import json
import logging
from argparse import Namespace
from importlib.resources import files

import pytest
from lm_eval.config.evaluate_config import EvaluatorConfig
from lm_eval.tasks._index import TaskIndex

from lm_eval_reasoning.plugin.launch import ensure_registered, load_tasks

MAJK = files("lm_eval_reasoning") / "configs" / "majk.json"
LLEMMAS = {
    "llemma_math_precalc": (256, 0.6, 0.95),
    "llemma_math_500": (256, 0.6, 0.95),
    "llemma_gsm8k": (100, 0.6, 0.95),
    "ocw_courses": (100, 0.6, 0.95),
    "llemma_mmlu_stem_astronomy": (16, 0.3, 0.95),
    "math_sat_cot": (16, 0.3, 0.95),
    "sympy_math_geometry": (16, 0.6, 0.95),
}


def sampling(flag, config=MAJK):
    """Each task's K, temperature and top_p under --config and --metadata."""
    ensure_registered()
    flags = Namespace(config=str(config), metadata={"data": "sample"} | flag)
    tasks = load_tasks(list(LLEMMAS), EvaluatorConfig.from_cli(flags).metadata)
    return {
        name: (
            task.config.repeats,
            *map(task.config.generation_kwargs.get, ("temperature", "top_p")),
        )
        for name, task in tasks.items()
    }


def test_the_harness_alone_drops_the_files_metadata():
    ensure_registered()
    stock = EvaluatorConfig.from_cli.__func__.__wrapped__
    flags = Namespace(config=str(MAJK), metadata={"data": "sample"})
    assert stock(EvaluatorConfig, flags).metadata == {"data": "sample"}


def test_a_metadata_flag_leaves_voting_on():
    assert sampling({}) == LLEMMAS


@pytest.mark.parametrize("flag", [{"majority_voting": 4}, {"llemma": {"majority_voting": 4}}])
def test_a_wider_flag_beats_the_files_narrower_scopes(flag):
    assert sampling(flag) == {name: (4, *rest) for name, (_, *rest) in LLEMMAS.items()}


def test_a_narrow_flag_changes_its_scope_alone():
    flag = {"ocw_courses": {"top_p": 0.5}, "llemma_math_500": {"majority_voting": 2}}
    changed = {"ocw_courses": (100, 0.6, 0.5), "llemma_math_500": (2, 0.6, 0.95)}
    assert sampling(flag) == LLEMMAS | changed


def test_one_sample_is_greedy_again():
    assert set(sampling({"majority_voting": 1}).values()) == {(1, None, None)}


def test_a_scoped_flag_beats_the_files_unscoped_option(tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"metadata": {"majority_voting": 3}}))
    counts = sampling({"llemma_math": {"majority_voting": 5}}, config)
    assert [counts[name][0] for name in LLEMMAS] == [5, 5, 3, 3, 3, 3, 3]


def test_printing_the_config_shows_no_key(tmp_path, capsys, caplog, monkeypatch):
    ensure_registered()
    monkeypatch.setattr(logging.getLogger("lm_eval"), "propagate", True)
    caplog.set_level(logging.INFO, "lm_eval")
    (tmp_path / "run.yaml").write_text("model_args: model=m,api_key=sk-saved")
    for given, key in [({}, "sk-saved"), ({"model_args": {"api_key": "sk-typed"}}, "sk-typed")]:
        config = EvaluatorConfig.from_cli(Namespace(config=str(tmp_path / "run.yaml"), **given))
        assert config.model_args["api_key"] == key
        shown = capsys.readouterr().out + caplog.text
        assert "api_key" in shown and key not in shown


@pytest.mark.parametrize(
    ("tasks", "indexes_built_in"),
    [("romqa*,ocw_courses", False), ("romqa_open,gsm8k", True), ("*_qa", True), ("mine", False)],
)
def test_built_in_tasks_are_indexed_only_where_one_may_be_named(
    tasks, indexes_built_in, tmp_path, monkeypatch
):
    def build(paths):
        if len(paths) > 2:
            raise InterruptedError
        return stock(paths)

    ensure_registered()
    stock = TaskIndex.build
    monkeypatch.setattr(TaskIndex, "build", staticmethod(build))
    (tmp_path / "mine.yaml").write_text("task: mine\ndataset_path: json")
    config = EvaluatorConfig(tasks=tasks, include_path=str(tmp_path), metadata={"data": "sample"})
    if indexes_built_in:
        with pytest.raises(InterruptedError):
            config.process_tasks()
    else:
        assert config.process_tasks().metadata == {"data": "sample"}
        assert config.tasks == ["mine"] or {"romqa_gold", "ocw_courses"} <= set(config.tasks)


def test_our_config_is_found_from_any_folder_unless_the_user_has_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert sampling({}, "configs/majk.json") == LLEMMAS
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/majk.json").write_text('{"limit": 3}')
    assert EvaluatorConfig.load_yaml_config("configs/majk.json") == {"limit": 3}
