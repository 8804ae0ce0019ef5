import json

import pytest

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.rag import Rag

TASK, SAMPLE = "entailmentbank_qa", {"data": "sample"}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.parametrize("backend", ["hf", "hf-fast"])
def test_passages_scores_and_the_final_prompt_are_logged(evaluate, flan, backend):
    rag = Rag(
        backend=backend, retriever=MINILM, k=2, pretrained=flan.model, tokenizer=flan.tokenizer
    )
    results = evaluate(rag, TASK, SAMPLE)
    row = results["samples"][TASK][3]
    (trace,) = row["trace"]["requests"]
    best, second = trace["retrieved"]
    assert {best["text"], second["text"]} == set(row["doc"]["gold_facts"])
    assert 1 > best["score"] > second["score"] > 0
    question = "What does a trout use to breathe?"
    expected = f"Answer the following question.\n{best['text']} {second['text']} {question}"
    assert (trace["prompt"], row["filtered_resps"]) == (expected, ["gills"])
    assert results["results"][TASK]["retrieval_recall,none"] > 0.9


def test_passages_land_inside_the_user_turn(evaluate, smol):
    rag = Rag(retriever="bm25", k=1, pretrained=smol.model, tokenizer=smol.tokenizer)
    settings = {"limit": 1, "apply_chat_template": True, "gen_kwargs": "max_gen_toks=1"}
    row = evaluate(rag, TASK, SAMPLE, **settings)["samples"][TASK][0]
    (trace,) = row["trace"]["requests"]
    content = f"Answer the following question.\n{trace['passages'][0]} {row['doc']['question']}"
    assert trace["prompt"] == smol.apply_chat_template([{"role": "user", "content": content}])


def test_dynamicqa_contexts_are_left_as_they_are(evaluate, flan):
    def traces(model):
        task = "dynamicqa_temporal"
        results = evaluate(model, task, SAMPLE | {"num_samples": 0}, limit=1)
        return results["samples"][task][0]["trace"]["requests"]

    through_rag = traces(
        Rag(retriever="bm25", k=1, pretrained=flan.model, tokenizer=flan.tokenizer)
    )
    assert through_rag == traces(flan)
    assert "given in the kuna" in through_rag[2]["prompt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pretrained": "unused", "k": 0}, "k=0"),
        ({"pretrained": "unused", "backend": "hf-fst"}, "Did you mean 'hf-fast'"),
        ({}, "pretrained="),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(UserError, match=message):
        Rag(**arguments)


def test_recall_from_a_corpus_ignores_titles_and_counts_empty_results(evaluate, flan, tmp_path):
    facts = ["A magnet attracts objects made of iron.", "An iron nail is made of iron."]
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"title": "Metals", "text": f}) + "\n" for f in facts))
    main(["index", str(corpus), "--retriever", "bm25", "--output_path", str(tmp_path / "index")])
    rag = Rag(index=tmp_path / "index", k=5, pretrained=flan.model, tokenizer=flan.tokenizer)
    # The first question's gold facts are the corpus. The second shares no word with it.
    row = evaluate(rag, TASK, SAMPLE | {"recall_at": [1]}, limit=2)["results"][TASK]
    assert (row["retrieval_recall,none"], row["recall@1,none"]) == (0.5, 0.25)
    assert row["nothing_retrieved,none"] == 1
