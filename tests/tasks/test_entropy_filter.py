import json
import math
from itertools import cycle

import pytest
import yaml
from pytest import approx

from lm_eval_reasoning.engines.nli import SMALL_NLI_MODEL
from lm_eval_reasoning.errors import UserError

SAMPLES = {
    "France": ["It is Lyon.", "It is Paris.", "It's Paris.", "It is Paris"],
    "Italy": ["It is Rome."] * 4,
}
ROWS = [
    {"country": "France", "answer": "It is Paris.", "answers": ["Paris", "It is Paris."]},
    {"country": "Italy", "answer": "It is Rome.", "answers": ["Rome", "It is Rome."]},
]
ENTROPY = {"function": "semantic_entropy", "nli_model": SMALL_NLI_MODEL}
FIRST = {"function": "take_first"}


@pytest.fixture
def model(scripted):
    samples = {country: cycle(texts) for country, texts in SAMPLES.items()}
    return scripted(lambda prompt: next(samples[prompt]))


@pytest.fixture
def run(evaluate, model, tmp_path):
    def run(steps=(ENTROPY,), **changes):
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
        config = {
            "task": "capitals",
            "dataset_path": "json",
            "dataset_kwargs": {
                "data_files": str(tmp_path / "rows.jsonl"),
                "cache_dir": str(tmp_path),
            },
            "test_split": "train",
            "doc_to_text": "country",
            "doc_to_target": "answer",
            "repeats": 4,
            "generation_kwargs": {"until": ["\n"], "do_sample": True, "temperature": 1.0},
            "filter_list": [
                {"name": "meaning", "filter": list(steps)},
                {"name": "first", "filter": [FIRST]},
            ],
            "metric_list": [{"metric": "semantic_entropy"}, {"metric": "exact_match"}],
        }
        (tmp_path / "capitals.yaml").write_text(yaml.safe_dump(config | changes))
        return evaluate(model, "capitals", include_path=str(tmp_path))["results"]["capitals"]

    return run


@pytest.mark.parametrize("target", ["answer", "answers"])
def test_a_yaml_task_gets_the_entropy_and_the_commonest_meaning(run, target):
    row = run(doc_to_target=target)
    france = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    assert row["discrete_semantic_entropy,meaning"] == approx(france / 2)
    assert row["discrete_semantic_entropy_stderr,meaning"] == approx(france / 2)
    assert (row["exact_match,meaning"], row["exact_match,first"]) == (1, 0.5)
    assert "discrete_semantic_entropy,first" not in row


@pytest.mark.parametrize(
    ("question", "lead"), [("country", "France"), ("Capital of {{country}}?", "Capital of France?")]
)
def test_earlier_filters_and_the_question_shape_what_is_compared(run, monkeypatch, question, lead):
    asked = []

    def never(_, pairs, progress):
        asked.extend(pairs)
        return [False] * len(pairs)

    monkeypatch.setattr("lm_eval_reasoning.engines.nli.Nli.entails", never)
    run([{"function": "regex", "regex_pattern": r" ([A-Z]\w+)"}, ENTROPY | {"question": question}])
    assert asked == [(f"{lead} Lyon", f"{lead} Paris")]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"repeats": 1}, "compares samples"),
        ({"generation_kwargs": {"until": ["\n"]}}, "compares samples"),
        ({"steps": [FIRST]}, "needs a pipeline"),
        ({"steps": [FIRST, ENTROPY]}, "must come before"),
        ({"steps": [ENTROPY | {"nli_modle": "x"}]}, "Did you mean 'nli_model'"),
        ({"steps": [ENTROPY | {"question": "query"}]}, "no field 'query'"),
    ],
)
def test_mistakes_are_refused_before_generation(run, model, changes, message):
    with pytest.raises(UserError, match=message):
        run(**changes)
    assert not model.seen
