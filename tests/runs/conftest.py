import time

import pytest


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait
