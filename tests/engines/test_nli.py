import pytest
import torch
import transformers

from lm_eval_reasoning.engines.nli import SMALL_NLI_MODEL, Nli, load_nli
from lm_eval_reasoning.errors import UserError

VERDICTS = {
    ("A dog runs across the wide green park.", "An animal runs."): True,
    ("An animal runs.", "A dog runs across the wide green park."): False,
    ("It is Paris.", "It's Paris."): True,
    ("It is Paris.", "It is Lyon."): False,
}
MNLI = ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"]


def save_tiny(folder, kind, labels=MNLI, always=2, loader="AutoModelForSequenceClassification"):
    """A random checkpoint whose verdict is always one label."""
    tokenizer = load_nli(SMALL_NLI_MODEL)._tokenizer
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    if kind == "bart":
        sizes |= {"decoder_layers": 1, "decoder_attention_heads": 1}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), id2label=dict(enumerate(labels)), **sizes
    )
    model = getattr(transformers, loader).from_config(config)
    *_, last = model.parameters()
    last.data[always] = 100
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def test_a_real_model_judges_each_direction_alike_alone_and_in_a_batch():
    nli = load_nli(SMALL_NLI_MODEL)
    assert nli.entails([*VERDICTS, *VERDICTS]) == [*VERDICTS.values()] * 2
    assert [nli.entails([pair])[0] for pair in VERDICTS] == [*VERDICTS.values()]


@pytest.mark.parametrize(
    ("labels", "always", "verdict"),
    [
        (MNLI, 2, True),
        (MNLI, 1, False),
        (MNLI[::-1], 0, True),
        (["not_entailment", "entailment"], 0, False),
    ],
)
def test_the_entailment_label_is_read_from_the_config(tmp_path, labels, always, verdict):
    assert Nli(save_tiny(tmp_path, "deberta", labels, always)).entails([("a", "b")]) == [verdict]


def test_empty_long_and_special_texts_are_judged_as_text(tmp_path, caplog):
    pairs = [("", "b"), ("a </s> b", "<s>"), ("word " * 2000, "b")]
    assert Nli(save_tiny(tmp_path, "bart")).entails(pairs) == [True] * 3
    assert "too long" in caplog.text


def test_a_model_with_no_entailment_label_is_refused(tmp_path):
    with pytest.raises(UserError, match="it has LABEL_0, LABEL_1"):
        Nli(save_tiny(tmp_path, "deberta", ["LABEL_0", "LABEL_1"], 0))


def test_a_checkpoint_with_no_classifier_is_refused(tmp_path):
    with pytest.raises(UserError, match="no trained classifier"):
        Nli(save_tiny(tmp_path, "deberta", loader="AutoModel"))


def test_batches_shrink_when_memory_runs_out(monkeypatch):
    judge = Nli._judge

    def at_most_two(nli, pairs):
        if len(pairs) > 2:
            raise torch.OutOfMemoryError
        return judge(nli, pairs)

    monkeypatch.setattr(Nli, "_judge", at_most_two)
    assert load_nli(SMALL_NLI_MODEL).entails([*VERDICTS]) == [*VERDICTS.values()]
