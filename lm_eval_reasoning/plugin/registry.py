"""The names of our models and filters. Each class is imported only when it is asked for."""

from typing import Any

MODELS = {
    "atlas": "lm_eval_reasoning.models.atlas:Atlas",
    "classifier": "lm_eval_reasoning.models.classifier:Classifier",
    "debate": "lm_eval_reasoning.models.debate:Debate",
    "dsp": "lm_eval_reasoning.models.dsp:Dsp",
    "fid": "lm_eval_reasoning.models.fid:Fid",
    "knnlm": "lm_eval_reasoning.models.knnlm:KnnLm",
    "realm": "lm_eval_reasoning.models.realm:Realm",
    "hf-fast": "lm_eval_reasoning.models.hf_fast:FastHF",
    "rag": "lm_eval_reasoning.models.rag:Rag",
    "tfidf": "lm_eval_reasoning.models.tfidf:Tfidf",
    "vllm-fast": "lm_eval_reasoning.models.vllm_fast:FastVllm",
}


FILTERS = {
    "semantic_entropy": "lm_eval_reasoning.tasks.entropy_filter:SemanticEntropyFilter",
    "vote": "lm_eval_reasoning.tasks.vote_filter:VoteFilter",
}

# Each is averaged, and is better when lower.
METRICS = {"semantic_entropy": "lm_eval_reasoning.tasks.entropy_filter:semantic_entropy"}


def patch(package: Any) -> None:
    """Called after each package has run: the harness loads its own only into an empty registry."""
    from lm_eval.api.registry import filter_registry, model_registry

    is_models = package.__name__ == "lm_eval.models"
    registry, targets = (model_registry, MODELS) if is_models else (filter_registry, FILTERS)
    for name, target in targets.items():
        if name not in registry:
            registry.register(name, target=target)
    if not is_models:
        _register_metrics()


def _register_metrics() -> None:
    from lm_eval.api import metrics, registry

    for name, target in METRICS.items():
        if name not in registry.metric_registry:
            registry.metric_registry.register(name, target=target)
            registry.metric_agg_registry.register(name, target=metrics.mean)
            registry.higher_is_better_registry.register(name, target=False)
