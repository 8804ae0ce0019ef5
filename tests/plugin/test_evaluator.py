import json

import pytest
from lm_eval import evaluator
from lm_eval.models.huggingface import HFLM

from lm_eval_reasoning.models.hf_fast import FastHF

TASK, SAMPLE = "entailmentbank_qa", {"data": "sample"}
SAMPLING = {"temperature": 3.0, "max_gen_toks": 3}


@pytest.fixture
def plain_task(tmp_path):
    """A task of the harness's own kind, in a folder."""
    (tmp_path / "rows.jsonl").write_text('{"q": "Say something.", "a": "x"}\n')
    config = {
        "task": "plain",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": str(tmp_path / "rows.jsonl"), "cache_dir": str(tmp_path)},
        "test_split": "train",
        "doc_to_text": "q",
        "doc_to_target": "a",
        "repeats": 4,
        "generation_kwargs": {"until": []},
    }
    (tmp_path / "plain.yaml").write_text(json.dumps(config))
    (tmp_path / "ours.yaml").write_text(
        "task: ours\nrepeats: 4\ndoc_to_text: question\ndoc_to_target: answer\n"
        "class: !function lm_eval_reasoning.tasks.entailmentbank.QuestionAnswering\n"
        "options: {data: sample}\ngeneration_kwargs: {until: []}\n"
    )
    return tmp_path


def copy_of(flan, kind=HFLM):
    return kind(flan.model, tokenizer=flan.tokenizer, batch_size=4)


def test_upstream_tasks_are_untouched_beside_ours(evaluate, scripted, plain_task, monkeypatch):
    def plain_part(tasks):
        model = scripted(lambda _: "x")
        results = evaluate(model, tasks, SAMPLE, plain_task)
        own = [args for args in model.seen if args[0] == "Say something."]
        return own, results["results"]["plain"], results["samples"]["plain"]

    beside_ours = plain_part(["plain", TASK])
    for name in ("evaluate", "simple_evaluate"):
        monkeypatch.setattr(evaluator, name, getattr(evaluator, name).__wrapped__)
    assert beside_ours == plain_part(["plain"])
    assert beside_ours[1]["exact_match,none"] == 1


@pytest.mark.parametrize(
    ("kind", "task", "distinct"), [(HFLM, "plain", 1), (HFLM, "ours", 4), (FastHF, "plain", 4)]
)
def test_use_cache_never_gives_us_copies_of_one_sample(
    evaluate, flan, plain_task, kind, task, distinct
):
    """The first case is the harness's own fault, which is why its cache is bypassed."""
    settings = {"gen_kwargs": SAMPLING, "use_cache": str(plain_task / "cache"), "limit": 1}
    first, second = (
        evaluate(copy_of(flan, kind), task, None, plain_task, **settings)["samples"][task][0]
        for _ in range(2)
    )
    assert len(set(second["resps"][0])) == distinct
    assert (first["resps"] == second["resps"]) == (distinct == 4)


def test_samples_follow_the_runs_seed_and_settings_are_recorded(evaluate, flan, plain_task):
    def row(kind, seed):
        settings = {"gen_kwargs": SAMPLING, "limit": 1, "torch_random_seed": seed}
        return evaluate(copy_of(flan, kind), "ours", None, plain_task, **settings)["samples"][
            "ours"
        ][0]

    stock = row(HFLM, 1)
    assert stock["resps"] == row(FastHF, 1)["resps"] != row(FastHF, 2)["resps"]
    assert row(FastHF, None)["resps"] != row(FastHF, None)["resps"]
    stated = SAMPLING | {"top_k": 0, "top_p": 1.0, "repetition_penalty": 1.0, "seed": 1}
    assert stock["trace"]["requests"][0]["settings"].items() >= stated.items()


def test_use_cache_never_gives_rag_another_runs_answer(evaluate, flan, tmp_path):
    def answers(facts):
        rows = [{"question": "What colour is the box?", "answer": "x", "facts": [f]} for f in facts]
        (tmp_path / "rows.json").write_text(json.dumps(rows))
        results = evaluate(
            "rag",
            TASK,
            {"data_file": str(tmp_path / "rows.json")},
            model_args="pretrained=google/flan-t5-small,retriever=bm25",
            use_cache=str(tmp_path / "cache"),
        )
        return [row["filtered_resps"][0].lower().strip(".") for row in results["samples"][TASK]]

    assert answers(["The box is red.", "The box is blue."]) == ["red", "blue"]
    assert answers(["The box is blue.", "The box is green."]) == ["blue", "green"]


def test_the_harness_alone_gives_no_clustered_error(evaluate, scripted, monkeypatch):
    from lm_eval import evaluator_utils

    def run():
        return evaluate(scripted(lambda _: "Mars"), "romqa_open", SAMPLE)["results"]["romqa_open"]

    # The first cluster scores 0 and the second 7/18, so the mean is 7/36 give or take as much.
    assert run()["f1_stderr,none"] == pytest.approx(7 / 36)
    patched = evaluator_utils._compute_task_aggregations
    monkeypatch.setattr(evaluator_utils, "_compute_task_aggregations", patched.__wrapped__)
    with pytest.raises(TypeError):
        run()


def test_a_template_is_compiled_once_for_all_documents(evaluate, scripted, monkeypatch):
    from lm_eval.utils import env

    compiled, stock = [], env.compile
    monkeypatch.setattr(env, "compile", lambda source: compiled.append(source) or stock(source))

    def count(limit):
        env.from_string.cache_clear()
        compiled.clear()
        model = scripted(reply=lambda prompt: "")
        evaluate(model, "entailmentbank_qa", {"data": "sample"}, limit=limit, num_fewshot=2)
        return len(compiled)

    assert count(5) == count(1) > 0
