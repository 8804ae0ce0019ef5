"""The report on the logs of real tasks."""

import json
import math

import pytest
from scipy import stats

from lm_eval_reasoning.runs.report.plots import board_charts, partition_charts

NAMES = ("one", "two")


@pytest.mark.parametrize(
    ("tasks", "options", "not_from_rows"),
    [
        (["nli4ct_test", "nli4ct_test_gen"], {}, set()),
        (["romqa_open", "romqa_closed", "romqa_gold"], {}, set()),
        (["entailmentbank_qa", "strategyqa_qa", "dynamicqa_static"], {"num_samples": 0}, set()),
        (["llemma_ppl", "llemma_math"], {}, set()),
        (["proofnet_autoformalize"], {}, {"bleu", "bleu_1"}),
    ],
)
def test_each_metric_is_recomputed_or_left_untested(real_run, read, tasks, options, not_from_rows):
    for name in NAMES:
        real_run(name, tasks, options, replies=["Entailment", "Entailment", "Contradiction", "6"])
    found = read()
    assert not found.folder.notes
    untested = set()
    for board in found.boards:
        assert (board.marks, len(board.systems)) == (["bundled sample"], 2)
        for column in board.columns:
            if not any(standing.from_log for standing in column.standings.values()):
                untested.add(column.metric.name)
                assert all(standing.comparison is None for standing in column.standings.values())
    assert untested == not_from_rows


def test_the_interval_of_a_perplexity_has_the_tasks_own_error(real_run, report):
    row = real_run("one", "llemma_ppl_algebra")["results"]["llemma_ppl_algebra"]
    (line,) = report()
    quantile = stats.t.ppf(0.975, line["documents"] - 1)
    margin = quantile * row["ppl_stderr,none"] / row["ppl,none"]
    expected = [row["ppl,none"] * math.exp(sign * margin) for sign in (-1, 1)]
    assert [line["low"], line["high"]] == pytest.approx(expected)


def test_nli4ct_leads_with_f1_and_pairs_contrast_sets(real_run, read):
    for name in NAMES:
        real_run(name, "nli4ct_test")
    (board,) = read().boards
    columns = {column.metric.name: column for column in board.columns}
    assert board.columns[0] is columns["f1"]
    assert (board.documents, columns["undecided"].clusters) == (9, 4)


def test_shots_and_evidence_compare_but_limits_and_data_do_not(real_run, read, tmp_path):
    task = "entailmentbank_qa"
    real_run("one", task)
    real_run("one", task, num_fewshot=1)
    real_run("one", task, {"fact_type": "single_fact"})
    real_run("one", task, limit=2)
    for answer in ("sun", "moon"):
        rows = [{"question": f"{n}?", "answer": [answer], "facts": ["A fact."]} for n in range(2)]
        (own := tmp_path / ".rows.json").write_text(json.dumps(rows))
        real_run(answer, task, {"data": "real", "data_file": str(own)})
    found = read().boards
    assert [len(board.systems) for board in found] == [3, 1, 1, 1]
    assert {str(system.name) for system in found[0].systems} == {
        "one (shots=0, fact_type=facts)",
        "one (shots=1, fact_type=facts)",
        "one (shots=0, fact_type=single_fact)",
    }
    marks = sorted(board.marks for board in found[1:])
    assert marks[0] == ["bundled sample", "2 of 6 documents"]
    assert marks[1] != marks[2] and marks[1][0] == marks[2][0] == "own data"


def test_unscored_documents_are_counted_and_not_paired(real_run, report, monkeypatch):
    from lm_eval_reasoning.tasks.statements import Answering

    real_run("whole", "entailmentbank_qa")
    real_run("silent", "entailmentbank_qa", predict_only=True)
    score = Answering.score
    monkeypatch.setattr(Answering, "score", lambda s, r: score(s, r) if r.doc_id else 1 / 0)
    real_run("partial", "entailmentbank_qa")
    rows = report()
    assert {row["metric"] for row in rows}.isdisjoint({"unscored", "bypass"})
    assert {row["system"]: row["notes"] for row in rows} == {"whole": "", "partial": "unscored 1"}
    assert {row["paired_documents"] for row in rows} == {"", 5}


def test_votes_are_plotted(real_run, read):
    saved = real_run("one", "llemma_math", {"majority_voting": 4})["results"]["llemma_math"]
    found = read()
    charts = [chart for board in found.boards for chart in board_charts(board)]
    assert [chart.y_label for chart in charts] == ["maj@k", "pass@k"]
    points = {k: point.value for k, point in charts[0].series[0].points.items()}
    assert points == {k: saved[f"maj@{k},none"] for k in (1, 2, 4)}


def test_auroc_is_never_tested_and_its_interval_ends_at_one(write_run, report):
    name = "auroc_semantic_entropy_original"

    def edit(saved):
        saved["results"]["quiz"] = {f"{name},none": 0.95, f"{name}_stderr,none": 0.05}
        saved["higher_is_better"]["quiz"] = {name: True}

    for model in NAMES:
        write_run(model, [0, 1] * 20, edit=edit)
    for row in report():
        assert 0.7 < row["low"] < 0.95 < row["high"] < 1
        assert row["p"] == ""


def test_entropy_by_partition(write_run, read):
    names = ["semantic_entropy_no_context", "coherent_persuasion", "coherent_persuasion_stubborn"]
    for value, task in enumerate(["dynamicqa_temporal", "dynamicqa_static"]):
        row = {f"{name},none": value + 0.5 for name in names}
        write_run(
            "m", [0, 1], task, edit=lambda s, row=row, task=task: s["results"][task].update(row)
        )
    charts = list(partition_charts(read().boards))
    assert [chart.y_label for chart in charts] == names[:2]
    points = charts[0].series[0].points
    assert [(x, point.value) for x, point in points.items()] == [("static", 1.5), ("temporal", 0.5)]


def test_a_debate_is_plotted_by_round(write_run, read):
    def edit(saved):
        saved["results"]["quiz"] |= {"acc@round1,none": 0.25, "acc@round2,none": 0.5}

    def row(n):
        return {
            "metrics": ["acc", "acc@round1", "acc@round2"],
            "acc@round1": n < 1,
            "acc@round2": n < 2,
        }

    write_run("m", [1, 1, 0, 0], edit=edit, row=row)
    (chart,) = board_charts(read().boards[0])
    first = stats.binomtest(1, 4).proportion_ci()
    assert chart.series[0].points[1] == pytest.approx((0.25, *first))
    assert chart.series[0].points[2].value == 0.5


def test_the_harness_own_filters_aggregations_and_groups(real_run, report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    common = {"dataset_path": "json", "test_split": "train", "doc_to_text": "q"}
    regex = [{"function": "regex", "regex_pattern": "^(yes|no)$"}, {"function": "take_first"}]
    filters = [{"name": "strict", "filter": regex}, {"name": "lower", "filter": regex[1:]}]
    choice = {"output_type": "multiple_choice", "doc_to_choice": ["no", "yes"]}
    choice |= {"doc_to_target": "label"}
    tasks = {
        "small": (6, choice, ["acc", "f1", "mcc"]),
        "large": (14, choice, ["acc"]),
        "text": (9, {"doc_to_target": "a", "filter_list": filters}, ["exact_match"]),
        "next": (8, {"doc_to_target": "a", "output_type": "loglikelihood"}, ["perplexity"]),
    }
    for name, (size, config, metrics) in tasks.items():
        rows = [{"q": f"{name} {n}?", "label": n % 2, "a": "yes"} for n in range(size)]
        (folder / f"{name}.json").write_text(json.dumps(rows))
        data = {"data_files": str(folder / f"{name}.json"), "cache_dir": str(folder / "cache")}
        own = {
            "task": name,
            "dataset_kwargs": data,
            "metric_list": [{"metric": m} for m in metrics],
        }
        (folder / f"{name}.yaml").write_text(json.dumps(common | config | own))
    macro = [{"metric": "acc", "weight_by_size": False}]
    group = {"group": "both", "task": ["small", "large"], "aggregate_metric_list": macro}
    (folder / "both.yaml").write_text(json.dumps(group))
    for name in NAMES:
        settings = {
            "include_path": str(folder),
            "bootstrap_iters": 0,
            "replies": ["yes", "no", "?"],
        }
        real_run(name, ["both", "text", "next"], **settings)
    tests = {
        (r["task"], r["metric"], r["filter"]): r["test"]
        for r in report()
        if r["verdict"] != "leader"
    }
    assert tests == {
        ("both", "acc", "none"): "t",
        ("large", "acc", "none"): "McNemar",
        ("small", "acc", "none"): "McNemar",
        ("small", "f1", "none"): "t",
        ("small", "mcc", "none"): "",
        ("next", "perplexity", "none"): "t",
        ("text", "exact_match", "strict"): "McNemar",
        ("text", "exact_match", "lower"): "McNemar",
    }
