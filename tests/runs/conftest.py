import io
import time

import pytest

from lm_eval_reasoning import files


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture
def notices(monkeypatch):
    """What a waiting run says. Polling `capsys` can lose what another thread writes meanwhile."""
    said = io.StringIO()
    monkeypatch.setattr(files, "print", lambda text, file: said.write(text), raising=False)
    return said
