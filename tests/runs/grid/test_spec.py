import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.config import merge_metadata
from lm_eval_reasoning.plugin.secrets import redacted
from lm_eval_reasoning.runs.grid.folders import slug
from lm_eval_reasoning.runs.grid.inputs import paths_in
from lm_eval_reasoning.runs.grid.spec import Grid
from lm_eval_reasoning.runs.grid.variants import variants_of
from lm_eval_reasoning.runs.keys import hidden, keys_in, sealed, unsealed

CLEAN = """\
tasks: [a, b]
limit: 5
gen_kwargs: {top_p: 0.5, do_sample: false}
seeds: [1, 2]
models:
  - name: flan
    model: rag
    model_args: {pretrained: google/flan, k: 5}
"""


@pytest.fixture
def read(tmp_path):
    def spelt_out(text, encoding="utf-8", **flags):
        (tmp_path / "grid.yaml").write_bytes(text.encode(encoding))
        variants = variants_of(Grid.read(str(tmp_path / "grid.yaml")), flags)
        return [
            (v.name, v.seed, v.tasks, v.settings(merge_metadata).model_dump()) for v in variants
        ]

    return spelt_out


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ("tasks", "\ufeff---\n# mine\n\ntasks"),
        ("tasks: [a, b]", "Tasks: a, b"),
        ("tasks: [a, b]", "tasks: a b"),
        ("limit: 5", "limit: '5'\nmetadata:\nsweep:"),
        ("[1, 2]", "1,2"),
        ("0.5", "'0.5'"),
        ("0.5", "5e-1"),
        ("0.5", "'5e-1'"),
        ("false", "'False'"),
        ("google/flan", "$OWNER/flan"),
        ("model_args", "Model-Args"),
        ("{pretrained: google/flan, k: 5}", "pretrained=google/flan,k=5"),
        ("{pretrained: google/flan, k: 5}", "pretrained = google/flan, k = 5,"),
        ("{pretrained: google/flan, k: 5}", "{pretrained=google/flan, k=5}"),
        ("{pretrained: google/flan, k: 5}", "[pretrained=google/flan, k=5]"),
        ("{pretrained: google/flan, k: 5}", """'{"pretrained": "google/flan", "k": 5}'"""),
        ("  - name: flan", "  flan:"),
        ("name: flan\n    ", ""),
    ],
)
def test_a_grid_as_people_type_it_is_the_same_grid(read, clean, typed, monkeypatch):
    monkeypatch.setenv("OWNER", "google")
    assert read(CLEAN.replace(clean, typed)) == read(CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("limit", "limt", "Did you mean 'limit'"),
        ("seeds: [1, 2]", "seed: 1", "Did you mean 'seeds'"),
        ("model_args", "model_arg", "'models.1'.*Did you mean 'model_args'"),
        ("[1, 2]", "3", r"write \[3\] for that one seed"),
        ("limit: 5", "limit: 0", "limit.*greater than 0"),
        ("limit: 5", "limit: 5\nlimit: 6", "line 3.*twice"),
        ("    model:", "\tmodel:", "line 7.*tabs"),
        ("model: rag", "pretrained: x", "Put it in model_args"),
        ("limit: 5", "log_samples: true", "always logged"),
        ("limit: 5", "sweep: {k: [1, 2]}", "model_args.k, metadata.k"),
        ("limit: 5", "sweep: {num_fewshots: [1]}", "Did you mean 'num_fewshot'"),
        ("limit: 5", "sweep: {limit: 1}", "list of values"),
        ("limit: 5", "sweep: {limit: [1, '1']}", "twice"),
        ("limit: 5", "num_fewshot: [0, 5]", "For several: sweep"),
        ("limit: 5", "sweep: {limit: [1, many]}", "flan: .*limit"),
        ("limit: 5", "sweep: {model_args.k: [1, 2]}", "applies to no model"),
        ("limit: 5", "include_path: nowhere", "nowhere is no folder"),
        ("k: 5", "seed: 5", "would outrank seeds"),
        ("k: 5", "api_key: '${UNSET_KEY}'", "UNSET_KEY.* is not set"),
        ("{pretrained: google/flan, k: 5}", "pretrained=x k=5", "name=value,name=value"),
        ("tasks: [a, b]\n", "", "flan has no tasks"),
        ("models:", "models:\n  - name: flan", "2 models are named 'flan'"),
        (
            "limit: 5",
            "sweep: {" + ", ".join(f"metadata.a{n}: [1, 2]" for n in range(40)) + "}",
            "over 100,000 cells",
        ),
    ],
)
def test_a_mistake_is_named(read, clean, typed, message):
    with pytest.raises(UserError, match=message):
        read(CLEAN.replace(clean, typed))


def test_axes_outrank_entries_and_entries_outrank_the_top(read, monkeypatch):
    monkeypatch.setenv("READER", "big")
    variants = read(
        """
        tasks: a
        limit: 9
        model_args: {dtype: float32, pretrained: small, batch_size: 4}
        metadata: {data: sample, entailmentbank: {fact_type: facts}}
        sweep:
          num_fewshot: [0, 2]
        models:
          - name: one
            limit:
            model_args: pretrained=${READER}
            sweep: {metadata: {fact_type: [gold_facts]}}
          - {name: two, num_fewshot: 1, tasks: b}
        """
    )
    assert [(name, tasks) for name, _, tasks, _ in variants] == [
        ("one num_fewshot=0 fact_type=gold_facts", ("a",)),
        ("one num_fewshot=2 fact_type=gold_facts", ("a",)),
        ("two", ("b",)),
    ]
    one, two = variants[1][3], variants[2][3]
    assert one["model_args"] == {"dtype": "float32", "pretrained": "big"}
    assert one["metadata"] == {"data": "sample", "entailmentbank": {}, "fact_type": "gold_facts"}
    assert (one["limit"], one["num_fewshot"], one["batch_size"]) == (None, 2, 4)
    assert (two["limit"], two["num_fewshot"]) == (9, 1)
    assert read(CLEAN, limit=2)[0][3]["limit"] == 2


def test_a_trained_model_is_what_is_evaluated_and_on_the_grids_data():
    def settings(**entry):
        top = {"tasks": "a", "metadata": {"data_file": "test.json", "inputs": "plain"}}
        models = [{"train": "recipe", **entry}, {"name": "other"}]
        grid = Grid(**top, models=models, sweep={"model_args.pretrained": ["x", "y"]})
        tuned, _, _ = variants_of(grid, {})
        options = {"data_file": "dev.json", "inputs": "learnt"}
        trained = {"model_args": {"pretrained": "tuned"}, "metadata": options}
        return tuned.settings(merge_metadata, trained)

    assert settings().model_args == {"pretrained": "tuned"}
    assert settings().metadata == {"data_file": "test.json", "inputs": "learnt"}
    with pytest.raises(UserError, match="in place of the trained model"):
        settings(model_args="pretrained=base")


@pytest.mark.parametrize("given", ["*.jsonl", ["*.jsonl"], {"test": "*.jsonl"}])
def test_files_behind_a_wildcard_are_inputs(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.jsonl").touch()
    assert list(paths_in({"dataset_kwargs": {"data_files": given}})) == ["rows.jsonl"]


def test_keys_are_found_in_arguments_headers_and_addresses():
    arguments = {
        "api_key": "first-key",
        "header": {"X-Own": "Bearer second-key"},
        "base_url": "http://me:third-key@host/v1?key=fourth-key",
    }
    keys = list(keys_in({"model_args": arguments}, redacted))
    assert "-key" not in hidden("first-key, second-key, third-key, /v1?key=fourth-key", keys)


@given(st.lists(st.text("abk<> ", min_size=1), unique=True), st.text("abk<> 0"))
def test_sealing_can_be_undone(keys, text):
    assert unsealed(sealed({"a": [text]}, keys), keys) == {"a": [text]}


@given(st.text())
def test_any_name_stays_one_part_of_a_path(name):
    assert "/" not in slug(name)
    assert not slug(name).startswith(".")
    assert len(slug(name).encode()) <= 120
