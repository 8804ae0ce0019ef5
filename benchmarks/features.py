"""Time every feature through each interface that has it, at one size and at ten times that.

    python benchmarks/features.py [FEATURE ...] [--documents 50]

The models are one narrow random layer, so what is timed is our work around them. The figures are
seconds of CPU time on one thread, which other programs hardly change.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path

from romqa import words, write_dev, write_sources

OURS = [sys.executable, "-m", "lm_eval_reasoning"]
REALM = Path(__file__).resolve().parents[1] / "tests/models/reference/realm-openqa"
OWN_ROWS = {"data_file": "DIR/rows.json"}
OWN_ROMQA = {"data_file": "DIR/romqa.json.bz2"}
CAUSAL, T5, RETRIEVER = "pretrained=DIR/causal", "pretrained=DIR/t5", "retriever=DIR/encoder"
# The model, its arguments, the task and its options. DIR holds the models and the made-up files.
RUNS = {
    "hf": ("hf", f"{T5},max_length=2048", "entailmentbank_qa", OWN_ROWS),
    "hf-fast": ("hf-fast", f"{T5},max_length=2048", "entailmentbank_qa", OWN_ROWS),
    "rag": ("rag", f"{T5},{RETRIEVER}", "entailmentbank_qa", OWN_ROWS),
    "corpus": ("rag", f"{T5},index=DIR/index", "entailmentbank_qa", OWN_ROWS),
    "fid": ("fid", f"{T5},{RETRIEVER}", "entailmentbank_qa", OWN_ROWS),
    "atlas": ("atlas", f"{T5},{RETRIEVER}", "entailmentbank_qa", OWN_ROWS),
    "dsp": ("dsp", f"{CAUSAL},retriever=bm25", "entailmentbank_qa", OWN_ROWS),
    "knnlm": ("knnlm", CAUSAL, "entailmentbank_qa", OWN_ROWS),
    "realm": ("realm", f"pretrained={REALM}", "entailmentbank_qa", OWN_ROWS),
    "romqa-open": ("hf-fast", CAUSAL, "romqa_open", {"data_file": "DIR/open.json"}),
    "romqa-closed": ("hf-fast", f"{CAUSAL},max_length=200", "romqa_closed", OWN_ROMQA),
    "classifier": ("classifier", "pretrained=DIR/yes,max_length=200", "romqa_closed", OWN_ROMQA),
    "dynamicqa": ("hf-fast", CAUSAL, "dynamicqa_static", {"nli_model": "DIR/nli"}),
    "nli4ct": ("hf-fast", f"{T5},max_length=512", "nli4ct_test", {}),
    "tfidf": ("tfidf", "", "nli4ct_test", {}),
    "debate": ("debate", f"{CAUSAL},agents=3,rounds=2", "nli4ct_test_gen", {}),
    "voting": ("hf-fast", CAUSAL, "llemma_gsm8k", {"majority_voting": 8}),
    "programs": ("hf-fast", CAUSAL, "python_gsm8k", {}),
}
# A question has 100 candidates, 33 texts, or rationales of 150 tokens.
A_TENTH_OF_THE_DOCUMENTS = {"romqa-closed", "classifier", "dynamicqa", "dsp"}
NEW_TOKENS = "max_gen_toks=4"


def save_models(folder):
    import torch
    import transformers as hf

    tokenizer = hf.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer = tokenizer.train_new_from_iterator([words(20_000)], 4096)
    shared = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    sizes = shared | {"hidden_size": 16, "intermediate_size": 16}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    t5 = {"d_model": 16, "d_ff": 16, "d_kv": 16, "num_layers": 1, "num_heads": 1}

    def classifier(*names):
        config = hf.BertConfig(id2label=dict(enumerate(names)), **sizes)
        return hf.BertForSequenceClassification(config)

    torch.manual_seed(0)
    models = {
        "causal": hf.LlamaForCausalLM(hf.LlamaConfig(max_position_embeddings=4096, **sizes)),
        "t5": hf.T5ForConditionalGeneration(hf.T5Config(decoder_start_token_id=0, **shared | t5)),
        "encoder": hf.BertModel(hf.BertConfig(**sizes)),
        "nli": classifier("entailment", "neutral"),
        "yes": classifier("no", "yes"),
    }
    for name, model in models.items():
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)


def write_corpus(path, passages):
    path.write_text("".join(json.dumps({"text": words(40)}) + "\n" for _ in range(passages)))


def write_inputs(folder, documents):
    save_models(folder)
    rows = [
        {"question": f"{words(8)}?", "answer": words(2), "facts": [words(9) for _ in range(25)]}
        for _ in range(documents)
    ]
    rows = [row | {"gold_facts": row["facts"][:3]} for row in rows]
    (folder / "rows.json").write_text(json.dumps(rows))
    rows = [
        {"id": n, "cluster_id": n // 7, "question": row["question"], "dpr": row["facts"]}
        | {"complete_answer": [{"text": row["answer"]}]}
        for n, row in enumerate(rows)
    ]
    (folder / "open.json").write_text(json.dumps(rows))
    write_dev(folder / "romqa.json.bz2", documents // 10)
    write_corpus(folder / "corpus.jsonl", 10_000)
    call(*OURS, "index", folder / "corpus.jsonl", "--retriever=bm25", "--output_path=DIR/index")


def call(*command):
    words = [str(word).replace("DIR", str(Path.cwd())) for word in command]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")


def in_python(name, limit):
    from lm_eval import evaluator

    from lm_eval_reasoning.plugin.launch import task_manager

    model, arguments, task, options = json.loads(json.dumps(RUNS[name]).replace("DIR", "."))
    manager = task_manager([task], options)
    settings = {"confirm_run_unsafe_code": True, "batch_size": 8, "device": "cpu"}
    evaluator.add_env_info = lambda results: None  # the same for every task
    if name != "tfidf":
        settings["gen_kwargs"] = NEW_TOKENS
    with redirect_stderr(StringIO()):
        evaluator.simple_evaluate(
            model, arguments, [task], limit=limit, task_manager=manager, **settings
        )


def as_command(start, name, limit):
    model, arguments, task, options = RUNS[name]
    flags = [f"--model={model}", f"--model_args={arguments}", f"--tasks={task}", f"--limit={limit}"]
    flags += [f"--metadata={json.dumps(options)}", "--confirm_run_unsafe_code", "--batch_size=8"]
    flags += [f"--gen_kwargs={NEW_TOKENS}"] * (name != "tfidf")
    call(
        *start,
        *flags,
        "--device=cpu",
        "--log_samples",
        f"--output_path={tempfile.mkdtemp(dir='.')}",
    )


def index(retriever, documents):
    write_corpus(corpus := Path(f"corpus{documents}.jsonl"), 100 * documents)
    return ["index", corpus, f"--retriever={retriever}"]


def blame(documents):
    flags = [f"--model_args={T5},{RETRIEVER}", f"--metadata={json.dumps(OWN_ROWS)}", "--k=1,3,5"]
    flags += [f"--limit={documents}", f"--gen_kwargs={NEW_TOKENS}"]
    return ["blame", "--tasks=entailmentbank_qa", *flags]


def train(documents):
    changes = f"pretrained=DIR/t5,batch_size=1,max_steps={documents},dev_limit=4"
    return ["train", "nli4ct-flan-t5", f"--set={changes}"]


def prepare(documents):
    write_sources(folder := Path(tempfile.mkdtemp(dir=".")), 50 * documents)
    sources = f"--trex={folder}/trex.zip", f"--wikidata={folder}/dump.json"
    return ["prepare", "romqa", *sources, "--settings=gold", f"--clusters={documents // 10}"]


# Only our command has these. `overhead.py` times the others.
COMMANDS = {
    "index-bm25": partial(index, "bm25"),
    "index-flat": partial(index, "DIR/encoder"),
    "blame": blame,
    "train": train,
    "prepare": prepare,
}


def cpu_seconds(work, *arguments):
    def used():
        both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in both)

    before = used()
    work(*arguments)
    return f"{used() - before:7.1f}"


def timings(name, sizes):
    if name in COMMANDS:
        outputs = (f"--output_path={name}{size}" for size in sizes)
        commands = [[*OURS, *COMMANDS[name](size), next(outputs)] for size in sizes]
        return [" " * 28, *(cpu_seconds(call, *command) for command in commands)]
    in_python(name, 1)  # pays for imports and for caches of data
    stock = partial(as_command, [sys.executable, "-m", "lm_eval"])
    figures = []
    for interface in (in_python, stock, partial(as_command, [*OURS, "run"])):
        for size in sizes:
            limit = size // 10 if name in A_TENTH_OF_THE_DOCUMENTS else size
            figures.append(cpu_seconds(interface, name, limit))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=[*RUNS, *COMMANDS])
    parser.add_argument("--documents", type=int, default=50)
    given = parser.parse_args()
    sizes = given.documents, 10 * given.documents
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
        write_inputs(Path(folder), sizes[1])
        print(f"{'':14}{'Python':>14}{'lm_eval':>14}{'our command':>14}")
        print(f"{'documents':14}" + "".join(f"{size:7}" for size in sizes * 3))
        for name in given.features:
            print(f"{name:14}" + "".join(timings(name, sizes)), flush=True)


if __name__ == "__main__":
    main()
