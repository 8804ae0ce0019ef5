import os
import secrets
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from packaging.version import Version

from lm_eval_reasoning.errors import UserError

IS_SLURM_REAL = bool(os.environ.get("LM_EVAL_REASONING_TEST_SLURM"))
KEY = "sk-not-for-any-file"
AGENT_PORTS = ("metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent")
# The first worker to score `sums` on the doomed node hangs there, and the other waits until it has.
MEET = """
import pathlib, time
flag = pathlib.Path("doomed_node_is_busy")
if os.environ["NODE"] == "doomed":
    flag.touch()
    time.sleep(600)
while not flag.exists():
    time.sleep(0.05)
"""


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Workers find the module in their working folder."""
    shutil.copy(Path(__file__).with_name("toy.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return import_module("toy")


@pytest.fixture
def add_node(monkeypatch, free_port):
    """Starts a node of a Ray cluster on loopback. The first is its head."""
    for name, value in {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # use loopback, and look for no other address
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_agent_register_timeout_ms": "600000",
        "RAY_worker_register_timeout_seconds": "600",
        "RAY_enable_worker_prestart": "0",
    }.items():
        monkeypatch.setenv(name, value)
    pytest.importorskip("ray")
    from ray._private import ray_constants
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
    # With the dashboard and statistics off, this server would still ask for cloud metadata.
    monkeypatch.setattr(Node, "start_api_server", lambda *args, **kwargs: None)
    monkeypatch.setattr("ray._private.utils.write_ray_address", lambda *args: None)
    stock_start, begun = Node.start_raylet, []

    def start_raylet(node, *args, **kwargs):
        # A node gives up if an agent takes 15 s to write its port, so the ports are given to it.
        note = Path(node.get_session_dir_path(), f"dashboard_agent_listen_port_{node.node_id}")
        note.write_text(str(node._ray_params.dashboard_agent_listen_port))
        begun.append(node)
        stock_start(node, *args, **kwargs)

    monkeypatch.setattr(Node, "start_raylet", start_raylet)
    cluster = Cluster(shutdown_at_exit=False)

    def add(**resources):
        settings = resources | {f"{use}_port": free_port() for use in AGENT_PORTS}
        return cluster.add_node(
            node_ip_address="127.0.0.1", include_dashboard=False, no_monitor=True, **settings
        )

    try:
        yield add
    finally:
        cluster.shutdown()
        for node in begun:  # one that failed to start is not in the cluster
            node.kill_all_processes(check_alive=False)


@pytest.fixture
def two_nodes(add_node, monkeypatch):
    """With one CPU each."""
    import ray

    def add(name):
        with monkeypatch.context() as patch:
            patch.setenv("WHILE_SCORING", MEET)
            patch.setenv("NODE", name)
            return add_node()

    def join_then_add(*args, **kwargs):
        """Both have one address, so the command could otherwise settle on the doomed node."""
        join(*args, **kwargs)
        nodes.doomed = add("doomed")

    join, nodes = ray.init, SimpleNamespace(address=add("head").gcs_address)
    monkeypatch.setattr(ray, "init", join_then_add)
    return nodes


def kill_node(node):
    tops = [psutil.Process(info.process.pid) for own in node.all_processes.values() for info in own]
    for process in [*tops, *(child for top in tops for child in top.children(recursive=True))]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_ray_with_a_killed_node_gives_the_local_results(study, llama, two_nodes, wait_for, caplog):
    Path("tasks/both.yaml").write_text(
        "{group: both, task: [llemma_gsm8k, ocw_courses], metadata: {version: 1}}"
    )
    study.write(
        tasks=["romqa_open", "nli4ct_test", "both", "sums"],
        metadata={"data": "sample", "llemma": {"majority_voting": 2}},
        num_fewshot=1,
        ray={"shard_size": 2},
        models=[{"model": "hf-fast", "model_args": {"pretrained": llama}, "workers": 2}],
    )

    def kill():
        wait_for(Path("doomed_node_is_busy").exists)
        kill_node(two_nodes.doomed)

    threading.Thread(target=kill, daemon=True).start()
    assert study.run("--ray", two_nodes.address) == 0
    assert "A worker was lost" in caplog.text
    assert study.run(output="local") == 0
    assert len(study.outcomes()) == 4
    assert study.outcomes() == study.outcomes("local")


# Two workers meet. One goes idle, and the other kills it and then itself, as a lost node would.
IDLE = """
Path("pid").write_text(str(os.getpid()))
found = subprocess.Popen(["sleep", "100"]).pid
while not Path("met").exists():
    time.sleep(0.05)
"""
DIES_WITH_THE_IDLE_ONE = """
if not Path("met").exists():
    Path("met").touch()
    while not Path("reported").exists():
        time.sleep(0.05)
    os.kill(int(Path("pid").read_text()), 9)
    os.kill(os.getpid(), 9)
found = "done"
"""


def test_ray_shares_out_gpus_and_replaces_workers(toy, add_node, monkeypatch, capfd, wait_for):
    """Ray counts these GPUs, which are not there."""
    address = add_node(num_cpus=2, num_gpus=2).gcs_address
    from lm_eval_reasoning.runs.grid import on_ray
    from lm_eval_reasoning.runs.grid.spec import RaySettings

    def execute(jobs, context, report):
        def note(cell, error):
            report(cell, error)
            if cell.folder == "idle":
                Path("reported").touch()

        on_ray.run_on_ray(address, RaySettings(retries=1), jobs, context, note)

    monkeypatch.setattr(on_ray, "_SECONDS_BETWEEN_CHECKS", 0.5)
    visible = "found = os.environ.get('CUDA_VISIBLE_DEVICES'); print('chatter', flush=True)"
    # As vLLM's engine starts its workers.
    leaves_child = (
        "sh = subprocess.Popen('sleep 100 & echo $!; wait', shell=True, stdout=subprocess.PIPE)\n"
        "found = int(sh.stdout.readline())"
    )
    ended = toy.run(
        execute,
        toy.job({"none": visible, "child": leaves_child}, gpus=0),
        toy.job({"both": visible}, gpus=1.5),
        toy.job({"idle": IDLE, "retried": DIES_WITH_THE_IDLE_ONE}, gpus=0.5, workers=2, cpus=1),
    )
    children = ended.pop("child"), ended.pop("idle")
    assert ended == {"none": "", "both": "0,1", "retried": "done"}
    assert "chatter" not in capfd.readouterr().out
    for child in children:
        if Version(version("ray")) >= Version("2.61"):
            wait_for(partial(has_ended, child), 60)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    monkeypatch.setattr(on_ray, "_releases", lambda: "lm-eval-reasoning 0.0")
    assert "Install the same" in toy.run(execute, toy.job({"other": ""}))["other"]

    monkeypatch.setattr("ray.nodes", list)
    with pytest.raises(UserError, match="dropped out"):
        toy.run(execute, toy.job({"waiting": ""}, cpus=99))


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    ("flag", "variable", "message"),
    [
        ("local", "", "joins a running cluster"),
        ("auto", "local", "joins a running cluster"),
        ("head", "", "HOST:PORT"),
        ("auto", "http://127.0.0.1:8265", "HOST:PORT"),
        ("ray://127.0.0.1:10001", "", "on a node of the cluster"),
    ],
)
def test_an_address_that_is_no_head_never_reaches_ray(monkeypatch, flag, variable, message):
    pytest.importorskip("ray")
    from lm_eval_reasoning.runs.grid.on_ray import run_on_ray

    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was asked"))
    monkeypatch.setenv("RAY_ADDRESS", variable)
    with pytest.raises(UserError, match=message):
        run_on_ray(flag, None, [], None, None)


def test_a_kill_for_lack_of_memory_is_named():
    errors = pytest.importorskip("ray.exceptions")
    from lm_eval_reasoning.runs.grid.on_ray import why_lost

    text = "Task was killed.\nTo disable this, set `RAY_memory_monitor_refresh_ms` to zero."
    assert "ran out of memory" in why_lost(errors.OutOfMemoryError(text))


@pytest.mark.parametrize("name", ["romqa_open", "romqa_closed", "nli4ct_test"])
def test_shards_hold_each_document_once_and_cut_no_cluster(name):
    from lm_eval_reasoning.plugin.cells.shards import split
    from lm_eval_reasoning.plugin.launch import load_tasks

    tasks = load_tasks([name], {"data": "sample"})
    shards = [sorted(shard[name]) for shard in split(tasks, None, 1)]
    task = tasks[name]
    assert sorted(n for shard in shards for n in shard) == list(range(len(task.eval_docs)))
    clusters = [task.cluster(doc) for doc in task.eval_docs]
    assert 1 < len(shards) == len(set(clusters)) < len(clusters)
    assert all(len({clusters[n] for n in shard}) == 1 for shard in shards)


@pytest.fixture
def slurm(monkeypatch):
    """submitit's local executor, unless LM_EVAL_REASONING_TEST_SLURM=1 allows real jobs."""
    submitit = pytest.importorskip("submitit")
    from lm_eval_reasoning.runs.grid import on_slurm

    def local_executor(job, options, folder):
        executor = submitit.LocalExecutor(folder)
        executor.update_parameters(timeout_min=20)
        return executor

    if not IS_SLURM_REAL:
        monkeypatch.setattr(on_slurm, "executor_for", local_executor)
        monkeypatch.setattr(on_slurm, "queued", lambda: None)
    return on_slurm


def test_slurm_jobs_give_the_local_results_and_save_no_key(study, server, slurm):
    server.entry["model_args"]["header"] = {"Authorization": f"Bearer {KEY}"}
    # This server cannot score a text.
    server.entry["tasks"] = ["sums", "entailmentbank_qa"]
    study.write(models=[server.entry], slurm={"time": "0:20:00"})
    assert study.run("--slurm") == 1
    assert server.keys == {f"Bearer {KEY}"}
    assert not [f for f in Path("out").rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]
    assert study.run(output="local") == 1
    assert study.cells() == study.cells("local")
    assert len(study.outcomes()) == 1
    assert study.outcomes() == study.outcomes("local")


HANGS_ONCE = """
if not Path("hung").exists():
    Path("pid").write_text(str(os.getpid()))
    Path("hung").write_text(os.environ.get("SLURM_JOB_ID", "local"))
    time.sleep(600)
found = "resumed"
"""


def preempt_local_job(_, wait_for):
    """Slurm sends SIGTERM to each of a job's processes, and the other signal some time later."""
    worker = psutil.Process(int(Path("pid").read_text()))
    job = worker.parent().parent()
    for process in (worker, worker.parent(), job):
        process.terminate()
    (log,) = Path("out/slurm").glob("*.err")
    wait_for(lambda: "Waiting for Slurm" in log.read_text())
    job.send_signal(signal.SIGUSR2)


INTERRUPTIONS = {
    "requeue": lambda job, _: subprocess.run(["scontrol", "requeue", job], check=True),
    "signal": lambda job, _: subprocess.run(["scancel", "--signal=USR2", job], check=True),
    # The signal comes 90 seconds before the end.
    "time_limit": lambda *_: None,
}


@pytest.mark.parametrize("way", INTERRUPTIONS if IS_SLURM_REAL else ["local"])
def test_a_requeued_job_runs_only_the_cell_that_it_was_in(toy, slurm, wait_for, way):
    cells = {"done": "found = 1", "failed": "1 / 0", "hung": HANGS_ONCE, "later": "found = 2"}
    options = {"time": 3 if way == "time_limit" else 20, "ntasks": 2, "overcommit": True}

    def interrupt():
        wait_for(lambda: Path("hung").exists() and Path("hung").read_text())
        INTERRUPTIONS.get(way, preempt_local_job)(Path("hung").read_text(), wait_for)

    with ThreadPoolExecutor(1) as pool:
        interrupted = pool.submit(interrupt)
        ended = toy.run(partial(slurm.run_on_slurm, options), toy.job(cells))
    interrupted.result()
    assert "ZeroDivisionError" in ended.pop("failed")
    assert ended == {"done": 1, "hung": "resumed", "later": 2}
    assert Path("begun").read_text().split() == ["done", "failed", "hung", "hung", "later"]


def test_a_job_gets_the_keys_and_not_the_allocation_that_it_is_sent_from(toy, slurm, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "999")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "999999")
    monkeypatch.setenv("SLURM_CONF", os.environ.get("SLURM_CONF", "/etc/slurm/slurm.conf"))
    program = f"found = [{KEY!r}, 'SLURM_MEM_PER_CPU' in os.environ, 'SLURM_CONF' in os.environ]"
    ended = toy.run(partial(slurm.run_on_slurm, {}), toy.job({"a": program}), keys=(KEY,))
    assert ended == {"a": [KEY, False, True]}


def test_a_job_that_slurm_gave_no_environment_says_so(toy, slurm, monkeypatch):
    def run_at_once(submission):
        del os.environ["LM_EVAL_REASONING_KEYS"]
        submission()
        return SimpleNamespace(
            job_id="1", paths=SimpleNamespace(stdout="", result_pickle=Path("result"))
        )

    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(slurm, "executor_for", lambda *_: SimpleNamespace(submit=run_at_once))
    ended = toy.run(partial(slurm.run_on_slurm, {}), toy.job({"a": repr(KEY)}), keys=(KEY,))
    assert "export" in ended["a"] and not Path("begun").exists()


def test_the_result_of_an_earlier_job_with_its_number_does_not_end_a_job(toy, slurm, monkeypatch):
    def submit(submission):
        job = toy.job({"a": "found = 1"})
        finish = partial(toy.Session(submission.context.output).evaluate, job.cells[0])
        looks = iter([lambda: None, finish])
        clock = SimpleNamespace(monotonic=int, sleep=lambda _: next(looks)())
        monkeypatch.setattr(slurm, "time", clock)
        return SimpleNamespace(job_id="1", paths=SimpleNamespace(stdout="", result_pickle=stale))

    (stale := Path("1_0_result.pkl")).touch()
    monkeypatch.setattr(slurm, "executor_for", lambda *_: SimpleNamespace(submit=submit))
    assert toy.run(partial(slurm.run_on_slurm, {}), toy.job({"a": ""})) == {"a": 1}


def test_slurm_options_reach_the_script(tmp_path, monkeypatch):
    pytest.importorskip("submitit")
    from lm_eval_reasoning.runs.grid.on_slurm import executor_for, minutes
    from lm_eval_reasoning.runs.grid.spec import Resources
    from lm_eval_reasoning.runs.grid.work import Job

    monkeypatch.setattr("shutil.which", str)
    job = Job(name="a b", key="k", resources=Resources(gpus=2, cpus=8), training=None, cells=[])
    options = {"partition": "big", "mem_per_cpu": "4G", "time": "1-02:30", "setup": "module load x"}
    options |= {"dependency": "afterok:7", "job_name": "mine"}
    script = executor_for(job, options, tmp_path)._make_submission_file_text("run", "id")
    for flag in (
        "partition=big",
        "mem-per-cpu=4G",
        "time=1590",
        "gpus-per-node=2",
        "cpus-per-task=8",
        "dependency=singleton,afterok:7",
        "requeue",
    ):
        assert f"#SBATCH --{flag}\n" in script
    assert "\nmodule load x\n" in script
    assert script.count("--job-name=") == script.count("--job-name=mine-") == 1
    assert " --nodes=1 --ntasks=1 --cpus-per-task=8 run\n" in script
    once = executor_for(job, {"no_requeue": True}, tmp_path)._make_submission_file_text("run", "id")
    assert "--requeue" not in once
    for refused in ({"array": "1-3"}, {"clusters": "other"}, {"signal": "USR1@60"}):
        with pytest.raises(UserError, match=f"slurm's {next(iter(refused))}"):
            executor_for(job, refused, tmp_path)
    with pytest.raises(UserError, match="%t"):
        executor_for(job, {}, tmp_path / "50%train")
    assert [minutes(limit) for limit in (90, "1:30", "4:00:00", "2-12")] == [90, 2, 240, 3600]
    with pytest.raises(UserError, match="HH:MM:SS"):
        minutes("4h")
