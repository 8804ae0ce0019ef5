import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.tasks.vote_filter import VoteFilter

TASK_YAML = """
task: my_fractions
dataset_path: json
dataset_kwargs: {data_files: {test: FOLDER/rows.jsonl}, cache_dir: FOLDER/cache}
test_split: test
output_type: generate_until
doc_to_text: question
doc_to_target: answer
repeats: 5
generation_kwargs: {until: [], do_sample: true, temperature: 0.7}
filter_list:
  - name: alone
    filter:
      - function: vote
  - name: after_regex
    filter:
      - {function: regex, regex_pattern: 'is (\\S+)\\.'}
      - function: vote
      - function: take_first
  - name: by_spelling
    filter:
      - {function: regex, regex_pattern: 'is (\\S+)\\.'}
      - function: majority_vote
      - function: take_first
metric_list:
  - metric: !function lm_eval_reasoning.tasks.vote_filter.math_match
    aggregation: mean
    higher_is_better: true
"""


def winner(samples, **settings):
    ((answer,),) = VoteFilter(**settings).apply(iter([samples]), [{}])
    return answer


def test_any_yaml_task_can_name_it(evaluate, scripted, folder):
    replies = iter(["Hm", "The answer is 3.", "Hm", "The answer is 0.5.", "The answer is 2/4."])
    model = scripted(lambda prompt: next(replies))
    row = evaluate(model, "my_fractions", include_path=folder())["results"]["my_fractions"]
    scores = [row[f"math_match,{name}"] for name in ("alone", "after_regex", "by_spelling")]
    assert scores == [1, 1, 0]


@pytest.fixture
def folder(tmp_path):
    def write(old="", new=""):
        (tmp_path / "rows.jsonl").write_text(json.dumps({"question": "Half?", "answer": "1/2"}))
        text = TASK_YAML.replace("FOLDER", str(tmp_path)).replace(old, new)
        (tmp_path / "task.yaml").write_text(text)
        return str(tmp_path)

    return write


def test_the_task_takes_the_voting_options(evaluate, scripted, folder):
    model = scripted(lambda prompt: "The answer is 0.5.")
    options = {"my_fractions": {"majority_voting": 3}, "sampling_temperature": 0.4, "top_p": 0.9}
    evaluate(model, "my_fractions", options, folder(), gen_kwargs="top_p=0.8")
    assert [(kwargs["temperature"], kwargs["top_p"]) for _, kwargs in model.seen] == [
        (0.4, 0.8)
    ] * 3


def test_cached_requests_do_not_bring_back_an_earlier_vote(evaluate, scripted, folder, monkeypatch):
    monkeypatch.setattr("lm_eval.caching.cache.PATH", folder())
    for count in (3, 7):
        model = scripted(lambda prompt: "0.5")
        evaluate(model, "my_fractions", {"majority_voting": count}, folder(), cache_requests=True)
        assert len(model.seen) == count


@pytest.mark.parametrize(
    ("change", "options", "flag"),
    [
        (("do_sample: true", "do_sample: false"), {}, None),
        (("repeats: 5", "repeats: 1"), {"majority_voting": 4}, "temperature=0"),
    ],
)
def test_a_greedy_vote_is_refused_before_the_model_loads(evaluate, folder, change, options, flag):
    with pytest.raises(UserError, match="greedy samples"):
        evaluate(
            "hf",
            "my_fractions",
            options,
            folder(*change),
            model_args="pretrained=/none",
            gen_kwargs=flag,
        )


@pytest.mark.parametrize(
    ("samples", "settings", "expected"),
    [
        (["3", "0.5", " 1/2"], {}, "0.5"),
        (["3", "0.5", "1/2"], {"equivalence": "exact"}, "3"),
        (["7", "100", "100.5"], {"relative_tolerance": 0.01}, "100"),
        (["no idea", "no idea", "\\boxed{4}"], {}, "4"),
        (["[invalid]", "[invalid]", "", "", "4"], {}, "4"),
        (["none", "none", "4"], {"invalid": "none"}, "4"),
        (["Let me\nthink", ""], {}, "[invalid]"),
        (["4", "4"], {"extract": "math"}, "[invalid]"),
        (["The answer is $1,200 a day."], {"extract": "gsm8k"}, "1200"),
        (["The answer is (A).", "The answer is B.", "\\boxed{B}"], {"extract": "choice"}, "B"),
    ],
)
def test_settings(samples, settings, expected):
    assert winner(samples, **settings) == expected


@given(st.lists(st.integers(0, 4), min_size=1, max_size=12), st.randoms())
def test_spelling_never_changes_the_winning_value(values, rng):
    spellings = ["{}", "{}.0", "\\frac{{{}}}{{1}}"]
    samples = [rng.choice(spellings).format(value) for value in values]
    commonest = max(values, key=values.count)
    assert winner(samples) in [spelling.format(commonest) for spelling in spellings]


def test_mistakes_are_named():
    with pytest.raises(UserError, match=r"'tolerance'.*relative_tolerance"):
        VoteFilter(tolerance=0.1)
    with pytest.raises(UserError, match="take_first"):
        winner("one sample")
