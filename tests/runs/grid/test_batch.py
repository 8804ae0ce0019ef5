import json
import multiprocessing
import shutil
import signal
import subprocess
import sys
import threading
from multiprocessing import forkserver
from pathlib import Path

import psutil
import pytest

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.files import CONFIGS
from lm_eval_reasoning.plugin.secrets import redacted
from lm_eval_reasoning.runs.report.build import read_report

KEY = "sk-not-for-any-file"


def fast(llama, name="tiny", **entry):
    return {"name": name, "model": "hf-fast", "model_args": {"pretrained": llama}} | entry


def statuses(study):
    return {(name, task): cell.status for (name, _, task), cell in study.cells().items()}


def test_cells_equal_runs_of_their_own_and_each_model_loads_once(study, llama, compare, capfd):
    arguments = {"pretrained": llama, "retriever": "bm25"}
    sampling = {"max_gen_toks": 3, "do_sample": True, "temperature": 1.0}
    study.write(
        limit=3,
        tasks=["entailmentbank_qa", "sums"],
        models=[
            {"name": "stock", "model_args": f"pretrained={llama}", "num_fewshot": 1},
            {
                "name": "rag",
                "model": "rag",
                "model_args": arguments,
                "tasks": ["entailmentbank_qa"],
                "gen_kwargs": sampling,
                "seeds": [1, 2],
                "sweep": {"model_args.k": [1, 2]},
            },
        ],
    )
    assert study.run("--dry-run") == 0
    assert "Cells to run: 6 of 6. Models to load: 2." in capfd.readouterr().out
    assert not Path("out").exists()
    assert study.run() == 0
    printed = capfd.readouterr()
    assert printed.err.count("Loading weights:   0%") == 2
    assert "lm-eval-reasoning report" in printed.out
    outcomes, cell = study.outcomes(), study.cells()["rag k=2", 2, "entailmentbank_qa"]
    assert (cell.model, cell.axes, cell.status) == ("rag", {"k": 2}, "done")
    alone = {
        ("stock", None, "sums"): ["--model_args", f"pretrained={llama}", "--num_fewshot", "1"],
        ("rag k=2", 2, "entailmentbank_qa"): [
            *("--model", "rag", "--model_args", json.dumps(arguments | {"k": 2})),
            *("--seed", "2", "--gen_kwargs", json.dumps(sampling)),
        ],
    }
    for key, flags in alone.items():
        shared = ["--include_path", "tasks", "--metadata", '{"data": "sample"}', "--limit", "3"]
        main(["run", *flags, *shared, "--tasks", key[2], "--log_samples", "--output_path", key[2]])
        assert outcomes[key] == compare.file(next(Path(key[2]).glob("*/results_*.json")))
    first, second = (outcomes["rag k=2", n, "entailmentbank_qa"] for n in (1, 2))
    assert first["entailmentbank_qa"][0]["resps"] != second["entailmentbank_qa"][0]["resps"]

    files = study.files()
    light = "import sys; from lm_eval_reasoning.cli import main; status = main(sys.argv[1:]); "
    light += "heavy = {'torch', 'datasets', 'lm_eval.tasks', 'multiprocessing.forkserver'}; "
    light += "print(status, heavy & {*sys.modules})"
    again = subprocess.run([sys.executable, "-c", light, *study.arguments()], capture_output=True)
    assert again.stdout.endswith(b"0 set()\n")
    assert study.files() == files


def test_nothing_is_printed_after_the_plan(study, checkpoint):
    study.write(tasks=["entailmentbank_qa"], models=[fast(checkpoint())])
    command = [sys.executable, "-um", "lm_eval_reasoning", *study.arguments(), "--dry-run"]
    printed = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert printed.splitlines()[-1].startswith("Cells to run: 1 of 1.")


def test_only_what_changed_runs_again(study, checkpoint):
    own = checkpoint(folder=study.folder / "weights")
    rows = [{"question": "Why?", "answer": "rain", "facts": ["It rains."]}]
    Path("rows.json").write_text(json.dumps(rows))
    grid = {
        "limit": 1,
        "tasks": ["entailmentbank_qa", "strategyqa_qa", "sums"],
        "metadata": {
            "entailmentbank": {"data_file": "rows.json"},
            "strategyqa": {"data": "sample"},
        },
        "models": [fast(own)],
    }

    def rerun():
        before = {file.name for file in Path("out").rglob("results_*")}
        study.write(**grid)
        assert study.run() == 0
        return {task for (_, _, task), file in study.files().items() if file.name not in before}

    def edit(name, old, new):
        Path(name).write_text(Path(name).read_text().replace(old, new))

    assert len(rerun()) == 3
    Path(own, "config.json").touch()
    edit("tasks/sums.yaml", "task: sums", "task: sums  # of two numbers")
    grid["models"] = [fast(own, "renamed", batch_size=2)]
    assert rerun() == set()
    assert all(file.parts[-3] == "renamed" for file in study.files().values())
    edit("rows.json", "rain", "snow")
    assert rerun() == {"entailmentbank_qa", "sums"}  # an upstream task may read any option
    for change in [
        ("tasks/sums.yaml", '}} ="', '}} is"'),
        ("tasks/scoring.py", "max(scores)}", "min(scores)}"),
        ("sums.jsonl", "0 + 1", "1 + 0"),
    ]:
        edit(*change)
        assert rerun() == {"sums"}
    shutil.rmtree(study.files()["renamed", None, "sums"].parent)
    for file in Path("out").glob("*/strategyqa_qa-*/results_*"):
        file.write_text(file.read_text().rstrip().removesuffix("}"))
    assert rerun() == {"sums", "strategyqa_qa"}
    checkpoint(seed=1, folder=Path(own))
    assert len(rerun()) == 3


def test_a_panel_and_the_checkpoints_in_it_count_as_settings(study, checkpoint, capfd):
    own = checkpoint(folder=study.folder / "weights")
    panel = Path("panel.yaml")
    panel.write_text(f"rounds: 2\nagents: [{{model: {own}, count: 2}}]")
    entry = {"model": "debate", "model_args": "panel=panel.yaml"}
    study.write(limit=1, tasks=["entailmentbank_qa"], models=[entry])

    def is_done():
        study.run("--dry-run")
        return "Cells to run: 0 of 1" in capfd.readouterr().out

    assert study.run() == 0
    assert is_done()
    written = panel.read_text()
    panel.write_text(written.replace("rounds: 2", "rounds: 3"))
    assert not is_done()
    panel.write_text(written)
    assert is_done()
    checkpoint(seed=1, folder=Path(own))
    assert not is_done()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "hf-fats"}, "Did you mean 'hf-fast'"),
        ({"model": "google/flan"}, "as pretrained=google/flan"),
        ({"model": "rag", "model_args": "retreiver=bm25"}, "Did you mean 'retriever'"),
        ({"model": "rag", "sweep": {"model_args.k": [1, 0]}}, "k=0 must be"),
        ({"metadata": {"fact_typ": "facts"}}, "Did you mean 'fact_type'"),
        ({"metadata": {"fact_type": "fats"}}, "option 'fact_type'"),
        ({"tasks": ["python_gsm8k"]}, "confirm_run_unsafe_code: true"),
        ({"tasks": ["tasks/absent.yaml"]}, "no task file"),
        ({"train": "nli4ct-flant5"}, "Did you mean 'nli4ct-flan-t5'"),
    ],
)
def test_a_mistake_in_the_last_entry_stops_the_first(study, llama, capfd, change, message):
    study.write(tasks=["entailmentbank_qa"], models=[fast(llama), fast(llama, "last", **change)])
    assert study.run() == 2
    assert message in capfd.readouterr().err
    assert not Path("out/tiny").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("1 / 0", "ZeroDivisionError"), ("os.kill(os.getpid(), 9)", "ended by SIGKILL")],
)
def test_a_failed_cell_stops_no_other_and_is_tried_again(study, llama, monkeypatch, fault, message):
    Path("empty").mkdir()
    Path("empty/config.json").write_text("{}")
    models = [fast("./absent", "absent"), fast("./empty", "empty"), fast(llama)]
    study.write(limit=1, tasks=["sums", "strategyqa_qa"], models=models)
    with monkeypatch.context() as patch:
        patch.setenv("WHILE_SCORING", fault)
        assert study.run() == 1
    assert [key for key, status in statuses(study).items() if status != "failed"] == [
        ("tiny", "strategyqa_qa")
    ]
    cells = study.cells()
    assert message in cells["tiny", None, "sums"].error
    assert "does not exist" in cells["absent", None, "sums"].error
    assert "cannot be loaded" in cells["empty", None, "strategyqa_qa"].error
    study.write(limit=1, tasks=["sums", "strategyqa_qa"], models=models[2:])
    assert study.run() == 0
    assert set(statuses(study).values()) == {"done"}


def test_a_full_disk_leaves_no_half_cell(study, llama, monkeypatch):
    study.write(tasks=["strategyqa_qa", "sums"], num_fewshot=4, models=[fast(llama)])
    # Room for the results file, and not for the samples.
    full = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9000, 9000))"
    with monkeypatch.context() as patch:
        patch.setenv(
            "WHILE_SCORING", f"{full}; os.dup2(os.open(os.devnull, os.O_WRONLY), 2); os.dup2(2, 1)"
        )
        study.folder.joinpath("sums.jsonl").write_text(
            study.folder.joinpath("sums.jsonl").read_text().replace(" + ", " plus" * 30)
        )
        assert study.run() == 1
    assert "File too large" in study.cells()["tiny", None, "sums"].error
    assert [folder.name[:10] for folder in Path("out/tiny").iterdir()] == ["strategyqa"]
    assert study.run() == 0
    assert len(study.outcomes()["tiny", None, "sums"]["sums"]) == 7


def test_a_killed_grid_resumes_behind_the_lock_with_the_same_results(
    study, llama, server, wait_for, notices
):
    study.write(tasks=["strategyqa_qa"], models=[fast(llama), server.entry])
    assert study.run(output="unbroken") == 0
    asked, server.prompts = server.prompts, []
    killed = threading.Event()
    server.before_reply = lambda: len(server.prompts) == 4 and not killed.wait(300)

    def run_with_our_fork_server():
        """One of its own would import the harness again. Only its parent may check on ours."""
        forkserver.ensure_running = forkserver._forkserver.ensure_running = lambda: None
        study.run()

    first = multiprocessing.get_context("fork").Process(target=run_with_our_fork_server)
    first.start()
    try:
        wait_for(lambda: len(server.prompts) == 4)
        family = psutil.Process(forkserver._forkserver._forkserver_pid).children(recursive=True)
        assert family
        finished = study.files()
        second = threading.Thread(target=study.run)
        second.start()
        wait_for(lambda: "Another batch is running" in notices.getvalue())
    finally:
        first.kill()
        first.join()
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))
    killed.set()
    second.join()
    assert server.prompts == [*asked[:4], *asked[3:]]
    assert finished.items() < study.files().items()
    assert study.outcomes() == study.outcomes("unbroken")


def test_ctrl_c_ends_the_worker_and_keeps_its_generations(study, server, request):
    # A shell starts its background jobs with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    study.write(models=[server.entry])
    ended = threading.Event()

    def interrupt():
        if len(server.prompts) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            ended.wait(300)

    server.before_reply = interrupt
    assert study.run() == 130
    ended.set()
    assert set(statuses(study).values()) == {"pending"}
    assert study.run() == 0
    assert len(server.prompts) == len(set(server.prompts)) + 1 == 7


def test_nothing_is_printed_after_ctrl_c(study, server, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    study.write(models=[server.entry])
    server.before_reply = lambda: (batch.send_signal(signal.SIGINT), batch.wait())
    command = [sys.executable, "-m", "lm_eval_reasoning", *study.arguments()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as batch:
        assert batch.stderr.read().endswith("lm-eval-reasoning: interrupted\n")


def test_keys_reach_the_server_and_no_file_or_log(study, server, capfd, caplog, monkeypatch):
    def entry(name, key, **arguments):
        given = {
            "header": {"Authorization": f"Bearer {key}"},
            "base_url": f"{server.entry['model_args']['base_url']}?key={KEY}",
        }
        own = server.entry["model_args"] | given | arguments
        return server.entry | {"name": name, "model_args": own}

    Path("tasks/echo.yaml").write_text(
        "{task: echo, dataset_path: json, dataset_kwargs: {data_files: {test: sums.jsonl}}, "
        "test_split: test, doc_to_text: question, doc_to_target: question}"
    )
    models = [entry("good", KEY) | {"tasks": ["entailmentbank_qa", "echo"]}]
    models.append(entry("refused", KEY, model="other") | {"tasks": ["entailmentbank_qa", "echo"]})
    server.before_reply = lambda: len(server.prompts) > 2 and f"{KEY} is wrong"
    study.write(limit=1, models=models)
    assert study.run() == 1
    assert list(statuses(study).values()) == ["done", "done", "failed", "failed"]
    assert server.keys == {f"Bearer {KEY}"}
    assert KEY not in "".join(capfd.readouterr())
    assert not [f for f in Path("out").rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]
    study.write(limit=1, models=[entry("good", "sk-a-new-key")])
    assert study.run() == 0

    # `run` too, on an upstream task, where the harness calls the server itself.
    flags = "run --model local-completions --tasks echo --include_path tasks --output_path alone"
    command = [*flags.split(), "--model_args", json.dumps(models[0]["model_args"])]
    monkeypatch.setenv("OPENAI_API_KEY", f"other-{KEY[::-1]}")
    server.before_reply = lambda: f"{KEY} and other-{KEY[::-1]} are wrong"
    assert main(command) == 2
    server.before_reply = lambda: None
    assert main(command) == 0
    (saved,) = Path("alone").glob("*/results_*.json")
    written = "".join(capfd.readouterr()) + caplog.text + saved.read_text()
    assert "A call to a server failed. HTTPError: 401" in written
    assert KEY not in written and KEY[::-1] not in written


def test_training_is_swept_and_each_result_is_reported(study, checkpoint, capfd):
    recipe = {"recipe": "nli4ct-flan-t5", "pretrained": checkpoint("t5"), "max_steps": 2}
    recipe |= {"batch_size": 2, "dev_limit": 1, "metadata": {"data": "sample"}}
    entry = {"name": "lora", "train": recipe, "sweep": {"train.learning_rate": [0.05]}}
    study.write(limit=1, seeds=[1, 2], tasks=["nli4ct_dev"], models=[entry])
    assert study.run() == 0
    cells, files = study.cells(), study.files()
    scores = [json.loads(f.read_text())["results"]["nli4ct_dev"]["f1,none"] for f in files.values()]
    printed = capfd.readouterr().out.splitlines()[1]
    assert printed.endswith(f"(bundled sample, 1 of 4 documents)  f1      {scores[0]:.4f}")
    report = read_report(Path("out"), redacted)
    (standing,) = report.boards[0].columns[0].standings.values()
    assert standing.by_seed == scores
    assert {len(chart.series) for chart in report.training} == {2}
    for (name, seed, _), cell in cells.items():
        trained = Path("out", cell.training).resolve()
        used = json.loads((trained / "training.json").read_text())["recipe"]
        assert (name, used["seed"], used["learning_rate"]) == (
            "lora learning_rate=0.05",
            seed,
            0.05,
        )
        assert (trained / "curves.jsonl").exists()
        config = json.loads(files[name, seed, cell.task].read_text())["config"]
        assert config["model_args"]["pretrained"] == str(trained / "model")
    first, second = (found["nli4ct_dev"][0]["resps"] for found in study.outcomes().values())
    assert first != second
    Path("out").rename("moved")
    assert study.run(output="moved") == 0
    assert [f.name for f in study.files("moved").values()] == [f.name for f in files.values()]


@pytest.mark.parametrize(
    ("name", "cells", "loads"),
    [
        ("dynamicqa", 9, 3),
        ("llemma", 30, 4),
        ("nli4ct", 10, 5),
        ("retrieval-reasoning", 200, 5),
        ("romqa", 25, 25),
    ],
)
def test_the_ready_grids_are_valid(study, name, cells, loads):
    from lm_eval_reasoning.plugin.grid import harness
    from lm_eval_reasoning.runs.grid.batch import check_grid
    from lm_eval_reasoning.runs.grid.spec import Grid

    offline = {"metadata": {"data": "sample", "num_samples": 0}}
    plan = check_grid(Grid.read(name), offline, harness(print), study.folder / "out")
    assert (len(plan.cells), len(plan.jobs)) == (cells, loads)
    errors = {cell.error for cell in plan.listed.values()} - {None}
    assert all("./checkpoints/" in error or "'vllm' extra" in error for error in errors), errors


def test_the_ready_votes_are_those_of_majk():
    from lm_eval_reasoning.runs.grid.spec import Grid

    votes = json.loads((CONFIGS / "majk.json").read_text())["metadata"]
    assert Grid.read("llemma").models[-1].metadata.items() <= votes.items()
