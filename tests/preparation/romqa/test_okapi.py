import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_reasoning.preparation.romqa import okapi
from lm_eval_reasoning.preparation.romqa.database import open_database
from lm_eval_reasoning.preparation.romqa.graph import GRAPH_TABLES

TEXTS = st.lists(st.sampled_from(["Ash", "elm,", "oak", "(yew)", "the"]), max_size=5).map(" ".join)


def indexed(graph, docs):
    graph.executemany("INSERT INTO docs (id, text) VALUES (?, ?)", docs)
    okapi.index_documents(graph)
    return okapi.Okapi(graph)


@pytest.mark.parametrize("shard_docs", [7, 1000])
def test_tokens_and_scores_equal_the_originals(shared, tmp_path, monkeypatch, shard_docs):
    monkeypatch.setattr(okapi, "_SHARD_DOCS", shard_docs)
    golden = json.loads((shared / "golden/romqa/bm25.json").read_text())
    with open_database(tmp_path / "graph", GRAPH_TABLES, {}, "") as graph:
        search = indexed(graph, golden["docs"])
        for case in golden["queries"]:
            assert okapi.tokenize(case["query"]) == case["tokens"]
            found = dict(search.best(case["query"], 40))
            scores = [found.get(doc, 0) for doc, _ in golden["docs"]]
            assert scores == pytest.approx(case["scores"], abs=1e-9)


@settings(max_examples=30)
@given(st.lists(TEXTS, min_size=1, max_size=12), TEXTS)
def test_the_best_are_sorted_and_share_a_word(tmp_path_factory, texts, query):
    with open_database(tmp_path_factory.mktemp("bm25") / "graph", GRAPH_TABLES, {}, "") as graph:
        search = indexed(graph, enumerate(texts))
        every, words = search.best(query, 99), set(okapi.tokenize(query))
        assert search.best(query, 2) == every[:2]
    assert every == sorted(every, key=lambda found: (-found[1], found[0]))
    assert dict(every).keys() == {n for n, t in enumerate(texts) if words & {*okapi.tokenize(t)}}
