"""A built wheel, in an environment that borrows this one's dependencies but not its plugin."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from fnmatch import filter as matching
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from lm_eval.tasks import TaskManager
from lm_eval.tasks._yaml_loader import load_yaml

from lm_eval_reasoning.plugin.launch import _OUR_STEMS
from lm_eval_reasoning.plugin.registry import MODELS
from lm_eval_reasoning.plugin.task_index import TASK_CONFIGS

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    venv.create(folder / "env", symlinks=True)
    (site,) = (folder / "env").glob("lib/*/site-packages")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def run(code, **variables):
        command = [folder / "env/bin/python", "-c", code]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    run.site = site
    return run


def test_the_wheel_holds_every_file_under_our_own_names(python):
    assert all(
        "lm_eval_reasoning" in p.name or p.name in ("dependencies.pth", "__pycache__")
        for p in python.site.iterdir()
    )
    for folder in ("scorers", "task_configs", "configs", "data/samples"):
        source = (ROOT / "lm_eval_reasoning" / folder).resolve()
        for file in source.rglob("[!_.]*.*"):
            if "__pycache__" not in file.parts:
                assert (
                    python.site / "lm_eval_reasoning" / folder / file.relative_to(source)
                ).exists()


def test_other_programs_import_only_the_hook(python):
    modules = python("import sys, json; print(json.dumps(list(sys.modules)))")
    assert [name for name in modules if "lm_eval" in name] == ["_lm_eval_reasoning_startup"]
    assert not {"torch", "numpy", "typing"} & {*modules}


def test_the_stock_harness_finds_every_task_and_model(python):
    found = python(
        "import json, lm_eval, lm_eval.models\n"
        "from lm_eval.api.registry import model_registry\n"
        "from lm_eval.tasks import TaskManager\n"
        "from lm_eval.tasks._index import TaskIndex\n"
        "files = TaskIndex._iter_yaml_files\n"
        "few = lambda root: [root / 'gsm8k/gsm8k.yaml'] if root.name == 'tasks' else files(root)\n"
        "TaskIndex._iter_yaml_files = staticmethod(few)\n"
        "index = TaskManager().task_index\n"
        "paths = {name: str(entry.yaml_path) for name, entry in index.items()}\n"
        "print(json.dumps([paths, list(model_registry.keys())]))"
    )
    paths, models = found
    # The harness skips a broken file in silence.
    configs = [load_yaml(path, resolve_func=False) for path in TASK_CONFIGS.rglob("*.yaml")]
    for name in (config.get("group") or config["task"] for config in configs):
        assert paths[name].startswith(str(python.site.resolve()))
    assert "gsm8k" in paths
    assert {"hf", "vllm", *MODELS} <= set(models)


def test_opting_out_and_registering_by_hand(python):
    code = (
        "import json, lm_eval.models, lm_eval_reasoning\n"
        "from lm_eval.api.registry import model_registry\n"
        "before = 'rag' in model_registry\n"
        "lm_eval_reasoning.register(), lm_eval_reasoning.register()\n"
        "print(json.dumps([before, 'rag' in model_registry]))"
    )
    assert python(code, LM_EVAL_REASONING_DISABLE="1") == [False, True]


def test_no_name_of_ours_shadows_a_built_in_one_or_matches_its_wildcards():
    ours = TaskManager(include_path=TASK_CONFIGS, include_defaults=False).all_tasks
    folder = Path(sys.modules["lm_eval.tasks"].__file__).parent
    built_in = TaskManager(include_path=folder, include_defaults=False).all_tasks
    assert not {*ours} & {*built_in}
    assert not [name for name in built_in if name.startswith(_OUR_STEMS)]
    for wildcard in ("minerva_math*", "hendrycks_math*", "gsm8k*", "mmlu*"):
        assert not matching(ours, wildcard)
