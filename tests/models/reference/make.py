"""Writes the tiny seeded checkpoints beside this file, and what their own libraries make of them.

Each part needs its library, in an environment of its own with torch and numpy<2:

    python make.py realm      # transformers==4.40.2
    python make.py fid        # transformers==3.0.2 (--no-deps), sacremoses, sentencepiece
    python make.py fairseq    # fairseq==0.9.0
"""

import argparse
import json
import math
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import torch

HERE = Path(__file__).parent
QUESTION = "what does mars orbit ?"
QUESTIONS = [QUESTION, "is the sun a star ?", "what is a moon", "what can the planets"]
FACTS = [
    "mars is a planet .",
    "the planets orbit the sun .",
    "a moon is a rock that can orbit a planet of the sun in a day or a year .",
    "the sun is a star .",
]
SENTENCE = "mars can orbit the [MASK] in a year ."
TARGETS = ["sun", "planets", "rock star"]
WORDS = sorted({*" ".join([QUESTION, *FACTS, "yes / no answer question: context:"]).split()})
K = 3


def randomize(model, spread):
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data.add_(torch.randn_like(parameter) * (spread if parameter.dim() > 1 else 0.05))
    return model.eval()


def realm():
    import transformers as old

    folders = HERE / "realm-openqa", HERE / "realm-encoder"
    pieces = [word for word in WORDS if word != "planets"] + ["##s"]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]
    config = old.RealmConfig(
        vocab_size=len(vocabulary),
        hidden_size=8,
        retriever_proj_size=4,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=12,
        max_position_embeddings=64,
        span_hidden_size=6,
        reader_beam_size=K,
        num_block_records=len(FACTS),
    )
    torch.manual_seed(0)
    model = randomize(old.RealmForOpenQA(config), 0.4)
    masked_lm = randomize(old.RealmKnowledgeAugEncoder(config), 0.4)
    model.block_emb.zero_()
    for folder, part in zip(folders, (model, masked_lm), strict=True):
        folder.mkdir(exist_ok=True)
        part.config.to_json_file(folder / "config.json")
        torch.save(part.state_dict(), folder / "pytorch_model.bin")
    (folders[0] / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    tokenizer = old.RealmTokenizer(folders[0] / "vocab.txt")

    def embed(texts):
        return torch.cat([model.embedder(**tokenizer(t, return_tensors="pt"))[0] for t in texts])

    def read(question, facts, answer=None):
        model.block_emb = embed(facts)
        model.retriever = old.RealmRetriever(np.array([f.encode() for f in facts]), tokenizer)
        answer_ids = answer and tokenizer([answer], add_special_tokens=False).input_ids
        return model(**tokenizer(question, return_tensors="pt"), answer_ids=answer_ids)

    def at_masks(text):
        inputs = tokenizer(text, return_tensors="pt")
        return masked_lm(**inputs).logits[inputs.input_ids == tokenizer.mask_token_id]

    def rank(target):
        ids = tokenizer.encode(target, add_special_tokens=False)
        query = SENTENCE.replace("[MASK]", " ".join(["[MASK]"] * len(ids)))
        priors, best = (embed(FACTS) @ embed([query])[0]).log_softmax(0).topk(K)
        logprobs = [at_masks(f"{query} [SEP] {FACTS[i]}").log_softmax(-1) for i in best]
        means = torch.stack([own[range(len(ids)), ids].mean() for own in logprobs])
        return float((priors + means).logsumexp(0)) - math.log(K)

    ended = [f"{fact} yes / no ." for fact in FACTS]
    best = (embed(FACTS) @ embed([SENTENCE])[0]).topk(K).indices
    logits = at_masks(f"{SENTENCE} [SEP] {' '.join(FACTS[i] for i in best)}")[0, :-1]
    return {
        "retrieval": (embed(FACTS) @ embed([QUESTION])[0]).tolist(),
        "answers": {q: tokenizer.decode(read(q, FACTS).predicted_answer_ids) for q in QUESTIONS},
        "choose": {
            answer: -float(read(f"{QUESTION} yes or no?", ended, answer).reader_output.loss)
            for answer in ("no", "yes")
        },
        "rank": {target: rank(target) for target in TARGETS},
        "guesses": tokenizer.convert_ids_to_tokens(logits.topk(5).indices),
    }


def fid():
    # Its tokenizers have no wheel for this Python, and are not used.
    for part in (
        "",
        ".decoders",
        ".implementations",
        ".models",
        ".normalizers",
        ".pre_tokenizers",
        ".processors",
    ):
        sys.modules[f"tokenizers{part}"] = MagicMock(
            AddedToken=str, Encoding=str, Tokenizer=str, BaseTokenizer=object
        )
    import transformers as old

    vocabulary = ["<pad>", "</s>", "<unk>", *WORDS]
    config = old.T5Config(
        vocab_size=len(vocabulary),
        d_model=8,
        d_kv=4,
        d_ff=12,
        num_layers=2,
        num_heads=2,
        decoder_start_token_id=0,
    )
    torch.manual_seed(0)
    model = randomize(old.T5ForConditionalGeneration(config), 0.5)
    folder = HERE / "fid"
    folder.mkdir(exist_ok=True)
    config.to_json_file(folder / "config.json")
    # FiD wraps the encoder, and then each of its blocks.
    weights = {}
    for key, tensor in model.state_dict().items():
        parts = key.split(".")
        if parts[:2] == ["encoder", "block"]:
            parts.insert(3, "module")
        weights[".".join(["encoder"] * (parts[0] == "encoder") + parts)] = tensor
    torch.save(weights, folder / "pytorch_model.bin")

    def ids(text):
        return [vocabulary.index(word) if word in vocabulary else 2 for word in text.split()]

    def decode(query, written):
        inputs = [ids(f"question: {query} context: {fact}") for fact in FACTS]
        tokens = torch.tensor([own + [0] * (200 - len(own)) for own in inputs])
        mask = (tokens != 0).long()
        states = model.encoder(input_ids=tokens, attention_mask=mask)[0].view(1, -1, 8)
        return model(
            encoder_outputs=(states,),
            attention_mask=mask.view(1, -1),
            decoder_input_ids=torch.tensor([[0, *written]]),
            use_cache=False,
        )[0][0]

    def score(query, label):
        return float(decode(query, label[:-1]).log_softmax(-1)[range(len(label)), label].sum())

    # Longer than the first input, so that the decoder's position passes its end.
    long_target = " ".join(["rock star"] * 6)
    query = SENTENCE.replace("[MASK]", "<extra_id_0>")
    return {
        "vocabulary": vocabulary,
        "choose": {a: score(f"{QUESTION} yes or no?", [*ids(a), 1]) for a in ("no", "yes")},
        "rank": {
            target: score(query, ids(f"question: {SENTENCE.replace('[MASK]', target)}"))
            for target in [*TARGETS, long_target]
        },
    }


def fairseq():
    np.float = float
    from fairseq import meters
    from fairseq.data import Dictionary
    from fairseq.models.transformer_lm import (
        TransformerLanguageModel,
        transformer_lm_baevski_wiki103,
    )

    folder = HERE / "fairseq"
    folder.mkdir(exist_ok=True)
    dictionary = Dictionary()
    for word in WORDS:
        dictionary.add_symbol(word)
    dictionary.save(str(folder / "dict.txt"))
    args = argparse.Namespace(
        decoder_layers=2,
        decoder_attention_heads=2,
        decoder_embed_dim=16,
        decoder_ffn_embed_dim=12,
        adaptive_input_cutoff="12,22",
        adaptive_softmax_cutoff="12,22",
        tokens_per_sample=128,
        decoder_layers_to_keep=None,
        decoder_layerdrop=0,
    )
    transformer_lm_baevski_wiki103(args)
    task = argparse.Namespace(source_dictionary=dictionary, target_dictionary=dictionary)
    torch.manual_seed(0)
    model = randomize(TransformerLanguageModel.build_model(args, task), 0.1)
    kinds = (meters.AverageMeter, meters.StopwatchMeter, meters.TimeMeter)
    extra = {"train_meters": {kind.__name__: kind() for kind in kinds}, "best": np.float64(4.2)}
    saved = {"args": args, "model": model.state_dict(), "extra_state": extra}
    torch.save(saved, folder / "checkpoint.pt", _use_new_zipfile_serialization=False)
    keys = []
    model.decoder.layers[-1].fc1.register_forward_pre_hook(lambda _, x: keys.append(x[0][:, 0]))

    def run(text):
        tokens = torch.tensor([dictionary.index(word) for word in text.split()])
        states = model(tokens[None])[0]
        logprobs = model.decoder.adaptive_softmax.get_log_prob(states, None)[0]
        return tokens, keys[-1], logprobs.exp()

    facts = list(map(run, FACTS))
    stored = torch.cat([own[:-1] for _, own, _ in facts])
    values = torch.cat([tokens[1:] for tokens, _, _ in facts])

    def mixed(text, weight):
        tokens, own, mass = run(text)
        mass = mass * (1 - weight)
        for position, key in enumerate(own):
            closeness, nearest = (-((stored - key) ** 2).sum(1)).topk(K)
            for share, entry in zip(closeness.softmax(0), nearest, strict=True):
                mass[position, values[entry]] += weight * share
        return tokens, mass

    def score(target, weight):
        tokens, mass = mixed(SENTENCE.replace("[MASK]", target), weight)
        return float(mass[range(len(tokens) - 1), tokens[1:]].log().mean())

    def write(question):
        words = []
        while len(words) < 12 and not {".", "</s>", "<pad>"} & {*words}:
            mass = mixed(" ".join([question, *words]), 0.65)[1][-1]
            words.append(dictionary[int(mass.argmax())])
        return words

    best = mixed(SENTENCE.partition("[MASK]")[0], 0.65)[1][-1].topk(5).indices
    return {
        "rank": {str(w): {target: score(target, w) for target in TARGETS} for w in (0, 0.65)},
        "written": {question: write(question) for question in QUESTIONS},
        "guesses": [dictionary[int(index)] for index in best],
    }


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    part = sys.argv[1]
    values = {"realm": realm, "fid": fid, "fairseq": fairseq}[part]()
    rows = {"question": QUESTION, "facts": FACTS, "sentence": SENTENCE, "k": K}
    (HERE / f"{part}.json").write_text(json.dumps(rows | values, indent=1) + "\n")
