import json
import math
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from accelerate import Accelerator
from filelock import FileLock
from safetensors.torch import load_file
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from lm_eval_reasoning.contracts.example import Example
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import load_tasks
from lm_eval_reasoning.training import trainer
from lm_eval_reasoning.training.batches import Batches
from lm_eval_reasoning.training.network import load_model
from lm_eval_reasoning.training.recipe import SHIPPED, read_recipe

SHORT = {
    "lora": None,
    "learning_rate": 0.003,
    "batch_size": 3,
    "epochs": 3,
    "max_target_length": 16,
}
# Stopping early would end on the first three finished beams, which in so small a model are poor.
BEAMS = {"max_gen_toks": 40, "early_stopping": False}


def curves(folder):
    return list(map(json.loads, (folder / "curves.jsonl").read_text().splitlines()))


def weights(folder):
    return load_file(folder / "model/model.safetensors")


@pytest.mark.parametrize("recipe", ["romqa-seq2seq", "romqa-binary", "romqa-binary-gold"])
def test_each_romqa_baseline_learns_the_samples_training_rows(train, evaluate, tmp_path, recipe):
    rows = str(SAMPLES / "romqa_train.jsonl")
    changes = {"learning_rate": 0.003, "batch_size": 6, "max_steps": 100, "dev_limit": None}
    changes |= {"train_file": rows, "dev_file": rows, "gen_kwargs": BEAMS}
    assert train(recipe, tmp_path, {"data": "real"}, **changes) == 0
    before, *_, after = (point["dev_f1"] for point in curves(tmp_path) if "dev_f1" in point)
    assert before < 0.8
    assert after == 1
    settings = read_recipe(recipe, changes).evaluation(tmp_path)
    task = read_recipe(recipe).task
    model = settings.pop("model").removesuffix("-fast")
    # The checkpoint itself says that it reads the paper's inputs.
    del settings["metadata"]["baseline_inputs"]
    results = evaluate(model, task, device="cpu", **settings)
    assert results["results"][task]["cluster_min_f1,none"] == 1
    assert results["configs"][task]["metadata"]["options"]["baseline_inputs"]


def test_a_classifier_with_lora_trains_its_head(tiny_bart):
    model = load_model(read_recipe("romqa-binary", {"pretrained": tiny_bart, "lora.rank": 2}), {})
    trained = {name for name, weight in model.named_parameters() if weight.requires_grad}
    assert sum("classification_head" in name for name in trained) == 4
    assert all("classification_head" in name or "lora_" in name for name in trained)


def test_a_classifier_is_read_by_its_class_names_and_the_users_options(train, evaluate, tmp_path):
    train("romqa-binary", tmp_path, {"question_form": "constraints"}, max_steps=1, lora={})
    arguments, file = {"pretrained": str(tmp_path / "model")}, tmp_path / "model/config.json"

    def first_row(names=("no", "yes"), **options):
        labels = {"id2label": dict(enumerate(names)), "label2id": None}
        file.write_text(json.dumps(json.loads(file.read_text()) | labels))
        options |= {"data": "sample"}
        results = evaluate("classifier", "romqa_closed", options, model_args=arguments, limit=1)
        return results["samples"]["romqa_closed"][0]

    assert first_row()["trace"]["requests"][0]["prompt"].startswith("is ")
    stated = first_row(baseline_inputs=False)
    assert stated["trace"]["requests"][0]["prompt"].startswith("Question: what ")
    assert first_row(("Yes", "No"), baseline_inputs=False)["resps"] == stated["resps"][::-1]
    with pytest.raises(UserError, match="two classes, no and yes"):
        first_row(("entailment", "not_entailment"))


def test_bert_is_trained_and_scored_as_a_classifier(train, evaluate, tmp_path, capsys):
    """Its tokenizer has neither a BOS nor an EOS token, and PEFT has no default layers for it."""
    name, folder = "distilbert/distilbert-base-uncased", tmp_path / "run/model"
    sizes = {"dim": 16, "hidden_dim": 16, "n_heads": 2, "n_layers": 1, "initializer_range": 0.5}
    transformers.DistilBertModel(transformers.DistilBertConfig(**sizes)).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path)
    recipe = {"pretrained": str(tmp_path), "max_steps": 1, "max_length": 512}
    assert train("romqa-binary", tmp_path / "refused", lora={}, **recipe) == 2
    assert "layers: q_lin, k_lin, v_lin" in capsys.readouterr().err
    assert train("romqa-binary", folder.parent, **recipe) == 0

    arguments = {"pretrained": str(folder)}
    results = evaluate("classifier", "romqa_closed", {"data": "sample"}, model_args=arguments)
    row = results["samples"]["romqa_closed"][0]
    classify = transformers.pipeline("text-classification", str(folder), top_k=None, device="cpu")
    (classes,) = classify([row["trace"]["requests"][0]["prompt"]])
    assert sorted(reply[0][0] for reply in row["resps"][:2]) == pytest.approx(
        sorted(math.log(each["score"]) for each in classes), abs=1e-5
    )


def test_float16_skips_a_step_that_overflows(train, tmp_path, monkeypatch):
    """A GPU's autocast and gradient scaler, on the CPU."""

    def accelerator(recipe):
        made = Accelerator()
        monkeypatch.setattr(Accelerator, "mixed_precision", "fp16")
        monkeypatch.setitem(vars(made.state), "_mixed_precision", "fp16")
        made.native_amp, made.scaler = True, torch.amp.GradScaler("cpu", init_scale=8)
        return made

    def summed_loss(run, batch):
        calls.append(run)
        return stock(run, batch) * (torch.inf if len(calls) == 1 else 1)

    stock, calls = trainer._Run._summed_loss, []
    monkeypatch.setattr(trainer, "_accelerator", accelerator)
    monkeypatch.setattr(trainer._Run, "_summed_loss", summed_loss)
    monkeypatch.setattr(trainer, "dev_scores", lambda *_: {"dev_f1": 0.0})
    changes = SHORT | {"lora": {}, "batch_size": 4, "epochs": 4, "max_length": 90}
    assert train("nli4ct-flan-t5", tmp_path, **changes) == 0
    losses = {point["step"]: point["loss"] for point in curves(tmp_path) if "loss" in point}
    assert list(losses) == [2, 3, 4]
    assert losses[4] < losses[2]
    assert calls[0].accelerator.scaler.get_scale() == 4
    assert all(weight.isfinite().all() for weight in weights(tmp_path).values())


def test_lora_on_flan_t5_is_saved_as_a_plain_checkpoint(train, evaluate, flan, tmp_path):
    assert train("nli4ct-flan-t5", tmp_path, pretrained="google/flan-t5-small", epochs=1) == 0
    before, after = flan.model.state_dict(), weights(tmp_path)
    changed = {name.split(".")[-2] for name in after if not torch.equal(after[name], before[name])}
    assert changed == {"q", "v"}

    def scores(model, **settings):
        rows = evaluate(model, "nli4ct_dev", {"data": "sample"}, **settings)["samples"]
        return [s for row in rows["nli4ct_dev"] for s in row["trace"]["details"]["scores"].values()]

    tuned = scores("hf", model_args={"pretrained": str(tmp_path / "model")}, device="cpu")
    assert tuned == pytest.approx(scores(flan), abs=0.2)
    assert tuned != scores(flan)


def test_training_reads_the_prompts_that_evaluation_reads(train, evaluate, tiny_bart, tmp_path):
    assert train("nli4ct-flan-t5", tmp_path, **SHORT | {"epochs": 1, "max_length": 90}) == 0
    arguments = {"pretrained": str(tmp_path / "model")}
    results = evaluate("hf", "nli4ct_dev", {"data": "sample"}, model_args=arguments, device="cpu")
    assert results["results"]["nli4ct_dev"]["shortened_evidence,none"]
    (task,) = load_tasks(["nli4ct_dev"], {"data": "sample", "split": "train"}).values()
    tokenizer = AutoTokenizer.from_pretrained(tiny_bart)
    rows = Batches(task, read_recipe("nli4ct-flan-t5", {"max_length": 90}), tokenizer).of_step(1)
    assert {tokenizer.decode(row.prompt, skip_special_tokens=True) for row in rows} == {
        row["trace"]["requests"][0]["prompt"] for row in results["samples"]["nli4ct_dev"]
    }


def test_the_best_checkpoint_is_kept_and_not_the_last(train, tmp_path, monkeypatch):
    scores, saved = iter([0.9, 0.2, 0.7, 0.4]), []

    def dev_scores(checkpoint, *_):
        saved.append(load_file(checkpoint / "model.safetensors"))
        saved[-1] = {name: tensor.clone() for name, tensor in saved[-1].items()}
        return {"dev_f1": next(scores)}

    monkeypatch.setattr(trainer, "dev_scores", dev_scores)
    train("nli4ct-flan-t5", tmp_path, **SHORT)
    torch.testing.assert_close(weights(tmp_path), saved[2], rtol=0, atol=0)
    assert sorted(p.name for p in tmp_path.glob("[!.]*")) == [
        "curves.jsonl",
        "model",
        "training.json",
    ]


def test_a_full_disk_is_named_and_the_run_resumes(train, tiny_bart, tmp_path, capsys):
    changes, limits = {"lora": None, "max_steps": 1}, resource.getrlimit(resource.RLIMIT_FSIZE)
    size = Path(tiny_bart, "model.safetensors").stat().st_size
    # With the optimiser's state, a checkpoint is three times as large as the weights.
    for room, named in ((size // 2, "step-0"), (size * 2, "checkpoint.pt")):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            status = train("nli4ct-flan-t5", tmp_path, dev_limit=1, **changes)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        message = capsys.readouterr().err.rpartition("Cannot write")[2]
        assert (status, named in message, "File too large" in message) == (2, True, True)
    assert train("nli4ct-flan-t5", tmp_path, dev_limit=1, **changes) == 0
    assert [point["step"] for point in curves(tmp_path) if "dev_f1" in point] == [0, 1]


def test_a_resumed_run_equals_an_unbroken_one(train, tmp_path, monkeypatch):
    changes = SHORT | {
        "lora": {"dropout": 0.3},
        "save_every": 3,
        "log_every": 2,
        "validate_every": 6,
    }
    train("nli4ct-flan-t5", tmp_path / "whole", **changes)
    stock, steps = trainer._Run._step, []

    def step(run, number, rows):
        steps.append(number)
        if steps == [1, 2, 3, 4, 5]:
            raise KeyboardInterrupt
        return stock(run, number, rows)

    monkeypatch.setattr(trainer._Run, "_step", step)
    assert [train("nli4ct-flan-t5", tmp_path / "cut", **changes) for _ in range(3)] == [130, 0, 0]
    assert steps == [1, 2, 3, 4, 5, 4, 5, 6]
    assert curves(tmp_path / "cut") == curves(tmp_path / "whole")
    torch.testing.assert_close(
        weights(tmp_path / "cut"), weights(tmp_path / "whole"), rtol=0, atol=0
    )


def test_passes_give_the_loss_of_one_padded_batch(train, tiny_bart, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "tokens_per_pass", lambda device: 1)
    train("nli4ct-flan-t5", tmp_path, **SHORT | {"batch_size": 4, "epochs": 1})
    (task,) = load_tasks(["nli4ct_dev"], {"data": "sample"}).values()
    batch = AutoTokenizer.from_pretrained(tiny_bart)(
        [task.doc_to_text(doc) for doc in task.eval_docs],
        text_target=[doc["label"] for doc in task.eval_docs],
        padding=True,
        return_tensors="pt",
    )
    labels = batch["labels"].masked_fill(batch["labels"] == 1, -100)
    model = AutoModelForSeq2SeqLM.from_pretrained(tiny_bart)
    loss = model(batch["input_ids"], batch["attention_mask"], labels=labels).loss
    assert curves(tmp_path)[1]["loss"] == pytest.approx(loss.item(), rel=1e-5)


def test_two_processes_train_the_same_model_as_one(train, tiny_bart, tmp_path):
    """With 4 rows and 3 in a step, every other step leaves one process without a row."""
    train("nli4ct-flan-t5", tmp_path / "one", **SHORT)
    changes = SHORT | {"pretrained": tiny_bart, "metadata": {"data": "sample"}}
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    command += ["--master_addr=127.0.0.1", "--master_port=29617", "-m", "lm_eval_reasoning"]
    command += [
        "train",
        "nli4ct-flan-t5",
        f"--output_path={tmp_path}/two",
        "--set",
        json.dumps(changes),
    ]
    environment = os.environ | {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.stdout.count("Evaluate it with") == 1, done.stderr[-3000:]
    assert curves(tmp_path / "two") == [
        pytest.approx(p, rel=1e-3) for p in curves(tmp_path / "one")
    ]


def test_a_long_list_of_answers_loses_whole_labels(tiny_bart):
    (task,) = load_tasks(["romqa_open"], {"data": "sample"}).values()
    tokenizer = AutoTokenizer.from_pretrained(tiny_bart)
    kept = "Gordon, Lord Haddo; Ann Lee"
    recipe = read_recipe("romqa-seq2seq", {"max_target_length": len(tokenizer.encode(kept)) + 2})
    row = Batches(task, recipe, tokenizer).encode(Example("Who?", None, f"{kept}; Xu Quixote; Bo"))
    assert tokenizer.decode(row.labels) == f"<s>{kept}</s>"


@pytest.mark.parametrize("subset", ["one_per_cluster", "first_n"])
def test_the_ablations_have_as_many_questions_as_clusters(tiny_bart, subset):
    (task,) = load_tasks(["romqa_open"], {"data": "sample", "split": "train"}).values()
    recipe = read_recipe("romqa-seq2seq", {"subset": subset, "batch_size": 100})
    tokenizer = AutoTokenizer.from_pretrained(tiny_bart)
    prompts = [tokenizer.decode(row.prompt) for row in Batches(task, recipe, tokenizer).of_step(1)]
    used = [
        doc for doc in task.eval_docs if any(f"Question: {doc['question']}\n" in p for p in prompts)
    ]
    clusters = {doc["cluster_id"] for doc in task.eval_docs}
    assert len(used) == len(clusters) < len(task.eval_docs)
    if subset == "first_n":
        assert {doc["place"] for doc in used} == set(range(len(clusters)))
    else:
        assert {doc["cluster_id"] for doc in used} == clusters


def test_every_shipped_recipe_is_valid():
    recipes = {path.stem: read_recipe(path.stem) for path in SHIPPED.glob("*.yaml")}
    assert recipes["nli4ct-flan-t5"].lora.rank == 8
    assert recipes["romqa-binary"].learning_rate == 1e-6
    assert read_recipe("nli4ct-flan-t5", {"LoRA": {"rank": 2}}).lora.alpha == 32


@pytest.mark.parametrize(
    ("recipe", "changes", "message"),
    [
        ("nli4ct-flan", {}, "Did you mean 'nli4ct-flan-t5'"),
        ("nli4ct-flan-t5", {"learningrate": 1}, "Did you mean 'learning_rate'"),
        ("nli4ct-flan-t5", {"epochs": None}, "say how long"),
        ("nli4ct-flan-t5", {"metadata": {"nli4ct": {"split": "dev"}}}, "remove split"),
        ("nli4ct-flan-t5", {"task": "llemma_gsm8k"}, "no training split"),
        ("nli4ct-flan-t5", {"task": "nli4ct"}, "stands for several"),
        ("nli4ct-flan-t5", {"kind": "classifier"}, "learns yes or no"),
        ("nli4ct-flan-t5", {"max_length": 20}, "Raise max_length"),
        ("nli4ct-flan-t5", {"pretrained": "distilbert/distilgpt2"}, "no encoder-decoder"),
        ("nli4ct-flan-t5", {"pretrained": "/no/such/model"}, "Cannot load"),
    ],
)
def test_a_mistake_is_named_before_the_model_loads(
    train, tmp_path, capsys, monkeypatch, recipe, changes, message
):
    monkeypatch.setattr(trainer, "load_model", None)
    assert train(recipe, tmp_path, **changes) == 2
    assert message in capsys.readouterr().err


def test_a_folder_holds_one_run(train, tmp_path, capsys):
    with FileLock(tmp_path / ".lock"):
        train("nli4ct-flan-t5", tmp_path, **SHORT)
    assert "Another run is training" in capsys.readouterr().err
    # A first try that fails leaves the folder free for the corrected recipe.
    assert train("nli4ct-flan-t5", tmp_path, **SHORT | {"lora": {"modules": ["gone"]}}) == 2
    (rows := tmp_path / "rows.json").write_text((SAMPLES / "nli4ct/statements.json").read_text())
    options = {"data": "real", "reports_dir": str(SAMPLES / "nli4ct")}
    own = SHORT | {"max_steps": 1, "train_file": str(rows), "dev_file": str(rows)}
    assert train("nli4ct-flan-t5", tmp_path, options, **own) == 0
    train("nli4ct-flan-t5", tmp_path, options, **own | {"seed": 7})
    assert "differs in seed" in capsys.readouterr().err
    rows.write_text(rows.read_text().replace("Entailment", "Contradiction", 1))
    train("nli4ct-flan-t5", tmp_path, options, **own)
    assert "differs in data" in capsys.readouterr().err


def test_the_classifier_refuses_a_checkpoint_with_no_trained_head(evaluate, tiny_bart):
    with pytest.raises(UserError, match="is no classifier"):
        evaluate(
            "classifier", "romqa_closed", {"data": "sample"}, model_args={"pretrained": tiny_bart}
        )
