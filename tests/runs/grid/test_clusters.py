import os
import secrets
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from lm_eval_reasoning.errors import UserError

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
def two_nodes(monkeypatch, free_port):
    """A head and a second node, on loopback, with one CPU each."""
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
    try:
        with monkeypatch.context() as patch:
            patch.setenv("WHILE_SCORING", MEET)
            for name in ("head", "doomed"):
                patch.setenv("NODE", name)
                ports = {f"{use}_port": free_port() for use in AGENT_PORTS}
                node = cluster.add_node(
                    node_ip_address="127.0.0.1", include_dashboard=False, no_monitor=True, **ports
                )
        yield SimpleNamespace(address=cluster.address, doomed=node)
    finally:
        cluster.shutdown()
        for node in begun:  # one that failed to start is not in the cluster
            node.kill_all_processes(check_alive=False)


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


def test_slurm_jobs_give_the_local_results_and_save_no_key(study, server, monkeypatch):
    """On submitit's local executor, unless LM_EVAL_REASONING_TEST_SLURM=1 allows real jobs."""
    submitit = pytest.importorskip("submitit")
    from lm_eval_reasoning.runs.grid import on_slurm

    def local_executor(job, options, folder):
        executor = submitit.LocalExecutor(folder)
        executor.update_parameters(timeout_min=20)
        return executor

    if not os.environ.get("LM_EVAL_REASONING_TEST_SLURM"):
        monkeypatch.setattr(on_slurm, "executor_for", local_executor)
        monkeypatch.setattr(on_slurm, "queued", lambda: None)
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


def test_slurm_options_reach_the_script(tmp_path, monkeypatch):
    pytest.importorskip("submitit")
    from lm_eval_reasoning.runs.grid.on_slurm import executor_for, minutes
    from lm_eval_reasoning.runs.grid.spec import Resources
    from lm_eval_reasoning.runs.grid.work import Job

    monkeypatch.setattr("shutil.which", str)
    job = Job(name="a b", key="k", resources=Resources(gpus=2, cpus=8), training=None, cells=[])
    options = {"partition": "big", "mem_per_cpu": "4G", "time": "1-02:30", "setup": "module load x"}
    script = executor_for(job, options, tmp_path)._make_submission_file_text("run", "id")
    for flag in (
        "partition=big",
        "mem-per-cpu=4G",
        "time=1590",
        "gpus-per-node=2",
        "cpus-per-task=8",
    ):
        assert f"#SBATCH --{flag}\n" in script
    assert "\nmodule load x\n" in script
    assert [minutes(limit) for limit in (90, "1:30", "4:00:00", "2-12")] == [90, 2, 240, 3600]
    with pytest.raises(UserError, match="HH:MM:SS"):
        minutes("4h")
