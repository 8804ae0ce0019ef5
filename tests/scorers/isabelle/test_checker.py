"""The protocol, against the replies that isabelle-client recorded from Isabelle's server.

The stand-in picks a reply by looking for words, so only the last test checks a proof.
"""

import asyncio
import json
import os
import select
import shutil
import subprocess
import sys
import time

import pytest

from lm_eval_reasoning.errors import MissingExtraError, UserError
from lm_eval_reasoning.scorers.isabelle import (
    Attempt,
    Checker,
    Verdict,
    check_proofs,
    pass_at,
    solved,
)
from lm_eval_reasoning.scorers.isabelle.prover import TACTICS

from .stand_in import failing, recorded, replaying_isabelle, success

STATEMENT = 'theorem t:\n  fixes x :: real\n  assumes "x = 1"\n  shows "x > 0"'
TWO_HOLES = 'proof -\n have "x = 1" using assms sledgehammer\n then show ?thesis sledgehammer\nqed'


@pytest.fixture
def isabelle(tmp_path):
    with replaying_isabelle(tmp_path) as server:

        def check(*completions, header=""):
            attempts = [Attempt(STATEMENT, completion, header) for completion in completions]
            return check_proofs(attempts, isabelle=str(server.command))

        server.check = check
        yield server


def test_verdicts_and_housekeeping(isabelle):
    isabelle.script = failing("by wrong") | {"by slow": success(consolidated=False, running=1)}
    verdicts = isabelle.check(
        "by simp", "by wrong", "by slow", "sorry", "by simp rare_command", "by simp"
    )
    assert [(verdict.status, verdict.reason[:22]) for verdict in verdicts] == [
        ("proved", ""),
        ("failed", "Failed to finish proof"),
        ("failed", "out of time"),
        ("refused", "`sorry` skips the proo"),
        ("refused", "`rare_command` is not "),
        ("proved", ""),
    ]
    assert sum(f"{STATEMENT}\nby simp\n\nthm_oracles t\n" in t for t in isabelle.theories) == 1
    assert not any("rare_command" in theory for theory in isabelle.theories)
    assert len(set(isabelle.files)) == len(isabelle.files)
    assert isabelle.commands.count("purge_theories") == len(isabelle.files) - 1
    assert (isabelle.commands[0], isabelle.commands[-1]) == ("session_start", "shutdown")
    assert not isabelle.files[0].parent.exists()


def test_a_proof_that_runs_out_of_time_is_cancelled_by_an_edit(isabelle):
    isabelle.script = {"by slow": success(consolidated=False, running=1)}
    assert isabelle.check("by slow") == [Verdict("failed", "out of time")]
    assert isabelle.edited[isabelle.files[-1]].split()[-2:] == ["begin", "end"]
    assert isabelle.options == ["headless_consolidate_delay=0.25"]


def test_one_isabelle_serves_every_batch_until_it_fails(isabelle):
    isabelle.script = {"by crash": b""}
    checker = Checker(isabelle=str(isabelle.command))
    proofs = ["<think>sorry</think>by simp", "by auto", "by crash", "by blast"]
    statuses = [checker.check([Attempt(STATEMENT, proof)])[0].status for proof in proofs]
    assert statuses == ["proved", "proved", "unchecked", "proved"]
    del checker
    assert [isabelle.commands.count(word) for word in ("session_start", "shutdown")] == [2, 2]


# Like Isabelle, it stays, and on SIGTERM ends a prover that has a process group of its own.
# Both hold the pipe `alive` open.
LASTING_SERVER = """#!/bin/bash
exec 3>"$(dirname "$0")/alive"
set -m; sleep 100 & set +m
trap "kill $!; exit" TERM
%s
wait
"""
OWNER = """
import sys
from lm_eval_reasoning.scorers.isabelle import Attempt, Checker, server
server.STOP_SECONDS = 0.2
checker = Checker(isabelle=sys.argv[1])
print(checker.check([Attempt(sys.argv[2], "by simp")])[0].status, flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("is_killed", [True, False])
def test_isabelle_and_its_provers_end_with_our_process(isabelle, tmp_path, is_killed):
    isabelle.command.write_text(LASTING_SERVER % isabelle.command.read_text().splitlines()[-1])
    os.mkfifo(tmp_path / "alive")
    command = [sys.executable, "-c", OWNER, isabelle.command, STATEMENT]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner,
        (tmp_path / "alive").open() as alive,
    ):
        assert owner.stdout.readline() == b"proved\n"
        assert not select.select([alive], [], [], 0)[0]
        owner.kill() if is_killed else owner.stdin.close()
        assert select.select([alive], [], [], 60)[0]
    deadline = time.monotonic() + 60
    while isabelle.files[0].parent.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_a_job_with_few_of_a_nodes_cores_checks_one_proof_at_a_time(isabelle, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    isabelle.check(*(f"by (simp add: rule{number})" for number in range(8)))
    last_three = ["use_theories", "use_theories", "purge_theories"]
    assert isabelle.commands[-25:-1] == last_three * 8


def test_a_header_that_runs_ml_never_reaches_isabelle(isabelle):
    with pytest.raises(UserError, match="`ML` can run ML"):
        isabelle.check("by simp", header=r"theory t imports Main begin ML \<open>1\<close>")
    assert not isabelle.commands


def test_each_hole_takes_the_first_tactic_that_closes_it(isabelle):
    isabelle.script = failing("thesis\nby auto", "thesis\nby simp")
    (verdict,) = isabelle.check(TWO_HOLES)
    assert verdict.proof == (
        'proof -\nhave "x = 1" using assms\nby auto\nthen show ?thesis\nby blast\nqed'
    )
    assert verdict.proof in isabelle.theories[-1]


def test_sledgehammer_comes_after_the_tactics(isabelle):
    isabelle.script = failing(*(f"by {tactic}\n" for tactic in TACTICS))
    assert isabelle.check("sledgehammer") == [Verdict("proved", proof="by fast")]
    tried = [theory.split('"x > 0"\n')[-1].split("\n")[0] for theory in isabelle.theories[4:]]
    assert tried[:12] == [*(f"by {tactic}" for tactic in TACTICS), "sledgehammer [timeout = 30]"]


def test_a_suggestion_alone_proves_nothing(isabelle):
    isabelle.script = failing("\nby ")
    assert isabelle.check(TWO_HOLES) == [Verdict("failed", "nothing closes hole 1 of 2")]


def test_a_broken_outline_costs_one_run(isabelle):
    isabelle.script = failing("qed")
    assert isabelle.check(TWO_HOLES)[0].status == "failed"
    assert sum("qed" in theory for theory in isabelle.theories) == 1


@pytest.mark.parametrize(
    ("words", "reply", "status"),
    [
        ("thm_oracles", lambda: success("oracles:\n    Pure.skip_proof"), "refused"),
        ("thm_oracles", lambda: success("oracles:\n    holds_by_evaluation"), "proved"),
        ("thm_oracles", lambda: recorded("use_theories"), "unchecked"),
        ("thm_oracles", lambda: success("oracles:", canceled=True), "unchecked"),
        ("by simp", lambda: b"", "unchecked"),
        ("by simp", lambda: recorded("use_theories")[:-50], "unchecked"),
        ("by simp", lambda: b'OK {"task":"1"}\nFAILED {"message":"Interrupt"}\n', "unchecked"),
        ("by simp", lambda: b'OK {"task":"1"}\nFINISHED {}\n', "unchecked"),
        ("by simp", lambda: recorded("unknown"), "unchecked"),
        ("sorry", lambda: recorded("use_theories.Fail"), "unchecked"),  # the bare statement
        ("Complex_Main", lambda: recorded("use_theories.Fail"), "unchecked"),
    ],
)
def test_trouble_with_isabelle_is_never_a_wrong_proof(isabelle, words, reply, status):
    isabelle.script = {words: reply()}
    assert isabelle.check("by simp")[0].status == status


@pytest.mark.parametrize("change", [("test-password", "other"), ("echo", "exit 1 #")])
def test_a_server_that_is_down(isabelle, change):
    isabelle.command.write_text(isabelle.command.read_text().replace(*change))
    assert [verdict.status for verdict in isabelle.check("by simp", "oops")] == [
        "unchecked",
        "refused",
    ]


def test_the_header_defines_functions_even_inside_an_event_loop(isabelle):
    async def check():
        header = '(* begin *)\ntheory t imports Main\nbegin\ndefinition "f = 1"\n'
        return isabelle.check("by simp", header=header)

    assert asyncio.run(check())[0].status == "proved"
    assert f'begin\n\ndefinition "f = 1"\n\n{STATEMENT}' in isabelle.theories[-1]


def test_mistakes_of_the_user(isabelle, monkeypatch, tmp_path):
    with pytest.raises(UserError, match="bin/isabelle"):
        check_proofs([], isabelle=str(tmp_path / "missing"))
    with pytest.raises(UserError, match="positive"):
        check_proofs([], step_seconds=0)
    with pytest.raises(UserError, match="theorem NAME"):
        check_proofs([Attempt('"1 = 1"', "by simp")])
    monkeypatch.setitem(sys.modules, "isabelle_client", None)
    with pytest.raises(MissingExtraError, match="'isabelle' extra"):
        isabelle.check("by simp")


def test_without_isabelle_every_minif2f_row_is_unchecked(shared, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    folder = shared / "data/deepseek-ai/DeepSeek-Math/evaluation/datasets/minif2f"
    rows = [
        json.loads(line) for file in folder.iterdir() for line in file.read_bytes().splitlines()
    ]
    verdicts = check_proofs(Attempt(r["formal_statement"], "by auto", r["header"]) for r in rows)
    assert [verdict.status for verdict in verdicts] == ["unchecked"] * 488


def test_pass_rates():
    proved, failed, refused, unchecked = map(Verdict, ["proved", "failed", "refused", "unchecked"])
    problems = [[proved, unchecked], [failed, proved], [refused, failed], [failed, failed]]
    assert (pass_at(1, problems).rate, pass_at(2, problems).rate) == (0.25, 0.5)
    assert solved([refused, unchecked]) is None
    count = pass_at(1, [[refused], [unchecked]])
    assert (count.rate, count.unchecked) == (None, 1)


@pytest.mark.skipif(not shutil.which("isabelle"), reason="needs Isabelle on PATH")
def test_real_isabelle():
    attempts = [
        Attempt(STATEMENT, "using assms by simp"),
        Attempt(STATEMENT, TWO_HOLES),
        Attempt(STATEMENT, "by simp"),
        Attempt(STATEMENT, 'proof - have "x = 1" by fact'),
        Attempt(STATEMENT, "using assms print_simpset by simp"),  # only in Isabelle's own table
        Attempt('theorem u: "(1::nat) = 2"', "sledgehammer"),
    ]
    statuses = [verdict.status for verdict in check_proofs(attempts, step_seconds=10)]
    assert statuses == ["proved", "proved", "failed", "failed", "refused", "failed"]
