import json

import pytest

from lm_eval_reasoning.cli import main


@pytest.fixture(scope="session")
def tiny_bart(tmp_path_factory):
    """BART's architecture with random weights, and a vocabulary of the samples' own words."""
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import BartConfig, BartForConditionalGeneration, PreTrainedTokenizerFast

    from lm_eval_reasoning.data.sources import SAMPLES

    special = ["<s>", "<pad>", "</s>"]
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = decoders.ByteLevel()
    texts = [
        path.read_text() for path in sorted([*SAMPLES.glob("romqa*"), *SAMPLES.glob("nli4ct/*")])
    ]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    bpe.train_from_iterator(
        texts,
        trainers.BpeTrainer(vocab_size=1500, special_tokens=special, initial_alphabet=alphabet),
    )
    bpe.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    names = dict(zip(["bos_token", "pad_token", "eos_token"], special, strict=True))
    folder = tmp_path_factory.mktemp("bart")
    PreTrainedTokenizerFast(tokenizer_object=bpe, **names).save_pretrained(folder)
    sizes = {"layers": 1, "attention_heads": 4, "ffn_dim": 64}
    config = BartConfig(
        vocab_size=bpe.get_vocab_size(),
        d_model=48,
        dropout=0.0,
        init_std=0.1,
        **{
            f"{side}_{name}": size
            for side in ("encoder", "decoder")
            for name, size in sizes.items()
        },
    )
    torch.manual_seed(0)
    model = BartForConditionalGeneration(config)
    model.generation_config.no_repeat_ngram_size = 1
    model.save_pretrained(folder)
    return str(folder)


@pytest.fixture
def train(tiny_bart):
    """Runs the command on the bundled sample, and gives its exit status."""

    def run(recipe, folder, metadata=None, **changes):
        changes = {
            "pretrained": tiny_bart,
            "metadata": {"data": "sample"} | (metadata or {}),
        } | changes
        return main(["train", recipe, "--output_path", str(folder), "--set", json.dumps(changes)])

    return run
