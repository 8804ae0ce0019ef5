import pytest
import torch
import transformers
from lm_eval.models.huggingface import HFLM
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from lm_eval_reasoning.models.hf_fast import FastHF

SIZES = {
    "vocab_size": 259,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 2048,
    "initializer_range": 0.3,
    "moe_intermediate_size": 16,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "sliding_window": None,
}
SEQ2SEQ_SIZES = {
    "t5": {"d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4},
    "bart": {
        f"{side}_{size}": value
        for side in ("encoder", "decoder")
        for size, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
    }
    | {"init_std": 0.5, "forced_eos_token_id": None},
}


def byte_tokenizer():
    vocabulary = ["<pad>", "</s>", "<s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(vocabulary)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", bos_token="<s>"
    )


@pytest.fixture(scope="session")
def tiny_model():
    """Makes a seeded random model over bytes, and its tokenizer."""

    def make(model_type="llama", seed=0, **changes):
        tokens = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
        if model_type in SEQ2SEQ_SIZES:
            kind = transformers.AutoModelForSeq2SeqLM
            sizes = {"vocab_size": 259, "d_model": 32, "decoder_start_token_id": 0}
            sizes |= SEQ2SEQ_SIZES[model_type]
        else:
            kind, sizes = transformers.AutoModelForCausalLM, dict(SIZES)
            if model_type in ("gpt2", "gpt_neox", "mamba"):
                del sizes["num_key_value_heads"], sizes["head_dim"]
        config = transformers.AutoConfig.for_model(model_type, **tokens | sizes | changes)
        torch.manual_seed(seed)
        model = kind.from_config(config).eval()
        if model_type == "t5":
            # Tied to the embeddings, a random T5 only repeats its last token.
            model.lm_head.weight = torch.nn.Parameter(torch.randn(259, 32) * 3)
            model.all_tied_weights_keys.pop("lm_head.weight", None)
        return model, byte_tokenizer()

    return make


@pytest.fixture(scope="session")
def stock_and_fast(tiny_model):
    """Makes stock `hf` and `hf-fast` over the same tiny model."""

    def make(model_type="llama", rows=4, store=None, **changes):
        model, tokenizer = tiny_model(model_type, **changes)
        shared = {"tokenizer": tokenizer, "max_length": 2048}
        return HFLM(model, **shared), FastHF(model, store, max_batch_size=rows, **shared)

    return make
