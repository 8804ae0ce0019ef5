"""The five systems, against their original libraries' values (see reference/make.py)."""

import json
import logging
import os
import shutil
from argparse import Namespace
from pathlib import Path

import pytest
import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.api.registry import get_model
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.contracts.evidence import Evidence, Passage
from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.hf.neighbours import Datastore
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models import dsp
from lm_eval_reasoning.models.atlas import Atlas
from lm_eval_reasoning.models.fid import Fid
from lm_eval_reasoning.models.knnlm import KnnLm
from lm_eval_reasoning.models.realm import Realm
from lm_eval_reasoning.retrieval.loading import load_retriever

REFERENCE = Path(__file__).parent / "reference"
REALM, FID, FAIRSEQ = (
    json.loads((REFERENCE / f"{name}.json").read_text()) for name in ("realm", "fid", "fairseq")
)
QUESTION, FACTS, SENTENCE, K = (REALM[key] for key in ("question", "facts", "sentence", "k"))
SAMPLE = {"data": "sample"}
FLAN = "google/flan-t5-small"


def close(expected):
    return pytest.approx(expected, abs=2e-4)


@pytest.fixture
def run(evaluate, tmp_path):
    """The log rows of a task on these rows."""

    def on_rows(model, task, rows, options=None, **settings):
        path = tmp_path / "rows.json"
        path.write_text(json.dumps([{"facts": FACTS} | row for row in rows]))
        metadata = {"data_file": str(path)} | (options or {})
        return evaluate(model, task, metadata, **settings)["samples"][task]

    return on_rows


def request_of(row):
    return row["trace"]["requests"][0]


def sums(row, options):
    requests = row["trace"]["requests"]
    return {o: r["responses"][0][0] for o, r in zip(sorted(options), requests, strict=True)}


def ranked(targets):
    return [{"query": SENTENCE, "target": list(targets)}]


def asked(*questions):
    return [{"question": question, "answer": "no"} for question in questions]


def edited(source, target, change):
    """A copy of a checkpoint's folder, with its weights changed."""
    shutil.copytree(source, target)
    weights = torch.load(target / "pytorch_model.bin")
    change(weights)
    torch.save(weights, target / "pytorch_model.bin")
    return str(target)


@pytest.fixture(scope="module")
def realm():
    return Realm(str(REFERENCE / "realm-openqa"), str(REFERENCE / "realm-encoder"), k=K)


def test_realm_retrieves_and_extracts_as_transformers_4_did(realm, run):
    rows = run(realm, "entailmentbank_qa", asked(*REALM["answers"]))
    assert [row["filtered_resps"][0] for row in rows] == list(REALM["answers"].values())
    best = sorted(zip(REALM["retrieval"], FACTS, strict=True), reverse=True)[:K]
    assert request_of(rows[0])["retrieved"] == [{"text": f, "score": close(s)} for s, f in best]


def test_realm_chooses_and_ranks_as_transformers_4_did(realm, run):
    (row,) = run(realm, "strategyqa_qa", asked(QUESTION))
    assert row["trace"]["details"]["scores"] == close(REALM["choose"])
    assert {passage["text"] for passage in request_of(row)["retrieved"]} < set(FACTS)
    (row,) = run(realm, "entailmentbank_lm", ranked(REALM["rank"]))
    assert row["trace"]["details"]["scores"] == close(REALM["rank"])
    assert row["metrics"] == ["acc"]


def test_realm_predicts_as_transformers_4_did(realm, run):
    (row,) = run(realm, "entailmentbank_mask", ranked(["sun"]))
    assert request_of(row)["guesses"] == REALM["guesses"]


def test_realm_cuts_a_long_fact_and_keeps_both_answers(realm, run):
    long_fact = {"question": QUESTION, "answer": "no", "facts": ["mars is a planet . " * 200]}
    (row,) = run(realm, "strategyqa_qa", [long_fact])
    assert request_of(row)["shortened"]
    assert request_of(row)["prompt"].endswith(" yes / no .")
    assert all(-20 < score < 0 for score in row["trace"]["details"]["scores"].values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop("embedder.cls.dense.bias"), "lacks weights.*dense.bias"),
        (lambda w: w.update({"reader.extra": torch.ones(1)}), "unexpected weights.*extra"),
        (lambda w: w.update({"scorer.weight": torch.ones(1)}), "unexpected weights.*scorer"),
        (lambda w: w.update({"embedder.cls.dense.bias": torch.ones(9)}), "wrongly shaped"),
    ],
)
def test_an_unexplained_key_is_refused(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        Realm(edited(REFERENCE / "realm-openqa", tmp_path / "copy", change))


def test_code_in_a_checkpoint_does_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"model_dict": MakesFolder()}, tmp_path / "dpr.cp")
    with pytest.raises(UserError, match="could run any code"):
        load_retriever(str(tmp_path / "dpr.cp"), None, "cpu")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("content", [b"", b"not a checkpoint", b"PK\x03\x04cut short"])
def test_a_damaged_checkpoint_is_named(tmp_path, content):
    (tmp_path / "dpr.cp").write_bytes(content)
    with pytest.raises(UserError, match="cannot be read as a torch checkpoint"):
        load_retriever(str(tmp_path / "dpr.cp"), None, "cpu")


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """A folder with a T5-style tokenizer of whole words."""
    folder = tmp_path_factory.mktemp("words")
    tokenizer = Tokenizer(
        models.WordLevel({w: i for i, w in enumerate(FID["vocabulary"])}, "<unk>")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>"
    ).save_pretrained(folder)
    return folder


def test_the_published_fid_layout_scores_as_transformers_3_did(words, run):
    fid = Fid(str(REFERENCE / "fid"), "bm25", k=len(FACTS), tokenizer=str(words))
    fid.retriever.rank = lambda pools: [pool.in_file_order for pool in pools]
    (row,) = run(fid, "strategyqa_qa", asked(QUESTION))
    assert sums(row, FID["choose"]) == close(FID["choose"])
    (row,) = run(fid, "entailmentbank_lm", ranked(FID["rank"]))
    assert sums(row, FID["rank"]) == close(FID["rank"])


def test_fid_refuses_a_missing_weight(tmp_path, words):
    folder = edited(
        REFERENCE / "fid",
        tmp_path / "fid",
        lambda w: w.pop("encoder.encoder.final_layer_norm.weight"),
    )
    with pytest.raises(UserError, match=r"lacks.*encoder\.final_layer_norm"):
        Fid(folder, "bm25", tokenizer=str(words))


@pytest.fixture(scope="module")
def flan_fid():
    return Fid(FLAN, "bm25", k=1)


def test_fid_with_one_passage_is_t5(flan_fid, flan, evaluate):
    results = evaluate(flan_fid, ["entailmentbank_qa", "strategyqa_qa"], SAMPLE, limit=3)
    for row in results["samples"]["entailmentbank_qa"]:
        inputs = flan.tokenizer(request_of(row)["prompt"], return_tensors="pt")
        written = flan.model.generate(**inputs, max_new_tokens=49)[0]
        assert row["resps"][0][0] == flan.tokenizer.decode(written, skip_special_tokens=True) != ""
    row = results["samples"]["strategyqa_qa"][0]
    for answer, mean in row["trace"]["details"]["scores"].items():
        inputs = flan.tokenizer(request_of(row)["prompt"], text_target=answer, return_tensors="pt")
        assert mean == close(-flan.model(**inputs).loss.item())


def test_fid_cuts_the_passage_and_never_the_question(flan_fid, run):
    row = {"question": QUESTION, "answer": "sun", "facts": ["Mars orbits the sun. " * 100]}
    (row,) = run(flan_fid, "entailmentbank_qa", [row], gen_kwargs={"max_gen_toks": 1})
    assert request_of(row)["shortened"]
    assert request_of(row)["prompt"].startswith(f"question: {QUESTION} context: Mars orbits")
    assert 195 < flan_fid.engine.count_tokens(request_of(row)["prompt"]) <= 200
    with pytest.raises(UserError, match="even with no evidence"):
        run(flan_fid, "entailmentbank_qa", asked(QUESTION * 100))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A folder with a tiny BERT's config and tokenizer, and two models of that shape."""
    folder = tmp_path_factory.mktemp("bert")
    tokenizer = transformers.BertTokenizer.from_pretrained(REFERENCE / "realm-openqa")
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=8,
        initializer_range=0.5,
    )
    config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    return folder, tokenizer, [transformers.BertModel(config).eval() for _ in range(2)]


def prefixed(prefix, model):
    weights = model.state_dict() | {"embeddings.position_ids": torch.arange(512)}
    return {prefix + key: tensor for key, tensor in weights.items()}


def expected_ranking(bert, sides, pool, query):
    def embed(model, text):
        return pool(model(**bert[1](text, return_tensors="pt")).last_hidden_state[0])

    scores = {fact: (embed(sides[0], query) @ embed(sides[1], fact)).item() for fact in FACTS}
    return [(fact, close(scores[fact])) for fact in sorted(FACTS, key=scores.get, reverse=True)]


def test_dprs_own_file_loads_both_encoders(bert, tmp_path):
    folder, _, (question, context) = bert
    saved = {
        "model_dict": prefixed("question_model.", question) | prefixed("ctx_model.", context),
        "optimizer_dict": {},
        "encoder_params": {"pretrained_model_cfg": str(folder)},
    }
    path = tmp_path / "hf_bert_base.cp"
    torch.save(saved, path, _use_new_zipfile_serialization=False)
    (ranking,) = load_retriever(str(path), None, "cpu").rank([Evidence(QUESTION, tuple(FACTS))])
    expected = expected_ranking(bert, (question, context), lambda s: s[0], QUESTION)
    assert [(passage.text, passage.score) for passage in ranking] == expected
    del saved["model_dict"]["question_model.embeddings.LayerNorm.bias"]
    torch.save(saved, path)
    with pytest.raises(UserError, match="lacks weights"):
        load_retriever(str(path), None, "cpu")


@pytest.mark.parametrize("towers", [["contriever"], ["query_contriever", "passage_contriever"]])
def test_atlas_own_file_loads_its_retriever_and_its_untied_reader(
    bert, words, run, tmp_path, towers
):
    fields = json.loads((REFERENCE / "fid" / "config.json").read_text())
    fields |= {"tie_word_embeddings": False, "feed_forward_proj": "gated-gelu"}
    base = shutil.copytree(words, tmp_path / "t5")
    (base / "config.json").write_text(json.dumps(fields))
    torch.manual_seed(0)
    t5 = transformers.T5ForConditionalGeneration(transformers.T5Config.from_dict(fields)).eval()
    t5.lm_head.weight = torch.nn.Parameter(torch.randn_like(t5.shared.weight))
    weights = {f"reader.module.{key}": tensor for key, tensor in t5.state_dict().items()}
    sides = bert[2][: len(towers)]
    for tower, model in zip(towers, sides, strict=True):
        weights |= prefixed(f"retriever.module.{tower}.", model)
    opt = Namespace(reader_model_type=str(base), retriever_model_path=str(bert[0]))
    torch.save({"model": weights, "opt": opt, "step": 9}, tmp_path / "model.pth.tar")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(words)

    (row,) = run(Atlas(str(tmp_path), k=K), "strategyqa_qa", asked(QUESTION))

    query = f"question: {QUESTION} yes or no? answer: <extra_id_0>"
    ranking = expected_ranking(bert, (sides[0], sides[-1]), lambda s: s.mean(0), query)
    assert [tuple(p.values()) for p in request_of(row)["retrieved"]] == ranking[:K]
    inputs = [f"{query} title:  context: {fact}" for fact, _ in ranking[:K]]
    assert request_of(row)["prompt"] == "\n".join(inputs)
    states = torch.cat([t5.encoder(**tokenizer(i, return_tensors="pt"))[0] for i in inputs], 1)
    for answer, mean in row["trace"]["details"]["scores"].items():
        labels = tokenizer(f"<extra_id_0> {answer}", return_tensors="pt").input_ids
        assert mean == close(-t5(encoder_outputs=(states,), labels=labels).loss.item())

    del weights["reader.module.lm_head.weight"]
    (tmp_path / "model.pth.tar").unlink()
    torch.save({"model": weights, "opt": opt}, tmp_path / "model.pth.tar")
    with pytest.raises(UserError, match=r"lacks weights.*lm_head"):
        Atlas(str(tmp_path))


def word_level(path=REFERENCE / "fairseq" / "checkpoint.pt", **arguments):
    return KnnLm(str(path), k=K, **arguments)


@pytest.mark.parametrize("weight", [0, 0.65])
def test_knnlm_ranks_as_on_fairseq(run, weight):
    expected = FAIRSEQ["rank"][str(weight)]
    (row,) = run(word_level(**{"lambda": weight}), "entailmentbank_lm", ranked(expected))
    assert row["trace"]["details"]["scores"] == close(expected)


def test_knnlm_writes_and_predicts_as_on_fairseq(run):
    model = word_level()
    rows = run(model, "entailmentbank_qa", asked(*FAIRSEQ["written"]), gen_kwargs="max_gen_toks=12")
    for row, written in zip(rows, FAIRSEQ["written"].values(), strict=True):
        assert row["resps"][0][0].split() == [w for w in written if w not in (".", "</s>", "<pad>")]
    (row,) = run(model, "entailmentbank_mask", ranked(["sun"]), gen_kwargs="max_gen_toks=1")
    assert request_of(row)["guesses"] == FAIRSEQ["guesses"]


def test_knnlm_logs_the_facts_that_its_neighbours_lie_in(run):
    row = {"query": "the planets orbit the [MASK].", "target": ["sun", "moon"]}
    (row,) = run(word_level(), "entailmentbank_lm", [row | {"gold_facts": FACTS[:2]}])
    nearest = {"text": FACTS[1], "score": close(0), "prefix": "the planets orbit the sun"}
    assert request_of(row)["retrieved"][0] == nearest
    assert len(request_of(row)["retrieved"]) == K
    assert row["acc"] == 1
    assert row["retrieval_recall"] >= 0.5


def test_rounding_does_not_choose_among_facts_that_start_alike():
    facts = [(7, 1), (7, 2), (7, 3), (8, 4)]
    keys = [torch.full((2, 1), key) for key in (1.0002, 1.0001, 1.0, 5.0)]
    store, query = Datastore(facts, keys, k=2), torch.ones(1)
    assert [neighbour.fact for neighbour in store.neighbours(query)] == [0, 1]
    mass = store.mix(torch.zeros(1, 5), query[None], 0.5).exp()
    assert mass[0].tolist() == close([0.1, 0.35, 0.35, 0.1, 0.1])


def test_knnlm_reads_stacked_projections_and_refuses_other_layouts(run, tmp_path):
    from lm_eval_reasoning.engines.hf.pickles import read_pickle

    saved = read_pickle(REFERENCE / "fairseq" / "checkpoint.pt")
    weights, path = saved["model"], tmp_path / "old.pt"
    for key in [key for key in weights if ".q_proj." in key]:
        parts = [weights.pop(key.replace("q_proj", f"{name}_proj")) for name in "qkv"]
        weights[key.replace("q_proj.", "in_proj_")] = torch.cat(parts)

    def load():
        torch.save({"args": saved["args"], "model": weights}, path)
        return word_level(path)

    with pytest.raises(UserError, match=r"needs its dict\.txt"):
        load()
    (tmp_path / "dict.txt").write_text("mars 1\n")
    with pytest.raises(UserError, match="and it has 1"):
        load()
    shutil.copy(REFERENCE / "fairseq" / "dict.txt", tmp_path)
    (row,) = run(load(), "entailmentbank_lm", ranked(FAIRSEQ["rank"]["0.65"]))
    assert row["trace"]["details"]["scores"] == close(FAIRSEQ["rank"]["0.65"])
    untied = "decoder.adaptive_softmax.tail.0.2.weight"
    weights[untied] = weights[untied] + 1
    with pytest.raises(UserError, match=r"unexpected weights.*tail\.0\.2"):
        load()


def test_knnlm_with_lambda_0_is_its_base_model(smol, run):
    model = KnnLm(smol.model, tokenizer=smol.tokenizer, **{"lambda": 0})
    questions = ["The capital of France is", "After Monday and Tuesday there always comes"]
    rows = run(model, "entailmentbank_qa", asked(*questions), gen_kwargs="max_gen_toks=3")
    for question, row in zip(questions, rows, strict=True):
        plain = Instance("generate_until", {}, (question, {"until": ["."], "max_gen_toks": 3}), 0)
        assert row["resps"][0] == smol.generate_until([plain])
    (row,) = run(model, "entailmentbank_lm", ranked(["sun", "rock star"]))
    for target, mean in row["trace"]["details"]["scores"].items():
        tokens = smol.tokenizer(SENTENCE.replace("[MASK]", target), return_tensors="pt").input_ids
        assert mean == close(-smol.model(tokens, labels=tokens).loss.item())


def test_knnlm_copies_what_its_base_model_cannot_know(smol, run):
    row = {"query": "The moon of Zorblax is called [MASK].", "target": "Quimby"}
    facts = ["Iron rusts.", "The moon of Zorblax is called Quimby."]
    model = KnnLm(smol.model, tokenizer=smol.tokenizer, k=1)
    (row,) = run(
        model, "entailmentbank_mask", [row | {"facts": facts}], gen_kwargs="max_gen_toks=4"
    )
    assert row["hits@1"] == row["hits@5"] == 1


HOP_FACTS = ["Phobos circles Mars.", "Mars is red.", "Grass is green.", "Venus is hot."]
HOP_ROW = {"question": "Which colour has the host of Phobos?", "answer": "red", "facts": HOP_FACTS}


@pytest.fixture
def multi_hop(scripted, monkeypatch):
    def make(reply, logprob=None, **arguments):
        lm = scripted(reply, logprob)
        monkeypatch.setattr(dsp, "load_engine", lambda *_: engine_for(lm))
        return dsp.Dsp("dummy", "bm25", k=1, **arguments)

    return make


def follows_the_format(prompt):
    if prompt.endswith("we first need to find out"):
        return " the host.\nSearch Query: What does Phobos circle?\n\nmore"
    if prompt.endswith("learned the following."):
        return " The host is Mars.\n\nSearch Query: Is Mars red?"
    return f" So.\n\nAnswer: {'red' if '«Mars is red.»' in prompt else 'unknown'}\nmore"


def test_dsp_finds_the_second_fact_by_its_own_query(multi_hop, run):
    (row,) = run(multi_hop(follows_the_format), "entailmentbank_qa", [HOP_ROW])
    first, second, last = request_of(row)["stages"]
    assert row["resps"] == [["red"]]
    assert [hop["retrieved"][0]["text"] for hop in (first, second)] == HOP_FACTS[:2]
    think = "Rationale: Let's think step by step."
    assert first["prompt"] == (
        "Write a search query that will help answer a complex question.\n\n---\n\n"
        "Follow the following format.\n\nQuestion: ${the question to be answered}\n"
        f"{think} To answer this question, we first need to find out ${{the missing information}}\n"
        "Search Query: ${a simple question for seeking the missing information}\n\n---\n\n"
        f"Question: {HOP_ROW['question']}\n"
        f"{think} To answer this question, we first need to find out"
    )
    assert "Context:\n«Phobos circles Mars.»\n\nQuestion:" in second["prompt"]
    assert request_of(row)["prompt"] == last["prompt"]
    assert last["prompt"].endswith(
        "Context:\n[1] «The host is Mars.»\n[2] «Mars is red.»\n\n"
        f"Question: {HOP_ROW['question']}\n\n{think}"
    )


def without_newlines(prompt):
    if prompt.endswith("Search Query:"):
        return "Mars red red"
    return "red" if prompt.endswith("Answer:") else f"thought {len(prompt)}"


def test_dsp_asks_again_for_what_is_missing_and_each_stage_thinks_anew(multi_hop, run):
    model = multi_hop(without_newlines)
    calls, generate = [], model.back_end.generate_until
    model.back_end.generate_until = lambda requests: calls.append(1) or generate(requests)
    others = [HOP_ROW | {"question": f"Is it {number}?"} for number in range(4)]
    row, *_ = run(model, "entailmentbank_qa", [HOP_ROW, *others])
    rationales = [stage["parsed"][0]["rationale"] for stage in request_of(row)["stages"]]
    assert len(set(rationales)) == 3
    assert request_of(row)["prompt"].endswith(f"step by step. {rationales[2]}\n\nAnswer:")
    assert row["exact_match"] == 1
    assert len(calls) == 6, "each stage and each follow-up is one call for all questions"


def test_dsp_scores_yes_and_no_after_its_rationale(multi_hop, run):
    model = multi_hop(without_newlines, lambda context, option: -len(option))
    (row,) = run(model, "strategyqa_qa", asked("Is Mars green?"))
    assert row["acc_sum"] == 1
    assert request_of(row)["prompt"].startswith("Answer questions with yes or no.")
    assert request_of(row)["prompt"].endswith("\n\nAnswer:")


def test_dsp_shows_two_solved_questions_in_its_last_stage_only(multi_hop, evaluate):
    results = evaluate(
        multi_hop(without_newlines), "entailmentbank_qa", SAMPLE | {"fewshot": "short"}
    )
    *hops, last = request_of(results["samples"]["entailmentbank_qa"][0])["stages"]
    solved = (
        "Question: What does a calf first drink?\nAnswer: milk\n\n"
        "Question: What does a copper wire conduct?\nAnswer: electricity\n\n---"
    )
    assert solved in last["prompt"]
    assert not any("calf" in hop["prompt"] for hop in hops)


def test_fusion_adds_the_scores_of_each_querys_best():
    first = [Passage("a", 5), Passage("b", 4), Passage("c", 1), Passage("d", 1)]
    second = [Passage("d", 7), Passage("b", 3), Passage("c", 1), Passage("a", 9)]
    assert dsp.fuse([first, second], 1) == [Passage("d", 7)]
    assert dsp.fuse([first, second], 2) == [Passage("a", 14), Passage("d", 8)]


def test_fusion_of_distances_favours_what_several_queries_find():
    first, second = [Passage("a", -1), Passage("b", -2)], [Passage("a", -1.5), Passage("c", -9)]
    assert [passage.text for passage in dsp.fuse([first, second], 3)] == ["a", "b", "c"]


def index_of(texts, folder, retriever="bm25"):
    rows = [json.dumps({"id": f"p{number}", "text": text}) for number, text in enumerate(texts)]
    (folder / "corpus.jsonl").write_text("\n".join(rows))
    flags = ["--retriever", retriever, "--output_path", str(folder / "index")]
    assert main(["index", str(folder / "corpus.jsonl"), *flags]) == 0
    return folder / "index"


def test_dsp_hops_through_a_corpus(multi_hop, run, tmp_path):
    # The repeated passage would win if it collected its score twice.
    index = index_of([*HOP_FACTS, "Phobos circles Mars."], tmp_path)
    model = multi_hop(follows_the_format, index=index)
    (row,) = run(model, "entailmentbank_qa", [HOP_ROW | {"facts": [], "gold_facts": HOP_FACTS[:2]}])
    first, second, _ = request_of(row)["stages"]
    assert [hop["retrieved"][0]["text"] for hop in (first, second)] == HOP_FACTS[:2]
    assert (row["resps"], request_of(row)["retrieved_ids"]) == ([["red"]], ["p1"])
    assert row["retrieval_recall"] == 0.5
    assert model.get_model_info()["index"]["corpus"]["passages"] == 5


@pytest.mark.parametrize("kind", [Fid, Atlas])
def test_a_corpus_of_a_rows_facts_scores_as_those_facts(kind, bert, words, run, tmp_path, caplog):
    encoder = shutil.copytree(bert[0], tmp_path / "encoder")
    bert[2][0].save_pretrained(encoder)
    arguments = {"pretrained": str(REFERENCE / "fid"), "tokenizer": str(words), "k": 2}
    harness = logging.getLogger("lm_eval.models.huggingface")
    harness.addHandler(caplog.handler)
    own = kind(retriever=str(encoder), **arguments)
    harness.removeHandler(caplog.handler)
    assert "pretrained" not in caplog.text
    from_corpus = kind(index=index_of(FACTS, tmp_path, str(encoder)), **arguments)
    (row,) = ranked(["sun", "moon"])
    (expected,) = run(own, "entailmentbank_lm", [row])
    (found,) = run(from_corpus, "entailmentbank_lm", [row | {"facts": []}])
    assert found["trace"]["details"]["scores"] == close(expected["trace"]["details"]["scores"])
    passages = request_of(expected)["passages"]
    assert request_of(found)["retrieved_ids"] == [f"p{FACTS.index(text)}" for text in passages]


@pytest.mark.parametrize("name", ["realm", "knnlm", "hf-fast", "vllm-fast", "debate"])
def test_a_model_that_cannot_use_a_corpus_names_those_that_can(name):
    with pytest.raises(UserError, match=r"cannot use index=.*rag, fid, atlas or dsp"):
        get_model(name)(pretrained="unused", index="wiki")


def test_a_task_that_a_system_cannot_do_is_refused_before_any_other_runs(multi_hop, evaluate):
    model = multi_hop(without_newlines)
    for other in ("entailmentbank_lm", "entailmentbank_mask", "dynamicqa_static"):
        with pytest.raises(UserError, match=f"dsp cannot do {other}"):
            evaluate(model, ["entailmentbank_qa", other], SAMPLE)
    assert model.back_end.seen == []


def test_what_a_system_would_ignore_is_refused(realm, evaluate):
    with pytest.raises(UserError, match="would ignore --num_fewshot"):
        evaluate(realm, "entailmentbank_qa", SAMPLE, num_fewshot=1)
    with pytest.raises(UserError, match="would ignore fewshot"):
        evaluate(realm, "entailmentbank_qa", SAMPLE | {"fewshot": "short"})
    with pytest.raises(UserError, match="realm cannot do arc_easy"):
        realm.loglikelihood([Instance("loglikelihood", {}, ("a", "b"), 0, ("arc_easy", 0, 1))])
    with pytest.raises(UserError, match="realm takes no argument 'retriever'"):
        Realm(retriever="bm25")


@pytest.mark.parametrize("name", ["fid", "atlas", "realm", "knnlm"])
def test_each_system_runs_every_task_by_its_name(evaluate, words, tmp_path, name):
    t5 = {"pretrained": str(REFERENCE / "fid"), "tokenizer": str(words), "retriever": "bm25"}
    arguments = {
        "realm": {
            "pretrained": str(REFERENCE / "realm-openqa"),
            "masked_lm": str(REFERENCE / "realm-encoder"),
        },
        "knnlm": {"pretrained": str(REFERENCE / "fairseq" / "checkpoint.pt")},
    }.get(name, t5)
    tasks = [
        f"{family}_{kind}"
        for family in ("entailmentbank", "strategyqa")
        for kind in ("qa", "lm", "mask")
    ]
    results = evaluate(
        name, tasks, SAMPLE, model_args=arguments | {"k": 2}, batch_size=1, device="cuda:0", limit=2
    )
    assert get_model(name).name == name
    for task in tasks:
        assert "unscored,none" not in results["results"][task]
        for row in results["samples"][task]:
            for request in row["trace"]["requests"]:
                assert len(request["retrieved"]) == 2
                assert {p["text"] for p in request["retrieved"]} <= set(row["doc"]["facts"])
                assert request["prompt"]
    assert "hits@5,none" in results["results"]["strategyqa_mask"]


@pytest.mark.parametrize("task", ["strategyqa_qa", "entailmentbank_lm", "entailmentbank_mask"])
def test_a_row_with_no_facts_is_still_scored(realm, flan_fid, run, task):
    row = {**asked(QUESTION)[0], **ranked(["sun", "moon"])[0], "facts": []}
    for model in (realm, flan_fid, word_level()):
        (logged,) = run(model, task, [row])
        assert request_of(logged)["retrieved"] == []
        assert logged["metrics"]


@pytest.mark.parametrize("kind", [Fid, Atlas, Realm, KnnLm])
def test_a_mistyped_path_is_named(kind, tmp_path):
    with pytest.raises(UserError, match="is no model's folder or checkpoint"):
        kind(str(tmp_path / "absent.pt"))
