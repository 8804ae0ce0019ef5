"""Time ranking, Fusion-in-Decoder and kNN-LM beside their peers, on the first rows of real tasks.

    python benchmarks/retrieval_reasoning.py [--rows 8] [ranking] [fid] [knnlm]

Models are loaded before the clock starts. Each line ends with the score, which must agree.
"""

import argparse
import time

import torch
from lm_eval import evaluator
from lm_eval.models.huggingface import HFLM

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.models.fid import Fid
from lm_eval_reasoning.models.hf_fast import FastHF
from lm_eval_reasoning.models.knnlm import KnnLm
from lm_eval_reasoning.plugin.launch import load_tasks, task_manager
from lm_eval_reasoning.scorers.ranking import choice_credit

T5, CAUSAL, K = "google/flan-t5-small", "distilbert/distilgpt2", 5


def through_harness(model, task, rows):
    results = evaluator.simple_evaluate(
        model, tasks=[task], task_manager=task_manager([task]), limit=rows, bootstrap_iters=0
    )
    return [row["trace"]["details"]["scores"] for row in results["samples"][task]]


def plain_fid(fid, docs):
    """As the paper's code does it: one forward pass for each option, its inputs padded alike."""
    model, tokenizer = fid.back_end.model, fid.back_end.tokenizer
    for doc in docs:
        query = doc["query"].replace("[MASK]", "<extra_id_0>")
        (ranking,) = fid.retriever.rank([Evidence(query, tuple(doc["facts"]))])
        texts = [f"question: {query} context: {passage.text}" for passage in ranking[:K]]
        inputs, scores = tokenizer(texts, padding=True, return_tensors="pt"), {}
        for option in doc["target"]:
            label = f"question: {doc['query'].replace('[MASK]', option)}"
            scores[option] = -model(
                encoder_outputs=(model.encoder(**inputs)[0].flatten(0, 1)[None],),
                attention_mask=inputs.attention_mask.view(1, -1),
                labels=tokenizer(label, add_special_tokens=False, return_tensors="pt").input_ids,
            ).loss.item()
        yield scores


def plain_knnlm(knnlm, docs):
    """One forward pass for each fact and each option, and an exhaustive search in torch."""
    model, tokenizer = knnlm.back_end.model, knnlm.back_end.tokenizer
    keys = []

    def run(part, text):
        tokens = tokenizer(text, return_tensors="pt").input_ids
        output = part(tokens)[0]
        return keys.pop()[0, :-1], tokens[0, 1:], output[0, :-1]

    with model.transformer.h[-1].mlp.register_forward_pre_hook(lambda _, x: keys.append(x[0])):
        for doc in docs:
            stored, values, _ = map(
                torch.cat, zip(*(run(model.transformer, f) for f in doc["facts"]), strict=True)
            )
            # Facts that start alike tie, and the earlier one must win.
            facts = tokenizer(doc["facts"]).input_ids
            prefixes = [fact[:end] for fact in facts for end in range(1, len(fact))]
            stored = stored[[prefixes.index(prefix) for prefix in prefixes]]
            scores = {}
            for option in doc["target"]:
                own, targets, logits = run(model, doc["query"].replace("[MASK]", option))
                distances = torch.cdist(own, stored, compute_mode="donot_use_mm_for_euclid_dist")
                distances, nearest = (part[:, :K] for part in distances.sort(stable=True))
                closeness = -(distances**2)
                votes = (closeness.softmax(-1) * (values[nearest] == targets[:, None])).sum(-1)
                base = logits.softmax(-1)[range(len(targets)), targets]
                scores[option] = (0.65 * votes + 0.35 * base).log().mean().item()
            yield scores


def compare(title, docs, ours, peer_name, peer):
    print(f"{title}, {len(docs)} rows")
    seconds, scores = [], []
    for name, work in (("ours", ours), (peer_name, peer)):
        began = time.perf_counter()
        scores.append(list(work()))
        seconds.append(time.perf_counter() - began)
        credits = [choice_credit(s, d["target"][0]) for s, d in zip(scores[-1], docs, strict=True)]
        print(f"  {name:14} {seconds[-1]:6.1f} s  acc {sum(credits) / len(docs):.3f}", flush=True)
    gap = max(abs(a[option] - b[option]) for a, b in zip(*scores, strict=True) for option in a)
    print(f"  {seconds[1] / seconds[0]:.2f}x; option scores differ by at most {gap:.0e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ranking", "fid", "knnlm"])
    parser.add_argument("--rows", type=int, default=8)
    given, task = parser.parse_args(), "entailmentbank_lm"
    docs = load_tasks([task], {})[task].eval_docs[: given.rows]
    torch.set_grad_enabled(False)
    # Describing the machine takes seconds, and is no part of the work.
    evaluator.add_env_info = lambda results: None

    def ours(model):
        return lambda: through_harness(model, task, given.rows)

    if "ranking" in given.parts:
        fast, stock = FastHF(T5, device="cpu"), HFLM(T5, device="cpu", batch_size=16)
        compare("Ranking over all 25 facts", docs, ours(fast), "hf, batch 16", ours(stock))
    if "fid" in given.parts:
        fid = Fid(T5, "bm25", k=K, device="cpu")
        compare("fid", docs, ours(fid), "plain script", lambda: plain_fid(fid, docs))
    if "knnlm" in given.parts:
        knnlm = KnnLm(CAUSAL, k=K, device="cpu")
        compare("knnlm", docs, ours(knnlm), "plain script", lambda: plain_knnlm(knnlm, docs))


if __name__ == "__main__":
    main()
