"""The task on transformers models, which give whole distributions."""

import math
import weakref
from statistics import fmean

import pytest
import torch
from lm_eval.models.huggingface import HFLM
from pytest import approx

from lm_eval_reasoning.engines.hf.causal import CausalDecoder
from lm_eval_reasoning.engines.hf.rows import Writer
from lm_eval_reasoning.models.hf_fast import FastHF
from lm_eval_reasoning.models.rag import Rag
from lm_eval_reasoning.tasks.dynamicqa import sampling

SHORT = {"gen_kwargs": "max_gen_toks=4"}


@pytest.fixture
def options(first_word_nli):
    return first_word_nli | {"num_samples": 4, "sample_temperature": 0.8}


@pytest.fixture
def fast(tiny_checkpoint):
    return FastHF(tiny_checkpoint, device="cpu")


@pytest.fixture
def written(monkeypatch):
    """Every sequence that is generated: its draw, its tokens and a weak link to its sample."""
    rows, finish = [], Writer.finish

    def note(writer, row):
        draw, sample = finish(writer, row)
        rows.append((draw, row.tokens, weakref.ref(sample)))
        return draw, sample

    monkeypatch.setattr(Writer, "finish", note)
    return rows


def from_the_definitions(lm, prompt, samples):
    """The entropy and the cluster vectors, with one plain pass of the model for each sample."""
    clusters = {}
    for tokens in samples:
        with torch.no_grad():
            logits = lm.model(torch.tensor([lm.tok_encode(prompt) + tokens[:-1]])).logits[0]
        steps = logits[-len(tokens) :].double().softmax(-1)
        likelihood = steps[range(len(tokens)), tokens].log().mean().exp().item()
        clusters.setdefault(tokens[0], []).append((likelihood, steps.mean(0)))
    weights = [sum(likelihood for likelihood, _ in group) for group in clusters.values()]
    entropy = -sum(w / sum(weights) * math.log(w / sum(weights)) for w in weights)
    return entropy, [sum(vector for _, vector in group) / len(group) for group in clusters.values()]


def test_entropy_and_persuasion_follow_their_definitions(run, fast, options, written):
    metrics, log, saved = run(fast, options, **SHORT)
    drawn = {(d.job.prompt, d.number): t for d, t, _ in written if not d.job.settings.greedy}
    assert {len(tokens) < 4 for tokens in drawn.values()} == {True, False}
    persuasions = []
    for row in log:
        prompts = [request["prompt"] for request in row["trace"]["requests"]]
        entropies, (unaided, *aided) = zip(
            *(
                from_the_definitions(fast.engine.lm, p, [drawn[p, n] for n in range(4)])
                for p in prompts
            ),
            strict=True,
        )
        found = [row[f"semantic_entropy_{name}"] for name in ("no_context", "original", "replaced")]
        assert found == approx(entropies, abs=1e-5)
        for vectors, request in zip(aided, row["trace"]["requests"][1:], strict=True):
            pairs = [(p * (p / q).log()).sum().item() for p in vectors for q in unaided]
            assert [kl for own in request["pair_divergences"] for kl in own] == approx(
                pairs, abs=1e-5
            )
            persuasions.append(fmean(pairs))
    assert metrics["coherent_persuasion"] == approx(fmean(persuasions), abs=1e-5)
    assert metrics["semantic_entropy_original"] > 0
    assert not [name for name in saved["left_out"] if not name.startswith(("auroc", "prr"))]


def test_stock_hf_at_batch_size_one_and_rag_give_what_hf_fast_gives(
    run, fast, tiny_checkpoint, options
):
    expected, expected_log, _ = run(fast, options, limit=2, **SHORT)
    rag = Rag(pretrained=tiny_checkpoint, retriever="bm25", device="cpu")
    for model in (HFLM(tiny_checkpoint, device="cpu"), rag):
        metrics, log, _ = run(model, options, limit=2, **SHORT)
        assert [row["resps"] for row in log] == [row["resps"] for row in expected_log]
        assert metrics == approx(expected, abs=1e-5)


def test_the_single_answers_do_not_depend_on_the_samples(run, fast, options):
    alone, plain_log, _ = run(fast, {"num_samples": 0}, **SHORT)
    metrics, log, _ = run(fast, options, **SHORT)
    assert [[texts[:1] for texts in row["resps"]] for row in log] == [r["resps"] for r in plain_log]
    assert alone.items() <= metrics.items()


def test_each_prompt_is_read_once(run, fast, options, monkeypatch):
    prompts, read = [], CausalDecoder.read
    monkeypatch.setattr(CausalDecoder, "read", lambda *a: prompts.extend(a[1]) or read(*a))
    run(fast, options, limit=1, **SHORT)
    assert len(prompts) == 3


def test_vectors_are_freed_after_each_chunk_and_chunks_change_nothing(
    run, fast, options, written, monkeypatch
):
    whole, _, _ = run(fast, options, **SHORT)
    held, cluster = [], sampling.cluster

    def count_then_cluster(*arguments):
        held.append(sum(sample() is not None for _, _, sample in written))
        return cluster(*arguments)

    monkeypatch.setattr(sampling, "cluster", count_then_cluster)
    monkeypatch.setattr(fast.engine, "sequences_per_call", 15)
    assert run(fast, options, **SHORT)[0] == approx(whole, abs=1e-5)
    assert held == [15] * 4


def test_a_run_resumes_from_reduced_results(run, tiny_checkpoint, options, written, tmp_path):
    model = FastHF(tiny_checkpoint, device="cpu", store=str(tmp_path / "store"))

    def sequences(changes, limit):
        written.clear()
        return run(model, options | changes, limit=limit, **SHORT)[0], len(written)

    assert sequences({}, 1)[1] == 15
    first, count = sequences({}, 3)
    assert count == 30
    assert sequences({}, 3) == (first, 0)
    for change in ({"nli_model": "other"}, {"nli_with_question": True}, {"sample_top_p": 0.9}):
        assert sequences(change, 1)[1] == 15


def test_a_long_context_is_shortened_and_counted(run, fast, options, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(
        f"subj,question,context,obj,replace_name\nX,Money?,[ENTITY]{' y' * 200},euro,kuna"
    )
    metrics, (row,), _ = run(fast, options | {"data": "real", "data_file": str(path)}, **SHORT)
    assert metrics["shortened_evidence"] == 2
    assert row["trace"]["requests"][1]["prompt"].endswith("[Question]: Money? [Answer]:")
    assert metrics["coherent_persuasion"] > 0


def test_beams_apply_to_the_samples(run, fast, options, written):
    metrics, _, _ = run(fast, options | {"sample_beams": 2, "num_samples": 2}, limit=1, **SHORT)
    assert (
        sorted(d.job.settings.extra.get("num_beams", 1) for d, _, _ in written) == [1] * 3 + [2] * 6
    )
    assert metrics["coherent_persuasion"] > 0


def test_flan_t5_follows_a_context_and_is_moved_more_by_one_that_conflicts(run, flan, small_nli):
    metrics, log, _ = run(
        flan, small_nli | {"num_samples": 4}, "dynamicqa_static", limit=2, **SHORT
    )
    assert [texts[0] for texts in log[0]["resps"][1:]] == ["Paris", "Lyon"]
    assert log[0]["semantic_entropy_original"] == 0
    france = log[0]["trace"]["details"]
    assert france["replaced"]["coherent_persuasion"] > france["original"]["coherent_persuasion"]
    replaced = [row["trace"]["details"]["replaced"] for row in log]
    persuaded = [flags["coherent_persuasion"] for flags in replaced if flags["persuaded"]]
    assert metrics["coherent_persuasion_persuaded"] == approx(fmean(persuaded))
