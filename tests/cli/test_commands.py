import json
import subprocess
import sys
from pathlib import Path

import pytest

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.engines.hf.rows import Writer
from lm_eval_reasoning.plugin.task_index import TASK_CONFIGS

FLAN = "pretrained=google/flan-t5-small"


def test_run_scores_and_then_resumes_from_its_store(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
    flags = f"run --model_args {FLAN} --tasks entailmentbank_qa --metadata data=sample --limit 4"
    command = [*flags.split(), "--log_samples", "--output_path", str(tmp_path)]
    assert main(command) == 0
    monkeypatch.setattr(Writer, "start", None)
    assert main(command) == 0
    first, second = (
        [json.loads(line)["filtered_resps"][0] for line in log.read_text().splitlines()]
        for log in tmp_path.glob("*/samples_*.jsonl")
    )
    assert first == second
    assert first[3] == "gills"
    assert "entailmentbank_qa (sample)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"run --model_args {FLAN}", "Name the tasks"),
        ("run --tasks romqa_open", "needs a checkpoint"),
        ("run --tasks romqa_open --model hf-fst", "Did you mean 'hf-fast'"),
        ("run --tasks romqa_open --model rag --model_args retreiver=bm25", "mean 'retriever'"),
        (f"run --tasks romqa_open --metadata data=sample --model_args {FLAN},hue=3", "no argument"),
        ("run --tasks romqa_open --log_samples", "--output_path"),
        ("run --tasks romqa_open --metadata {data:sample}", "Invalid JSON"),
        ('data romqa_open --metadata {"split":"testing"}', "option 'split'"),
    ],
)
def test_a_mistake_gets_one_message(capsys, flags, message):
    assert main(flags.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "model"),
    [
        ("run --model openai-chat-completions --tasks nli4ct_dev_gen", "model=any"),
        (
            "blame --tasks entailmentbank_qa --k 1",
            "backend=openai-chat-completions,model=any,retriever=bm25",
        ),
    ],
)
def test_a_missing_api_key_is_named(free_port, capsys, monkeypatch, tmp_path, command, model):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    flags = f"{command} --metadata data=sample --output_path {tmp_path}"
    arguments = f"--model_args={model},base_url=http://127.0.0.1:{free_port()}/v1"
    assert main([*flags.split(), arguments, "--apply_chat_template"]) == 2
    assert "set the `OPENAI_API_KEY`" in capsys.readouterr().err


def test_a_folder_above_a_checkpoint_is_named(tmp_path, capsys):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").touch()
    assert main(["run", "--tasks=nli4ct_dev", f"--model_args=pretrained={tmp_path}"]) == 2
    assert f"Did you mean {tmp_path}/model?" in capsys.readouterr().err


def test_a_model_with_no_checkpoint_names_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
    flags = f"run --model tfidf --tasks nli4ct_dev --metadata data=sample --output_path {tmp_path}"
    main(flags.split())
    assert [path.parent.name for path in tmp_path.glob("*/results_*.json")] == ["tfidf"]


def test_run_takes_a_folder_of_tasks_and_indexes_once(tmp_path, monkeypatch, capsys):
    from lm_eval.tasks._index import TaskIndex

    built, build = [], TaskIndex.build

    def ours_alone(paths):
        built.append(paths)
        return build([TASK_CONFIGS])

    monkeypatch.setattr(TaskIndex, "build", staticmethod(ours_alone))
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
    monkeypatch.chdir(tmp_path)
    Path("folder").mkdir()
    Path("folder/a.yaml").write_text(f"include: {TASK_CONFIGS}/nli4ct/nli4ct_dev.yaml\ntask: mine")
    flags = "run --model tfidf --metadata data=sample --tasks"
    assert main([*flags.split(), "nli4ct_dev", "--trust_remote_code"]) == 0
    assert built == [[TASK_CONFIGS]]
    assert main([*flags.split(), "folder"]) == 0
    assert "mine (sample)" in capsys.readouterr().out
    for tasks, message in [("nli4ct_dv", "Did you mean 'nli4ct_dev'"), ("no.yaml", "no.yaml")]:
        assert main([*flags.split(), tasks, "--output_path", "out"]) == 2
        assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_train_takes_a_task_of_the_users_own(tmp_path, monkeypatch, capsys):
    def train(recipe, *tasks_and_folder):
        trained.append([(task.name, task.options.split) for task in tasks_and_folder[:2]])

    trained = []
    monkeypatch.setattr("lm_eval_reasoning.training.trainer.train", train)
    monkeypatch.setenv("RANK", "1")
    for name, base in [("mine", "nli4ct/nli4ct_dev"), ("romqa_mine", "llemma/llemma_gsm8k")]:
        (tmp_path / f"{name}.yaml").write_text(
            f"include: {TASK_CONFIGS}/{base}.yaml\ntask: {name}\ntag: null"
        )

    def status(task):
        changes = json.dumps({"task": task, "metadata": {"data": "sample"}})
        flags = ["--output_path", str(tmp_path / "out"), "--include_path", str(tmp_path)]
        return main(["train", "nli4ct-flan-t5", "--set", changes, *flags])

    assert [status(task) for task in ("mine", str(tmp_path / "mine.yaml"))] == [0, 0]
    assert trained == [[("mine", "train"), ("mine", "dev")]] * 2
    assert status("romqa_mine") == 2
    assert "no training split" in capsys.readouterr().err


def test_data_lists_rows_and_files(shared_data, capsys):
    main(["data", "dynamicqa", "entailmentbank_qa"])
    printed = capsys.readouterr().out
    for line in ("dynamicqa_static: 2,500 rows", "dynamicqa_disputable: 694", "qa: 340 rows"):
        assert line in printed
    assert "Temporal_final.csv  sha256 fe0fbb02" in printed


def test_data_counts_labels_and_measures_prompts(shared_data, capsys):
    """The figures were counted from the original's prompts."""
    main(["data", "nli4ct_dev", "--metadata", "split=train", "--tokenizer", "google/flan-t5-small"])
    printed = capsys.readouterr().out
    for part in (
        "'Entailment' 850",
        "'Contradiction' 850",
        "median 348,",
        "max 2,875",
        "tokens: 517",
    ):
        assert part in printed


def test_data_profiles_every_family_and_a_task_of_the_harnesss_own_kind(tmp_path, capsys):
    rows = [{"q": "one two", "gold": 1}, {"q": "one", "gold": 1}, {"q": "a b c d", "gold": 0}]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    task = {
        "task": "mine",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "rows.json")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "q",
        "doc_to_target": "gold",
        "doc_to_choice": ["cat", "dog"],
    }
    (tmp_path / "mine.yaml").write_text(json.dumps(task))
    ours = "romqa_closed,dynamicqa_static,strategyqa_lm,llemma_gsm8k,proofnet_autoformalize"
    flags = f"--include_path {tmp_path} --metadata data=sample --tokenizer distilbert/distilgpt2"
    assert main(["data", ours, "mine", *flags.split()]) == 0
    printed = capsys.readouterr().out
    assert "'dog' 2, 'cat' 1" in printed
    assert "tokens in 3 prompts: min 1, median 2, 95th percentile 3.8, max 4" in printed
    assert "tokens in 12 prompts" in printed
    assert "'yes'" in printed


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "lm_eval_reasoning", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent)
    assert "rescore" in done.stdout
    assert not {"lm_eval", "numpy", "pydantic"} & set(done.stderr.split())
