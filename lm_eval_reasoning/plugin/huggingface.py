"""Keep `hf` from overwriting Flan-T5's output layer."""

import inspect
from functools import partial, wraps
from typing import Any


def patch(huggingface: Any) -> None:
    """T5's config always says that its output layer is tied to its embeddings.

    Loading notices that Flan-T5's differ and unties them. `HFLM` then calls `tie_weights()`, which
    works the ties out afresh from the config, and the model writes nonsense from then on.
    """
    hflm = huggingface.HFLM
    stock_init, stock_create = hflm.__init__, hflm._create_model

    @wraps(stock_create)
    def create_model(lm: Any, *args: Any, **kwargs: Any) -> None:
        stock_create(lm, *args, **kwargs)
        # The stock class forgets these, and the generation store must tell checkpoints apart.
        lm.subfolder, lm.gguf_file = kwargs.get("subfolder", ""), kwargs.get("gguf_file")
        _keep_ties(getattr(lm, "_model", None))

    @wraps(stock_init)
    def init(lm: Any, *args: Any, **kwargs: Any) -> None:
        _keep_ties(args[0] if args else kwargs.get("pretrained"))
        stock_init(lm, *args, **kwargs)

    hflm._create_model, hflm.__init__ = create_model, init


def _keep_ties(model: Any) -> None:
    """Make the next `tie_weights()` use the ties that loading settled on."""
    tie_weights = getattr(model, "tie_weights", None)
    if tie_weights and "recompute_mapping" in inspect.signature(tie_weights).parameters:
        vars(model)["tie_weights"] = partial(_tie_once, model)


def _tie_once(model: Any) -> None:
    del vars(model)["tie_weights"]
    model.tie_weights(recompute_mapping=False)
