"""Ranking, prediction, yes-or-no questions, few-shot modes and recall, in both families."""

import json

import pytest
import torch
from lm_eval.api.model import TemplateLM

from lm_eval_reasoning.contracts.record import Record
from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models import rag
from lm_eval_reasoning.plugin.launch import load_tasks

SAMPLE = {"data": "sample"}


class WordModel(TemplateLM):
    """A token is a word, and `logprob(word)` is its log-probability anywhere."""

    tokenizer, eot_token_id, max_length = "words", 0, 10_000
    generate_until = loglikelihood_rolling = None

    def __init__(self, logprob):
        super().__init__()
        self.logprob = logprob

    def tok_encode(self, text, **_):
        return text.split()

    def _loglikelihood_tokens(self, requests, **_):
        return [(sum(map(self.logprob, words)), False) for _, _, words in requests]


@pytest.fixture
def own(tmp_path):
    def options(*rows):
        (tmp_path / "rows.json").write_text(json.dumps(rows))
        return {"data_file": str(tmp_path / "rows.json")}

    return options


def load(task, options):
    return load_tasks([task], options)[task]


def metrics(results, task):
    row = results["results"][task]
    names = [name for name in row if name.endswith(",none") and "_stderr" not in name]
    return {name.removesuffix(",none"): row[name] for name in names}


def test_a_model_that_scores_all_options_alike_gets_chance(evaluate, shared_data):
    tasks = {"strategyqa_qa": 0.5, "entailmentbank_lm_task1": 0.352, "strategyqa_lm": 0.270}
    results = evaluate(WordModel(lambda word: -0.1), list(tasks))
    for task, chance in tasks.items():
        docs = [row["doc"] for row in results["samples"][task]]
        exactly = sum(1 / len(doc.get("target") or doc["answer"]) for doc in docs) / len(docs)
        assert (
            metrics(results, task)["acc"]
            == pytest.approx(exactly)
            == pytest.approx(chance, abs=6e-4)
        )


def test_ranking_goes_by_the_mean_loss_and_not_by_the_sum(evaluate, own):
    row = {"query": "It is [MASK]", "target": ["very very likely", "odd"], "facts": ["A fact."]}
    model = WordModel(lambda word: -2.0 if word == "odd" else -1.0)
    results = evaluate(model, "entailmentbank_lm", own(row))
    assert metrics(results, "entailmentbank_lm") == {"acc": 1, "acc_sum": 0}
    (logged,) = results["samples"]["entailmentbank_lm"]
    assert logged["trace"]["details"]["scores"] == {"odd": -4 / 3, "very very likely": -1}


def test_the_order_of_the_requests_does_not_give_away_the_truth(evaluate, scripted, own):
    seen = []
    for targets in (["sun", "moon", "star"], ["star", "sun", "moon"]):
        model = scripted(logprob=lambda context, text: -1.0)
        row = {"query": "A [MASK].", "target": targets, "facts": ["A fact."]}
        results = evaluate(model, "strategyqa_lm", own(row))
        (logged,) = results["samples"]["strategyqa_lm"]
        seen.append([request["continuation"] for request in logged["trace"]["requests"]])
    assert seen[0] == seen[1] == [" A moon.", " A star.", " A sun."]
    # With no tokenizer there is no mean, and the sum has its own name.
    assert metrics(results, "strategyqa_lm") == {"acc_sum": pytest.approx(1 / 3)}


@pytest.mark.parametrize("task", ["strategyqa_qa", "entailmentbank_lm_task1", "strategyqa_lm"])
def test_a_t5s_score_is_its_own_loss_with_the_end_token(evaluate, flan, shared_data, task):
    results = evaluate(flan, task, limit=2)
    for row in results["samples"][task]:
        doc, prompt = row["doc"], row["trace"]["requests"][0]["prompt"]
        facts = " ".join(doc["facts"])
        is_question = "question" in doc
        asked = f"Answer the following question.\n{facts} {doc.get('question')}"
        assert prompt == (asked if is_question else facts)
        for option, mean in row["trace"]["details"]["scores"].items():
            label = option if is_question else doc["query"].replace("[MASK]", option)
            inputs = flan.tokenizer(prompt, text_target=label, return_tensors="pt")
            assert mean == pytest.approx(-flan.model(**inputs).loss.item(), abs=1e-4)


def test_a_causal_models_score_is_its_loss_on_the_sentence(evaluate, smol, own):
    row = {
        "query": "Mars orbits the [MASK].",
        "target": ["sun", "big oak"],
        "facts": ["Suns shine."],
    }
    (logged,) = evaluate(smol, "entailmentbank_lm", own(row))["samples"]["entailmentbank_lm"]
    for option, mean in logged["trace"]["details"]["scores"].items():
        tokens = torch.tensor([smol.tok_encode(f"Suns shine. Mars orbits the {option}.")])
        labels = tokens.clone()
        labels[0, : len(smol.tok_encode("Suns shine."))] = -100
        assert mean == pytest.approx(-smol.model(tokens, labels=labels).loss.item(), abs=1e-4)


def test_guesses_start_with_the_five_likeliest_tokens(evaluate, smol, flan, own):
    row = {"query": "Paris is in [MASK] today.", "target": "France", "facts": ["Paris is French."]}
    prompts = {
        smol: "Paris is French. Paris is in",
        flan: "Paris is French. Paris is in <extra_id_0> today.",
    }
    for lm, prompt in prompts.items():
        results = evaluate(lm, "strategyqa_mask", own(row), gen_kwargs="max_gen_toks=1")
        (logged,) = results["samples"]["strategyqa_mask"]
        (request,) = logged["trace"]["requests"]
        assert request["prompt"] == prompt
        start = {"decoder_input_ids": torch.tensor([[0]])} if lm is flan else {}
        best = (
            lm.model(torch.tensor([lm.tok_encode(prompt)]), **start).logits[0, -1].topk(5).indices
        )
        assert request["guesses"] == [lm.tok_decode([token]) for token in best.tolist()]
        assert logged["resps"] == [request["guesses"][:1]]
        assert logged["hits@5"] == ("France" in map(str.strip, request["guesses"]))


def test_guesses_branch_after_a_sentinel(flan):
    from lm_eval_reasoning.engines.hf.guesses import _BranchingWriter
    from lm_eval_reasoning.engines.types import Draw, Job, Settings

    writer, sentinel = _BranchingWriter(flan), flan.tokenizer.convert_tokens_to_ids("<extra_id_0>")
    rows = [writer.start(Draw(Job("", Settings(5)), rank), ()) for rank in range(2)]
    for likeliest in ([sentinel, 10], [20, 21], [30, 31]):
        logits = torch.zeros(2, 32128)
        logits[:, likeliest] = torch.tensor([2.0, 1.0])
        writer.advance(rows, logits)
    assert [row.tokens for row in rows] == [[sentinel, 20, 30], [sentinel, 21, 30]]


def test_a_model_with_one_guess_gets_no_hits_at_5(evaluate, scripted):
    results = evaluate(
        scripted(lambda prompt: " the sun, of course"), "entailmentbank_mask", SAMPLE
    )
    assert metrics(results, "entailmentbank_mask") == {"hits@1": pytest.approx(1 / 6)}


def test_a_chat_model_is_told_to_fill_the_blank(smol):
    task = load("strategyqa_mask", SAMPLE)
    task.check_back_end(engine_for(smol), uses_chat_template=True)
    assert task.doc_to_text(task.eval_docs[0]) == (
        "Fill in the blank. Reply with only the missing words.\n"
        "Penguins are birds that cannot fly. "
        "The English Channel lies between England and France.\n"
        "A penguin could not fly from England to _____."
    )


def test_a_model_that_cannot_score_is_sent_to_the_generative_task(evaluate, scripted):
    model = scripted(lambda prompt: "No, it could not.")
    engine = engine_for(model)
    engine.can_score = False
    with pytest.raises(UserError, match="strategyqa_qa_gen"):
        load("strategyqa_qa", SAMPLE).check_back_end(engine, uses_chat_template=False)
    found = metrics(evaluate(model, "strategyqa_qa_gen", SAMPLE), "strategyqa_qa_gen")
    assert (found["acc_generated"], found["exact_match"]) == (0.5, 0)
    assert "acc" not in found


def test_the_short_prompt_is_the_papers(evaluate, scripted, shared_data):
    model = scripted(lambda prompt: "summer")
    evaluate(model, "entailmentbank_qa", {"fewshot": "short", "fact_type": "single_fact"}, limit=1)
    ((prompt, settings),) = model.seen
    assert prompt.startswith(
        "Please answer questions with very short answers.\n---\n\nContext:\n[1] "
    )
    assert prompt.count("\nAnswer: ") == 7
    assert "which type of energy?\nAnswer: mechanical\n\nContext:\n[1] A structure" in prompt
    _, layout, asked = prompt.rsplit("\n\n---\n\n", 2)
    assert layout == (
        "Follow the following format.\n\nContext:\n${sources that may contain relevant content}\n\n"
        "Question: ${the question to be answered}\nAnswer: ${a very short answer}"
    )
    assert asked.startswith("Context:\n[1] Northern hemisphere")
    assert asked.endswith("in the Northern Hemisphere?\nAnswer: ")
    assert "\nContext:" in settings["until"]


def test_the_boolean_prompt_generates(evaluate, scripted, shared_data):
    model = scripted(lambda prompt: "no")
    results = evaluate(model, "strategyqa_qa", {"fewshot": "boolean"}, gen_kwargs="max_gen_toks=3")
    assert metrics(results, "strategyqa_qa")["paper_f1"] == pytest.approx(245 / 447)
    prompt, settings = model.seen[0]
    assert "own a Torah? yes or no?\n\nAnswer: yes\n\nContext:\n[1] Frost" in prompt
    assert settings["max_gen_toks"] == 3


def test_few_shot_mistakes_are_refused(evaluate, scripted):
    with pytest.raises(UserError, match="fewshot"):
        load("strategyqa_qa", SAMPLE | {"fewshot": "short"})
    with pytest.raises(UserError, match="Remove --num_fewshot"):
        evaluate(scripted(), "entailmentbank_qa", SAMPLE | {"fewshot": "short"}, num_fewshot=1)


def test_exemplars_show_the_true_sentence(evaluate, scripted):
    model = scripted(logprob=lambda context, text: -1.0)
    evaluate(model, "strategyqa_lm", SAMPLE, num_fewshot=5, limit=1)
    assert "Insects have six legs. An ant has six legs, which" in model.seen[0][0]
    assert "penguin could" not in model.seen[0][0]


def test_recall_at_a_depth_needs_every_row_to_reach_it(evaluate, scripted, own, monkeypatch):
    facts = ["red apple pie", "red apple", "red", "blue", "green"]
    rows = [
        {"question": "red apple pie", "answer": "x", "facts": facts, "gold_facts": gold}
        for gold in (["red apple pie"], ["red apple", "red", "green"])
    ]
    monkeypatch.setattr(rag, "load_engine", lambda *_: engine_for(scripted(lambda prompt: "x")))
    options = own(*rows) | {"recall_at": [1, 2, "gold"]}

    def recalls(k):
        results = evaluate(rag.Rag("dummy", "bm25", k=k), "entailmentbank_qa", options)
        return {
            n: v for n, v in metrics(results, "entailmentbank_qa").items() if n.startswith("re")
        }

    shallow = {"recall@1": 1 / 2, "recall@2": 2 / 3}
    assert recalls(2) == pytest.approx(shallow | {"retrieval_recall": 2 / 3})
    deep = {"retrieval_recall": 5 / 6, "retrieval_accuracy": 5 / 6}
    assert recalls(3) == pytest.approx(shallow | deep)
    assert recalls("gold") == pytest.approx(deep | {"recall@1": 1 / 2})


def test_a_logged_row_scores_the_same_again(evaluate):
    results = evaluate(WordModel(lambda word: -len(word)), "entailmentbank_lm", SAMPLE)
    task = load("entailmentbank_lm", SAMPLE)
    for row in results["samples"]["entailmentbank_lm"]:
        record = Record.from_log(json.loads(json.dumps(row)))
        assert task.score(record) == record.verdict


@pytest.mark.parametrize(
    ("task", "rows", "complete", "published"),
    [
        ("entailmentbank_lm_task1", 240, 240, 232),
        ("entailmentbank_mask", 263, 263, 252),
        ("entailmentbank_lm_task3", 259, 0, 0),
        ("strategyqa_mask", 447, 0, 0),
    ],
)
def test_masked_rows_get_their_complete_gold_facts(shared_data, task, rows, complete, published):
    docs = load(task, {}).eval_docs
    assert len(docs) == rows
    assert sum(bool(doc["gold_facts"]) for doc in docs) == complete
    assert sum(bool(doc["published_gold_facts"]) for doc in docs) == published
    assert all({*d["published_gold_facts"]} <= {*d["gold_facts"]} <= {*d["facts"]} for d in docs)


@pytest.mark.parametrize("answer", [False, "No", " FALSE ", ["no", "yes"], ["no"]])
def test_a_users_yes_or_no_is_read_in_any_spelling(own, answer):
    (doc,) = load(
        "strategyqa_qa", own({"question": "Is it?", "answer": answer, "facts": []})
    ).eval_docs
    assert (doc["question"], doc["answer"]) == ("Is it? yes or no?", ["no", "yes"])


@pytest.mark.parametrize(
    ("task", "row", "message"),
    [
        ("strategyqa_qa", {"question": "Is it?", "answer": "maybe"}, "must be yes, no"),
        ("strategyqa_lm", {"query": "No gap.", "target": ["a", "b"]}, "once, not 0 times"),
        ("strategyqa_mask", {"query": "[MASK] or [mask]", "target": "a"}, "once, not 2 times"),
        ("entailmentbank_lm", {"query": "A [MASK].", "target": ["a", "a "]}, "then wrong ones"),
    ],
)
def test_a_bad_row_is_named(own, task, row, message):
    with pytest.raises(UserError, match=f"row 1, field.*{message}"):
        load(task, own(row | {"facts": ["A fact."]}))


@pytest.mark.parametrize(
    "question", ["Is it? Yes or no?", "Is it?\xa0yes\xa0or\xa0no?", "Is it (yes or no)"]
)
def test_a_question_that_asks_for_yes_or_no_stays_as_it_is(own, question):
    (doc,) = load(
        "strategyqa_qa", own({"question": question, "answer": "no", "facts": []})
    ).eval_docs
    assert doc["question"] == question
