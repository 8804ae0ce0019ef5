import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference values that lies beside the checkout."""
    if not SHARED.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI must have the reference data at {SHARED}")
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture
def shared_data(shared, monkeypatch):
    """Makes tasks read the public files from the shared folder."""
    monkeypatch.setenv("LM_EVAL_REASONING_DATA", str(shared / "data"))
    return shared / "data"


@pytest.fixture(scope="session")
def flan():
    """Stock `hf` with Flan-T5-small, loaded once for all tests."""
    from lm_eval.models.huggingface import HFLM

    return HFLM("google/flan-t5-small", device="cpu", batch_size=8)


@pytest.fixture(scope="session")
def smol():
    """Stock `hf` with a small chat model, loaded once for all tests."""
    from lm_eval.models.huggingface import HFLM

    return HFLM("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu", dtype="float32", batch_size=8)


@pytest.fixture(scope="session")
def evaluate():
    """`simple_evaluate`, without indexing the built-in tasks or describing the machine."""
    from lm_eval import evaluator

    from lm_eval_reasoning.plugin.launch import task_manager

    def run(model, tasks, metadata=None, include_path=None, **settings):
        tasks = [tasks] if isinstance(tasks, str) else tasks
        manager = task_manager(tasks, metadata, include_path)
        names = [name for pattern in tasks for name in manager.match_tasks([pattern])]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(evaluator, "add_env_info", lambda results: None)
            return evaluator.simple_evaluate(model, tasks=names, task_manager=manager, **settings)

    return run


@pytest.fixture(scope="session")
def scripted():
    """Makes a harness model that answers with `reply(prompt)` and keeps the requests it saw."""
    from lm_eval.api.model import LM

    class Scripted(LM):
        def __init__(self, reply=None, logprob=None):
            super().__init__()
            self.reply, self.logprob, self.seen = reply, logprob, []

        def generate_until(self, requests):
            self.seen += [request.args for request in requests]
            return [self.reply(request.args[0]) for request in requests]

        def loglikelihood(self, requests):
            self.seen += [request.args for request in requests]
            return [(self.logprob(*request.args), False) for request in requests]

        def loglikelihood_rolling(self, requests):
            raise NotImplementedError

    return Scripted
