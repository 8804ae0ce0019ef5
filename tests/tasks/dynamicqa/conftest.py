import pytest

from lm_eval_reasoning.engines import nli


@pytest.fixture(autouse=True)
def absent_default_nli(monkeypatch, tmp_path_factory):
    """Tests must not depend on whether the paper's NLI model can be downloaded."""
    monkeypatch.setattr(nli, "DEFAULT_NLI_MODEL", str(tmp_path_factory.getbasetemp() / "absent"))


@pytest.fixture
def run(evaluate):
    """Evaluates the bundled temporal sample, and gives its metrics, log rows and saved metadata."""

    def run(model, options=None, task="dynamicqa_temporal", **settings):
        results = evaluate(model, task, {"data": "sample"} | (options or {}), **settings)
        row = results["results"][task]
        metrics = {key.removesuffix(",none"): row[key] for key in row if key.endswith(",none")}
        return metrics, results["samples"][task], results["configs"][task]["metadata"]

    return run


@pytest.fixture(scope="session")
def small_nli():
    return {"nli_model": nli.SMALL_NLI_MODEL}


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    """A random Llama with a chat template and a few words, so that samples repeat and end."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["<end>", "<unk>", "euro", "kuna", "Astana", "Almaty", "India", "China", "Context"]
    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>")
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    config = transformers.LlamaConfig(
        vocab_size=len(words),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=128,
        initializer_range=0.3,
        bos_token_id=None,
        eos_token_id=0,
    )
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("tiny")
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture
def first_word_nli(monkeypatch):
    """Stands in for the NLI model: answers mean the same if they start with the same word."""

    class FirstWord:
        def __init__(self, name):
            self.name = self.identity = name

        def to(self, device):
            return self

        def entails(self, pairs):
            return [first.split()[:1] == second.split()[:1] for first, second in pairs]

    monkeypatch.setattr(nli, "load_nli", FirstWord)
    return {"nli_model": "first-word"}
