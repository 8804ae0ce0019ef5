import signal
import subprocess
import sys

from lm_eval_reasoning.runs.processes import starting_workers


def test_ctrl_c_reaches_the_command_and_no_worker_that_is_starting():
    interrupted = "import os, signal; signal.signal(2, signal.SIG_DFL); os.kill(os.getpid(), 2)"
    command = [sys.executable, "-S", "-c", interrupted]
    with starting_workers():
        assert subprocess.run(command).returncode == 0
    assert subprocess.run(command).returncode == -signal.SIGINT
