import json
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from scipy import stats

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.runs.report import build
from lm_eval_reasoning.runs.report.plots import board_charts


def right(count, of=40):
    return [1.0] * count + [0.0] * (of - count)


def by_system(rows):
    return {row["system"]: row for row in rows}


def test_ranks_intervals_and_corrected_tests(write_run, report, tmp_path):
    for name, count in (("weak", 10), ("best", 30), ("close", 24)):
        write_run(name, right(count))
    rows = report()
    assert [(r["system"], r["rank"], r["verdict"]) for r in rows] == [
        ("best", 1, "leader"),
        ("close", 2, "worse"),
        ("weak", 3, "worse"),
    ]
    best, close, weak = rows
    expected = stats.binomtest(30, 40).proportion_ci()
    assert (best["value"], best["low"], best["high"]) == pytest.approx((0.75, *expected))
    assert (close["difference"], close["p"]) == pytest.approx((-0.15, stats.binomtest(0, 6).pvalue))
    # The family has three pairs, and this is the least of its p-values.
    assert weak["p_holm"] == pytest.approx(3 * stats.binomtest(0, 20).pvalue)
    table = (tmp_path / "leaderboard.md").read_text()
    assert "| best | **75.0 [58.8, 87.3]** |\n| close | 60.0† [43.3, 75.1] |" in table


def test_a_difference_that_the_correction_removes(write_run, report):
    for name, count in (("a", 30), ("b", 24), ("c", 29)):
        write_run(name, right(count))
    row = by_system(report())["b"]
    assert (row["p"], row["p_holm"], row["verdict"]) == (1 / 32, 3 / 32, "unclear")


@pytest.mark.parametrize(("direction", "ranks"), [(False, [2, 1]), (None, ["", ""])])
def test_direction(write_run, report, direction, ranks):
    for name, count in (("high", 30), ("low", 10)):
        write_run(
            name, right(count), edit=lambda s: s["higher_is_better"]["quiz"].update(acc=direction)
        )
    rows = by_system(report())
    assert [rows["high"]["rank"], rows["low"]["rank"]] == ranks


def test_without_a_log_there_is_an_interval_and_no_test(write_run, report):
    write_run("logged", right(30))
    write_run("bare", right(0), log=False)
    row = by_system(report())["bare"]
    assert (row["rank"], row["verdict"], row["p"], row["notes"]) == (
        2,
        "untested",
        "",
        "no sample log",
    )
    assert (row["low"], row["high"]) == pytest.approx(tuple(stats.binomtest(0, 40).proportion_ci()))


@pytest.mark.parametrize(
    "edit",
    [
        lambda saved: saved["results"]["quiz"].update({"acc,none": 0.51}),
        lambda saved: saved["configs"]["quiz"]["metric_list"][0].update(aggregation="median"),
    ],
)
def test_a_score_that_is_not_the_mean_of_its_rows_is_not_tested(write_run, report, edit):
    write_run("a", [0.9] * 40, edit=edit)
    write_run("b", [0.1] * 40, edit=edit)
    assert {row["p"] for row in report()} == {""}


@pytest.mark.parametrize(
    ("changes", "marks"),
    [
        ({"edit": lambda s: s["versions"].update(quiz=2)}, ["version 1", "version 2"]),
        ({"edit": lambda s: s["configs"]["quiz"].update(test_split="dev")}, ["dataset "] * 2),
        ({"row": lambda n: {"doc": {"question": f"Another {n}"}}}, ["documents "] * 2),
        ({"row": lambda n: {"doc_id": n + 1}}, ["documents "] * 2),
        (
            {"edit": lambda s: s["n-samples"]["quiz"].update(original=900), "limit": 40},
            ["", "40 of 900 documents"],
        ),
    ],
)
def test_other_documents_or_versions_are_never_ranked_together(write_run, report, changes, marks):
    write_run("a", right(30))
    write_run("b", right(10), **changes)
    rows = report()
    assert [row["rank"] for row in rows] == ["", ""]
    assert rows[0]["marks"] != rows[1]["marks"]
    assert all(row["marks"].startswith(mark) for row, mark in zip(rows, marks, strict=True))


def test_seeds_are_one_system_and_settings_are_not(write_run, report):
    for seed, count in ((1, 20), (2, 24), (3, 28)):
        write_run("m", right(count), torch_seed=seed, arguments={"batch_size": seed})
    write_run("m", right(18), arguments={"revision": "step1"})
    seeded, other = report()
    assert (seeded["system"], other["system"]) == ("m", "m (revision=step1)")
    assert (seeded["seeds"], seeded["value"], seeded["seed_sd"]) == pytest.approx((3, 0.6, 0.1))
    over_seeds = stats.ttest_1samp([0.5, 0.6, 0.7], 0).confidence_interval()
    assert seeded["low"] < over_seeds.low
    assert (other["test"], other["verdict"]) == ("t", "unclear")


def test_a_repeat_is_named_and_a_changed_score_is_kept(write_run, report, capsys):
    first = write_run("m", right(20))
    write_run("m", right(20))
    write_run("m", right(21))
    names = ["m (run=2027-01-01T00-00-02)", "m (run=2027-01-01T00-00-01)"]
    assert [row["system"] for row in report()] == names
    assert f"{first.name}: Skipped for quiz" in capsys.readouterr().err


def test_rescored_seeds_are_averaged_apart_from_the_originals(write_run, report):
    for seed, before, after in ((1, 20, 20), (2, 24, 28)):
        write_run("m", right(before), torch_seed=seed)
        write_run("m", right(after), torch_seed=seed, edit=lambda saved: saved.update(rescored={}))
    found = {row["system"]: (row["seeds"], row["value"]) for row in report()}
    assert found == {"m (rescored)": (2, 0.6), "m": (2, 0.55)}


def test_a_cell_that_ended_after_its_command_counts(write_grid, report, tmp_path):
    write_grid()
    manifest = tmp_path / "grid.json"
    manifest.write_text(manifest.read_text().replace('"done"', '"pending"'))
    done, _ = report()
    assert (done["seeds"], done["value"]) == (2, 0.7)


@pytest.mark.parametrize(("room", "named"), [(500, "TMPDIR"), (15000, "index.html")])
def test_a_full_disk_keeps_the_last_report(write_run, report, tmp_path, capsys, room, named):
    write_run("a", right(30))
    before = report()
    write_run("b", right(20))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status = main(["report", str(tmp_path)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, named in capsys.readouterr().err) == (2, True)
    assert len((tmp_path / "leaderboard.csv").read_text().splitlines()) == 1 + len(before)
    assert not list(tmp_path.glob(".*.partial"))


# Says when it has read the logs, and then waits for a line.
PAUSED_REPORT = """
import sys
from lm_eval_reasoning.cli import main
from lm_eval_reasoning.runs.report import build
stock = build.boards_of
build.boards_of = lambda *given: (print(flush=True), input(), stock(*given))[-1]
sys.exit(main(["report", sys.argv[1]]))
"""


@pytest.fixture
def paused_report(write_run, tmp_path, tmp_path_factory):
    write_run("a", right(30))
    temporary = tmp_path_factory.mktemp("temporary")
    with subprocess.Popen(
        [sys.executable, "-c", PAUSED_REPORT, tmp_path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(temporary)},
    ) as process:
        assert process.stdout.readline()
        yield process, temporary
        process.kill()


def test_a_killed_report_leaves_no_texts_and_no_lock(paused_report, report, wait_for):
    process, temporary = paused_report
    assert list(temporary.glob("lm-eval-report-*/0"))
    process.kill()
    wait_for(lambda: not list(temporary.glob("lm-eval-report-*")))
    assert len(report()) == 1


def test_a_slow_report_does_not_replace_a_later_one(
    paused_report, write_run, report, notices, wait_for
):
    write_run("b", right(20))
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(report)
        wait_for(lambda: later.done() or "Another report" in notices.getvalue())
        paused_report[0].communicate(b"\n")
    assert paused_report[0].returncode == 0
    assert len(later.result()) == 2
    assert len(Path(paused_report[0].args[-1], "leaderboard.csv").read_text().splitlines()) == 3


def test_a_log_of_a_later_release_is_named(write_run, read):
    write_run("a", right(30), row=lambda _: {"trace": {"format": 99}})
    (note,) = read().folder.notes
    assert "it has format 99, and this release reads up to format 1. Upgrade" in note.text


def test_score_against_k(write_run, read):
    for retriever in ("bm25", "dense"):
        for k in (10, 1, 5):
            write_run("m", right(k + len(retriever)), arguments={"retriever": retriever, "k": k})
    (chart,) = board_charts(read().boards[0])
    curves = {s.name: {k: point.value for k, point in s.points.items()} for s in chart.series}
    assert curves == {
        "m (retriever=bm25)": {1: 5 / 40, 5: 9 / 40, 10: 14 / 40},
        "m (retriever=dense)": {1: 6 / 40, 5: 10 / 40, 10: 15 / 40},
    }


def test_a_grid(write_grid, report, read):
    write_grid()
    done, failed = report()
    assert (done["system"], done["seeds"], done["value"]) == ("tuned (lr=0.1)", 2, 0.7)
    assert (failed["system"], failed["status"]) == ("tuned (lr=0.1), seed 2", "failed")
    found = read()
    ((path, why),) = found.folder.notes
    assert path.startswith("stale/results_") and "stale" in why
    loss, dev = found.training
    assert [line.points[2].value for line in loss.series] == [1, 0.5]
    assert [line.points[2].value for line in dev.series] == [0.6, 0.8]


def test_damaged_and_foreign_files_are_named_and_skipped(write_run, report, tmp_path, capsys):
    write_run("whole", right(30))
    cut = write_run("cut", right(20), folder="a")
    cut.write_bytes(cut.read_bytes()[:100])
    for name, keep in (("torn", lambda t: t[:-20]), ("short", lambda t: t[t.index("\n") + 1 :])):
        write_run(name, right(len(name)), folder=name)
        (log,) = (tmp_path / name).glob("samples_*")
        log.write_text(keep(log.read_text()))
    foreign = {"list.json": "[]", "results.json": '{"results": [1]}', "blame.json": "{}"}
    for name, text in (foreign | {"grid.json": "{", "deep.json": "[" * 10**5}).items():
        (tmp_path / name[0]).mkdir(exist_ok=True)
        (tmp_path / name[0] / name).write_text(text)
    write_run("unfinished", right(40), folder=".batch")
    verdicts = {row["system"]: row["verdict"] for row in report()}
    assert verdicts == {"whole": "leader", "torn": "untested", "short": "untested"}
    named = capsys.readouterr().err
    for part in (
        cut.name,
        "a/samples_",
        "torn/samples_",
        "39 of 40",
        "grid.json",
        "deep",
        *foreign,
    ):
        assert part in named


def test_a_file_of_an_old_harness(report, tmp_path):
    for name, score in (("old", 0.5), ("older", 0.25)):
        saved = {
            "results": {"quiz": {"acc": score, "acc_stderr": 0.01}},
            "versions": {"quiz": 0},
            "config": {"model": "hf", "model_args": f"pretrained={name},dtype=half"},
        }
        (tmp_path / f"{name}.json").write_text(json.dumps(saved), encoding="utf-8-sig")
    assert {row["system"]: row["value"] for row in report()} == {"old": 0.5, "older": 0.25}


def test_a_folder_with_no_results_is_refused(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == main(["report", str(tmp_path / "absent")]) == 2
    assert "holds no results" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_keys_stay_out_and_the_same_results_give_the_same_files(write_run, report, tmp_path):
    for k in (1, 2):
        write_run("m", right(k), arguments={"api_key": f"sk-secret{k}", "k": k})

    def written():
        report()
        return {path.name: path.read_text() for path in tmp_path.glob("[!.]*.*")}

    first = written()
    assert len(first) == 4 and "sk-secret" not in "".join(first.values())
    assert written() == first


def test_worker_processes_give_the_same_page(write_run, report, tmp_path, monkeypatch):
    write_run("a", right(30))
    write_run("b", right(20))
    next(write_run("torn", right(9), folder="torn").parent.glob("samples_*")).write_text("{")
    report()
    alone = (tmp_path / "index.html").read_text()
    monkeypatch.setattr(build, "_PARALLEL_BYTES", 0)
    report()
    assert (tmp_path / "index.html").read_text() == alone


def test_it_imports_neither_torch_nor_the_harness(write_run, tmp_path):
    write_run("m", right(3))
    script = (
        "import sys; from lm_eval_reasoning.cli import main; main(['report', sys.argv[1]]); "
        "print('loaded:', sorted({'torch', 'lm_eval', 'transformers'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.stdout.endswith("loaded: []\n") and (tmp_path / "index.html").exists()
