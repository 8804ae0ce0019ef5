import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

from lm_eval_reasoning.contracts.evidence import Evidence
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.retrieval.loading import load_retriever

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
POOL = Evidence(
    "Which tree bears acorns?",
    ("Pines bear cones in every year of their long lives.", "Oak trees bear acorns.", "Rain."),
)
SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
}


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(MINILM)


def scores(name, passage_encoder=None):
    (ranked,) = load_retriever(str(name), passage_encoder, "cpu").rank([POOL])
    assert [passage.score for passage in ranked] == sorted((p.score for p in ranked), reverse=True)
    return [{p.text: p.score for p in ranked}[text] for text in POOL.candidates]


def saved(model, tokenizer, folder):
    model.eval().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model


@torch.no_grad()
def test_contriever_is_an_unnormalised_mean_with_a_dot_product(tokenizer, tmp_path):
    config = transformers.BertConfig(**SIZES, architectures=["Contriever"])
    model = saved(transformers.BertModel(config, add_pooling_layer=False), tokenizer, tmp_path)
    query, *passages = (
        model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0)
        for text in (POOL.query, *POOL.candidates)
    )
    assert scores(tmp_path) == pytest.approx([float(query @ p) for p in passages], abs=1e-4)


@torch.no_grad()
def test_dpr_uses_both_encoders_at_cls(tokenizer, tmp_path):
    config = transformers.DPRConfig(**SIZES, initializer_range=0.5)
    folders = [tmp_path / "dpr-question_encoder", tmp_path / "dpr-ctx_encoder"]
    question = saved(transformers.DPRQuestionEncoder(config), tokenizer, folders[0])
    context = saved(transformers.DPRContextEncoder(config), tokenizer, folders[1])

    def at_cls(encoder, text):
        return encoder.bert_model(**tokenizer(text, return_tensors="pt"))[0][0, 0]

    query = at_cls(question.question_encoder, POOL.query)
    expected = [float(query @ at_cls(context.ctx_encoder, text)) for text in POOL.candidates]
    assert scores(folders[0]) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(UserError, match="lacks"):
        scores(folders[1], str(folders[0]))


def test_a_sentence_transformer_keeps_its_prompts_and_similarity(tmp_path):
    prompts = {"query": "query: ", "passage": "passage: "}
    model = SentenceTransformer(
        MINILM, prompts=prompts, similarity_fn_name="manhattan", device="cpu"
    )
    model.save(str(tmp_path), create_model_card=False)
    query = model.encode(f"query: {POOL.query}")
    expected = [-abs(query - model.encode(f"passage: {t}")).sum() for t in POOL.candidates]
    assert scores(tmp_path) == pytest.approx(expected, abs=1e-3)


def test_each_distinct_text_is_embedded_once():
    retriever, embedded = load_retriever(MINILM, None, "cpu"), []
    embeddings = retriever.encoders.query.model[0].auto_model.embeddings
    embeddings.register_forward_hook(lambda *call: embedded.append(len(call[2])))
    other = Evidence("What falls from clouds?", POOL.candidates[::-1] * 2)
    first, second = retriever.rank([POOL, other])
    retriever.rank([POOL])
    assert (first[0].text, second[0].text) == POOL.candidates[1:]
    assert embedded == [2, 3]


def test_bm25_and_its_ties():
    pools = [POOL, Evidence("the", ("b", "a")), Evidence("unseen words", ("Rain.", "Snow."))]
    ranked = load_retriever("BM25", None, "cpu").rank(pools)
    assert [passages[0].text for passages in ranked] == ["Oak trees bear acorns.", "b", "Rain."]


def test_bm25_matches_an_accent_however_it_is_stored():
    pool = Evidence("Where is the café?", ("A shop.", "One cafe\u0301."))
    assert load_retriever("bm25", None, "cpu").rank([pool])[0][0].text == pool.candidates[1]


def test_an_encoder_that_would_rank_at_random_is_refused(tokenizer, tmp_path):
    model = transformers.BertModel(transformers.BertConfig(**SIZES))
    model.embeddings.LayerNorm.bias.data[0] = torch.inf
    model.save_pretrained(tmp_path)
    with pytest.raises(UserError, match="no tokenizer files"):
        scores(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(UserError, match="not finite"):
        scores(tmp_path)


def test_a_folder_that_holds_no_encoder_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(UserError, match=f"Cannot load the retriever '{tmp_path}'"):
        scores("~")
    transformers.T5Config().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="seq2seq"):
        scores("~")
    with pytest.raises(UserError, match="bm25 has no encoder"):
        scores("bm25", MINILM)


def test_an_index_made_with_the_librarys_own_prompts_is_searched_with_them(tmp_path):
    from lm_eval_reasoning.retrieval.index.embedder import Embedder

    model = SentenceTransformer(MINILM, prompts={"passage": "A passage: "}, device="cpu")
    model.save(str(tmp_path), create_model_card=False)
    embedder, texts = Embedder(str(tmp_path), None, "cpu"), ["Oaks bear acorns."]
    stored = model.encode_document(texts)
    assert embedder.passages(texts) != pytest.approx(stored, abs=1e-3)
    probe = ["Why does Mount Fuji's summit stay below 0 °C?"]
    sides = [side(probe)[0].tolist() for side in (model.encode_query, model.encode_document)]
    embedder.check_same(embedder.facts.model_copy(update={"probe": sides}), tmp_path)
    assert embedder.passages(texts) == pytest.approx(stored, abs=1e-5)
