import json
import shutil

import pytest
import torch
import transformers
import yaml
from lm_eval.api.instance import Instance
from lm_eval.models.api_models import JsonChatStr

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.engines.text import TextEngine
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models import rag
from lm_eval_reasoning.models.rag import Rag

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SAMPLE = {"data": "sample"}
PASSAGES = {
    "zorn": "The capital of Zorn is Oslo.",
    "quill": 'The river of Quill is the "Nile".',
    "quill2": "Quill has one long river and many farms.",
    "trout": "A trout uses gills to breathe.",
    "example": "Mercury is the planet nearest the sun.",
    "gold": "Oslo Nile",
}
DOCS = [
    {"q": "What is the capital of Zorn?", "a": "Oslo", "options": ["Rome", "Oslo"], "label": 1},
    {"q": "Which river is in Quill?", "a": "Nile", "options": ["Nile", "a b c d"], "label": 0},
]
EXAMPLE = {"q": "Which planet is nearest the sun?", "a": "Mercury"}
GENERATE = {
    "output_type": "generate_until",
    "doc_to_text": "Question: {{q}}\nAnswer:",
    "doc_to_target": "a",
    "generation_kwargs": {"until": ["\n"], "max_gen_toks": 4},
    "metric_list": [{"metric": "exact_match"}],
    "fewshot_config": {"samples": [EXAMPLE]},
}
CHOOSE = {
    "output_type": "multiple_choice",
    "doc_to_text": "Question: {{q}}\nAnswer:",
    "doc_to_choice": "options",
    "doc_to_target": "label",
    "metric_list": [{"metric": "acc"}, {"metric": "acc_mutual_info"}],
}
PLAIN_TASKS = {
    "plain_generate": GENERATE,
    "plain_choose": CHOOSE,
    "plain_built_in": GENERATE | {"doc_to_text": "Q: Nearest planet?\nA: Mercury\nQ: {{q}}\nA:"},
    # As in WinoGrande, the options are contexts, and one text is scored after each.
    "plain_contexts": CHOOSE
    | {"doc_to_text": "label", "doc_to_choice": "{{[q ~ ' Yes', q ~ ' No no no']}}"}
    | {"doc_to_target": "it is", "metric_list": [{"metric": "acc"}]},
    "plain_perplexity": {"output_type": "loglikelihood_rolling", "doc_to_text": ""}
    | {"doc_to_target": "q"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A corpus, its BM25 index, and tasks that use nothing of ours."""
    folder = tmp_path_factory.mktemp("corpus")
    rows = [{"id": name, "text": text} for name, text in PASSAGES.items()]
    for name, own in (("corpus", rows), ("docs", DOCS)):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, own)))
    files = {"data_files": {"test": str(folder / "docs.jsonl")}, "cache_dir": str(folder / "cache")}
    data = {"dataset_path": "json", "dataset_kwargs": files, "test_split": "test"}
    for name, config in PLAIN_TASKS.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump({"task": name, **data, **config}))
    build(folder, "bm25", "bm25")
    return folder


def build(folder, name, retriever):
    command = ["index", folder / "corpus.jsonl", "--output_path", folder / name]
    return main([*map(str, command), "--retriever", str(retriever)])


@pytest.fixture
def reader(scripted, monkeypatch):
    """What `Rag` loads as its back end."""
    model = scripted(lambda prompt: "Oslo", lambda context, text: -float(len(text)))
    monkeypatch.setattr(rag, "load_engine", lambda *arguments: TextEngine(model))
    return model


@pytest.fixture
def run(evaluate, folder):
    def run(task, k=1, index="bm25", metadata=None, model=None, **settings):
        model = model or Rag(index=folder / index, k=k, pretrained="unused")
        return evaluate(model, task, metadata, str(folder), bootstrap_iters=0, **settings)

    return run


def limit_window(model, words):
    model.tokenizer, model.tok_encode, model.max_length = "by spaces", str.split, words


def test_the_query_is_the_question_and_passages_come_after_the_examples(run, reader):
    results = run("plain_generate", k=5, num_fewshot=1)
    row = results["samples"]["plain_generate"][0]
    example, question = (f"Question: {doc['q']}\nAnswer:" for doc in (EXAMPLE, DOCS[0]))
    prompt = f"{example} Mercury\n\n{PASSAGES['zorn']}\n\n{question}"
    log = row["retrieval"]
    assert (log["query"], log["retrieved_ids"]) == (f"Question: {DOCS[0]['q']}", ["zorn"])
    assert [reader.seen[0][0]] == log["prompts"] == [prompt]
    assert log["retrieved"][0]["score"] > 0
    assert row["arguments"][0][0] == f"{example} Mercury\n\n{question}"
    assert results["config"]["index"]["corpus"]["passages"] == len(PASSAGES)


def test_examples_that_are_built_into_the_template_are_not_searched_for(run, reader):
    log = run("plain_built_in", k=5)["samples"]["plain_built_in"][0]["retrieval"]
    assert (log["query"], log["retrieved_ids"]) == (f"Q: {DOCS[0]['q']}", ["zorn"])


def test_chosen_documents_get_their_own_log(run, reader):
    (row,) = run("plain_generate", samples={"plain_generate": [1]})["samples"]["plain_generate"]
    assert (row["doc_id"], row["retrieval"]["retrieved_ids"]) == (1, ["quill"])


@pytest.mark.parametrize("for_an_api", [False, True])
def test_passages_land_in_the_last_user_turn(run, reader, for_an_api):
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")

    def template(messages, add_generation_prompt=True):
        if for_an_api:
            return JsonChatStr(json.dumps(messages, ensure_ascii=False))
        return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    reader.apply_chat_template = template
    type(reader).tokenizer_name = "chat"
    settings = {"apply_chat_template": True, "num_fewshot": 1, "system_instruction": "Be brief."}
    try:
        run("plain_generate", **settings, log_samples=not for_an_api)
    finally:
        del type(reader).tokenizer_name
    turns = [
        ("system", "Be brief."),
        ("user", f"Question: {EXAMPLE['q']}\nAnswer:"),
        ("assistant", "Mercury"),
        ("user", f"{PASSAGES['quill']}\n\nQuestion: {DOCS[1]['q']}\nAnswer:"),
    ]
    assert reader.seen[1][0] == template([{"role": r, "content": c} for r, c in turns])


def test_all_options_get_the_passages_that_fit_beside_the_longest(run, reader):
    # The question has 7 words and the passages 7 and 8, so both fit beside a short option only.
    limit_window(reader, 24)
    results = run("plain_choose", k=2)
    log = results["samples"]["plain_choose"][1]["retrieval"]
    assert (log["retrieved_ids"], log["shortened"]) == (["quill", "quill2"], True)
    prompt = f"{PASSAGES['quill']}\n\nQuestion: {DOCS[1]['q']}\nAnswer:"
    # Mutual information also scores each option after nothing, which must stay so.
    assert {pair for pair in reader.seen if pair[1] in (" Nile", " a b c d")} == {
        (context, option) for context in (prompt, "") for option in (" Nile", " a b c d")
    }
    assert results["results"]["plain_choose"]["shortened_evidence,none"] == 1


def test_options_that_are_contexts_share_their_passages(run, reader):
    limit_window(reader, 23)
    log = run("plain_contexts", k=2)["samples"]["plain_contexts"][1]["retrieval"]
    lead = f"{PASSAGES['quill']}\n\n{DOCS[1]['q']}"
    assert log["prompts"] == [f"{lead} Yes", f"{lead} No no no"]


def test_a_question_that_fills_the_window_is_left_as_the_harness_wrote_it(run, reader):
    limit_window(reader, 8)
    results = run("plain_generate")
    assert reader.seen[0][0] == f"Question: {DOCS[0]['q']}\nAnswer:"
    assert results["results"]["plain_generate"]["truncated_prompts,none"] == 2


def test_what_has_no_question_is_refused(run, reader, folder):
    with pytest.raises(UserError, match="plain_perplexity puts no question"):
        run("plain_perplexity")
    bare = Instance("generate_until", {}, ("Who?", {}), 0)
    with pytest.raises(UserError, match="simple_evaluate"):
        Rag(index=folder / "bm25", pretrained="unused").generate_until([bare])


def test_the_corpus_takes_the_place_of_a_tasks_own_facts(run, reader):
    row = run("entailmentbank_qa", metadata=SAMPLE)["samples"]["entailmentbank_qa"][3]
    (trace,) = row["trace"]["requests"]
    question = row["doc"]["question"]
    assert trace["prompt"] == f"Answer the following question.\n{PASSAGES['trout']} {question}"
    assert (trace["query"], trace["retrieved_ids"]) == (question, ["trout"])


def test_a_task_of_ours_with_no_evidence_gets_passages(run, reader, tmp_path):
    question = "A trout has 2 gills. How many have 3?"
    (tmp_path / "a.jsonl").write_text(json.dumps({"question": question, "answer": "#### 6"}))
    metadata = {"data_file": str(tmp_path / "a.jsonl")}
    (row,) = run("llemma_gsm8k", metadata=metadata)["samples"]["llemma_gsm8k"]
    (trace,) = row["trace"]["requests"]
    examples, _, asked = trace["prompt"].partition(f"{PASSAGES['trout']}\n\n")
    assert question in asked and len(asked) < len(question) + 30
    assert examples + asked == row["arguments"][0][0]


def test_contexts_that_are_the_experiment_are_left_alone(run, reader):
    def prompts(model):
        task, metadata = "dynamicqa_temporal", SAMPLE | {"num_samples": 0}
        (row,) = run(task, metadata=metadata, model=model, limit=1)["samples"][task]
        return row["trace"]["requests"]

    assert prompts(None) == prompts(reader)


def test_k_gold_gives_each_question_its_own_number_of_facts(run, reader, tmp_path):
    facts = ["Owls hunt mice.", "Owls hunt at night.", "Mice eat seeds.", "Rain is wet."]
    row = {"question": "What do owls hunt at night?", "answer": "mice", "facts": facts}
    rows = [row | {"gold_facts": facts[:count]} for count in (1, 3, 0)]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    settings = {
        "metadata": {"data_file": str(tmp_path / "a.json")},
        "model": Rag(retriever="bm25", k="gold", pretrained="unused"),
    }
    with pytest.raises(UserError, match="none for document 2"):
        run("entailmentbank_qa", **settings)
    assert reader.seen == []
    logged = run("entailmentbank_qa", **settings, limit=2)["samples"]["entailmentbank_qa"]
    passages = [row["trace"]["requests"][0]["passages"] for row in logged]
    assert passages == [[facts[1]], [facts[1], facts[0], facts[2]]]


def test_a_real_encoder_and_reader_answer_from_the_corpus(run, folder, flan):
    from sentence_transformers import SentenceTransformer

    assert build(folder, "minilm", MINILM) == 0
    model = Rag(index=folder / "minilm", k=1, pretrained=flan.model, tokenizer=flan.tokenizer)
    (row,) = run("plain_generate", model=model, limit=1)["samples"]["plain_generate"]
    assert (row["filtered_resps"], row["retrieval"]["retrieved_ids"]) == (["Oslo"], ["zorn"])
    peer = SentenceTransformer(MINILM, device="cpu")
    cosine = peer.similarity(*peer.encode([row["retrieval"]["query"], PASSAGES["zorn"]])).item()
    assert row["retrieval"]["retrieved"][0]["score"] == pytest.approx(cosine, abs=1e-5)


def test_another_encoder_is_refused_before_the_reader_loads(folder, monkeypatch, capsys):
    class ReaderLoads(Exception):
        pass

    def load_engine(*arguments):
        raise ReaderLoads

    monkeypatch.setattr(rag, "load_engine", load_engine)
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    for seed, name in enumerate(("one", "other")):
        torch.manual_seed(seed)
        config = transformers.BertConfig(num_hidden_layers=1, **shape)
        transformers.BertModel(config, add_pooling_layer=False).save_pretrained(folder / name)
        transformers.AutoTokenizer.from_pretrained(MINILM).save_pretrained(folder / name)
    for name in ("copy", "cased"):
        shutil.copytree(folder / "one", folder / name)
    cased = transformers.AutoTokenizer.from_pretrained(MINILM, do_lower_case=False)
    cased.save_pretrained(folder / "cased")
    assert build(folder, "tiny", folder / "one") == 0
    outcomes = {
        ("tiny", None): ReaderLoads,
        ("tiny", folder / "copy"): ReaderLoads,
        ("tiny", folder / "other"): "other weights",
        ("tiny", folder / "cased"): "another tokenizer",
        ("tiny", "bm25"): "not bm25",
        ("bm25", MINILM): "built with the retriever bm25",
        ("nowhere", None): "is no index",
    }
    for (index, retriever), outcome in outcomes.items():
        error, message = (UserError, outcome) if isinstance(outcome, str) else (outcome, None)
        with pytest.raises(error, match=message):
            Rag(index=folder / index, retriever=retriever and str(retriever), pretrained="unused")
    assert build(folder, "tiny", folder / "other") == 2
    assert "other weights" in capsys.readouterr().err
