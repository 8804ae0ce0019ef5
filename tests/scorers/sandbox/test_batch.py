import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.sandbox import WarmParents, require_sandbox, run_programs

BAD = {
    "while True: pass": "time",
    "import time; time.sleep(999)": "time",
    "import signal\nsignal.pthread_sigmask(0, signal.valid_signals())\nwhile True: pass": "time",
    "x = bytearray(2 << 30)": "memory",
    "x = []\nwhile True: x.append(bytes(50 << 20))": "memory",
    "while True: print('x' * 999)": "output",
    "open('big', 'wb').write(bytes(2 << 20))": "output",
    "for i in range(10**9): open(str(i), 'w').close()": "output",
    "import os\nwhile True: os.mkdir('d'); os.chdir('d')": "output",
    "import sys; sys.exit(3)": "error",
    "raise KeyboardInterrupt": "error",
    "def f(): f()\nf()": "error",
    "def broken(:": "error",
    "print('\0')": "error",
    "print('\ud800')": "error",
    "input()": "error",
    "import ctypes; ctypes.string_at(0)": "crash",
    "import os; os.abort()": "crash",
    "import os; os._exit(0)": "crash",
}


@pytest.fixture
def temp_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def processes_using(folder):
    """The sandbox's processes carry their temporary folder on their command line."""
    everyone = psutil.process_iter(["cmdline"])
    return [p for p in everyone if json.dumps(str(folder)) in " ".join(p.info["cmdline"] or [])]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_bad_programs_spoil_no_good_one_and_leave_nothing(temp_folder):
    programs = [each for i, bad in enumerate(BAD) for each in (bad, f"print({i} * 2)")]
    results = run_programs(programs, timeout=1)
    assert dict(zip(BAD, (result.status for result in results[::2]), strict=True)) == BAD
    assert [(result.status, result.stdout) for result in results[1::2]] == [
        ("ok", f"{i * 2}\n") for i in range(len(BAD))
    ]
    assert max(len(result.stdout) for result in results) <= 4096
    assert not list(temp_folder.iterdir())
    assert not processes_using(temp_folder)


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_batch_leaves_nothing(tmp_path, interruption):
    script = """
import signal
from lm_eval_reasoning.scorers.sandbox import run_programs
signal.signal(signal.SIGINT, signal.default_int_handler)
run_programs([f"open('running', 'w'); import time; time.sleep(999 + {i})" for i in range(9)], 999)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as caller:
        try:
            wait_until(lambda: list(tmp_path.glob("*/running")))
            assert len(processes_using(tmp_path)) >= 3
        finally:
            os.killpg(caller.pid, interruption)  # a terminal signals the whole group
        caller.wait()
        if interruption == signal.SIGKILL:
            wait_until(lambda: not processes_using(tmp_path))
        else:
            assert not processes_using(tmp_path)
            assert caller.stderr.read().endswith(b"KeyboardInterrupt\n")
    assert not list(tmp_path.iterdir())


def test_a_stopped_sandbox_raises_instead_of_failing_the_program(temp_folder):
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(run_programs, ["open('running', 'w'); import time; time.sleep(99)"], 99)
        wait_until(lambda: list(temp_folder.glob("*/running")))
        (parent,) = [p for p in processes_using(temp_folder) if p.ppid() == os.getpid()]
        parent.children()[0].terminate()
        with pytest.raises(RuntimeError, match="stopped from outside"):
            batch.result()
    assert not list(temp_folder.iterdir())


def test_warm_parents_serve_many_batches_and_end_with_their_owner(temp_folder):
    program = "import math, os; print(math.pi > 3, os.listdir()); math.pi = 0; open('left', 'w')"
    parents = WarmParents()
    parents.start("plain")
    wait_until(lambda: processes_using(temp_folder))
    (parent,) = processes_using(temp_folder)
    endless, first = run_programs(["while True: pass", program], 0.1, parents=parents)
    (second,) = run_programs([program], evaluate="6 * 7", parents=parents)
    assert (endless.status, first.value, second.value) == ("time", None, "42")
    assert first.stdout == second.stdout == "True []\n"
    assert processes_using(temp_folder) == [parent]
    assert not list(temp_folder.iterdir())
    del parents
    assert not processes_using(temp_folder)


def test_a_warm_parent_that_was_killed_is_replaced(temp_folder):
    parents = WarmParents()
    require_sandbox(parents)
    (parent,) = processes_using(temp_folder)
    parent.kill()
    wait_until(lambda: parent.status() == psutil.STATUS_ZOMBIE)
    assert run_programs(["print(1)"], parents=parents)[0].stdout == "1\n"
    parents.close()
    assert not processes_using(temp_folder)


def test_time_without_a_core_is_not_charged(temp_folder):
    program = (
        "import os, time\nopen(f'{os.getpid()}.pid', 'w')\n"
        "while time.process_time() < 0.3: pass\nprint('done')"
    )
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(run_programs, [program], 0.6)
        wait_until(lambda: batch.done() or list(temp_folder.glob("*/*.pid")))
        for file in temp_folder.glob("*/*.pid"):
            os.kill(int(file.stem), signal.SIGSTOP)
            time.sleep(1)
            os.kill(int(file.stem), signal.SIGCONT)
        assert batch.result()[0].stdout == "done\n"


def test_programs_leave_each_other_nothing():
    program = (
        "import builtins, math, os\nprint(math.pi > 3, hasattr(builtins, 'x'), os.listdir())\n"
        "math.pi = builtins.x = 0; open('left', 'w'); os.mkdir('too')  # "
    )
    results = run_programs([f"{program}{i}" for i in range(2 * os.cpu_count() + 1)])
    assert {result.stdout for result in results} == {"True False []\n"}


def test_no_earlier_program_or_result_is_in_memory(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    search = (
        "import sys\nframe, seen = sys._getframe().f_back, ''\n"
        "while frame: seen += repr(frame.f_locals); frame = frame.f_back\n"
        "print('first-' + 'program' in seen, 'second-' + 'program' in seen)  # second-program"
    )
    assert run_programs(["print('first-program')", search])[1].stdout == "False True\n"


def test_identical_programs_run_once_and_all_cores_are_used():
    cores = len(os.sched_getaffinity(0))
    program = "import os, time; time.sleep(0.2); print(os.getpid(), os.getppid())  # "
    results = run_programs([f"{program}{i}" for i in range(4 * cores)] * 2)
    children, supervisors = zip(*(result.stdout.split() for result in results), strict=True)
    assert (len(set(children)), len(set(supervisors))) == (4 * cores, cores)


def test_results_repeat_from_any_thread():
    programs = [
        "import random; print(random.random(), {*'abcdefgh'}, hash('a'))",
        "import numpy, sympy\nfrom numpy import random\n"
        "print(random.rand(), random.default_rng().random(), sympy.randprime(1, 10**9),"
        " hash(sympy.Dummy()))",
    ]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run_programs, [programs, programs[::-1]])
    assert first == second[::-1]
    assert [result.status for result in first] == ["ok", "ok"]


def test_ordinary_python_works():
    expected = {
        "import math\ndef f(): return math.isqrt(49)\nprint(f())": "7",
        "def f(): return [k * i for i in range(2)]\nk = 3\nprint(f())": "[0, 3]",
        "if __name__ == '__main__': print('π ≈ 3')": "π ≈ 3",
        "import dataclasses as d\n@d.dataclass\nclass P: x: 'int'\nprint(P(1))": "P(x=1)",
        "print(1); exit(); print(2)": "1",
        "import sys; print(1); sys.stdout.close()": "1",
        "import sys; print('noise' * 10**6, file=sys.stderr); print(2)": "2",
        "print(len(str(2**20000)))": "6021",
        "import hashlib, lzma, sqlite3; print(hashlib.md5().hexdigest()[:4])": "d41d",
        "import numpy as np; print(np.linalg.inv(2 * np.eye(200)).sum())": "100.0",
        "from sympy import *\nfrom sympy.abc import x\nprint(limit(sin(x) / x, x, 0))": "1",
        "import sympy as s; print(s.lambdify(s.S('x'), s.S('exp(x)'))(0))": "1.0",
        "from scipy.optimize import linprog; print(linprog([1], bounds=[(2, 3)]).fun)": "2.0",
    }
    results = run_programs(expected, timeout=60)
    assert [(r.status, r.stdout.strip()) for r in results] == [("ok", v) for v in expected.values()]


def test_values_are_written_as_a_person_would():
    expected = {
        "v = 0.1 + 0.2": "0.3",
        "v = 17.999999999999996": "18.0",
        "v = 1 / 3": "0.3333333333333333",
        "v = 1234567890.5": "1234567890.5",
        "v = 1e15 + 1": "1000000000000001.0",
        "v = 2 + 0j": "2.0",
        "v = 0": "0",
        "v = None": None,
        "v = 'a\\0b'": "a\0b",
        "v = 5; 1 / 0": "5",
        "from fractions import Fraction; v = (Fraction(1, 2), {2, 1})": "(1/2, {1, 2})",
        "import numpy as np; v = [np.float64(1.5), np.arange(2)]": "[1.5, [0, 1]]",
        "v = [2, 1]": "2, 1",
        "v = [{'x': 5}]": "5",
        "v = {}": "",
        "import sympy as s; v = {s.pi: s.sqrt(8), 1: s.Float(2)}": "(2*sqrt(2), 2.0)",
    }
    results = run_programs(expected, evaluate="v")
    assert dict(zip(expected, (result.value for result in results), strict=True)) == expected


def test_a_forged_report_is_only_text():
    forge = "import os\nfor n in range(3, 30):\n try: os.write(n, %r)\n except OSError: pass\n"
    reports = [b"\x80\x04K\x01.", b"!no sandbox", b"time\0"]
    results = run_programs([forge % report + "os._exit(0)" for report in reports])
    assert {result.status for result in results} == {"crash"}


def test_refuses_on_another_system(monkeypatch):
    require_sandbox()
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(UserError, match=r"darwin.*--predict_only.*rescore"):
        require_sandbox()


@pytest.mark.parametrize("missing", ["landlock_create_ruleset", "landlock_restrict_self", "prctl"])
def test_refuses_on_a_kernel_that_cannot_confine(tmp_path, missing):
    """A filter of the test's own makes the kernel answer as one without the call does."""
    script = f"""
from lm_eval_reasoning.scorers.sandbox import run_programs
from lm_eval_reasoning.scorers.sandbox.parent import kernel, seccomp as s
s.instructions = lambda machine: [
    (s.LOAD, 0, 0, s.NUMBER_OFFSET),
    (s.IF_EQUAL, 0, 1, kernel.numbers()[{missing!r}]),
    (s.RETURN, 0, 0, s.FAIL_WITH | 38),
    (s.RETURN, 0, 0, s.ALLOW),
]
kernel.call("prctl", kernel.PR_SET_NO_NEW_PRIVS, 1)
s.Filter().apply()
run_programs(["open('{tmp_path}/escaped', 'w')"])
"""
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    message = run.stderr.decode().splitlines()[-1]
    assert all(part in message for part in ("UserError", missing, "--predict_only", "rescore"))
    assert not list(tmp_path.iterdir())


def test_mistaken_arguments():
    assert run_programs([]) == []
    with pytest.raises(UserError, match="list of programs"):
        run_programs("print(1)")
    with pytest.raises(UserError, match="positive"):
        run_programs(["print(1)"], timeout=0)


def test_program_of_thoughts_programs_give_their_recorded_values(shared):
    file = shared / "data/TIGER-AI-Lab/Program-of-Thoughts/outputs/gsm8K_s0_e-1_11_17_10_20.jsonl"
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    rows = [row for row in rows if row.get("executed") is not None]
    results = run_programs([row["generated"][0] for row in rows], evaluate="float(ans)")
    differing = {
        row["generated"][0].partition("\n")[0]: result.error.partition(":")[0] or result.status
        for row, result in zip(rows, results, strict=True)
        if result.value is None or float(result.value) != pytest.approx(row["executed"], rel=1e-12)
    }
    assert len(rows) == 1295
    # This one makes 40 million steps, which a fast core finishes in time.
    assert differing.pop("total_cards = 341", "time") == "time"
    # This one's `ans` is a pair, and the record has its first item.
    assert differing == {"num_blue_shoeboxes = 7": "TypeError"}
