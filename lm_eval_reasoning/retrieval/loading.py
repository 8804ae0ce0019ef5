"""From a `retriever=` argument to a retriever."""

from os.path import expanduser
from pickle import UnpicklingError
from typing import Any

from lm_eval_reasoning.errors import RefusedWeightsError, UserError, did_you_mean
from lm_eval_reasoning.retrieval.base import Retriever

_SHORT_NAMES = {
    "contriever": "facebook/contriever",
    "dpr": "facebook/dpr-question_encoder-single-nq-base",
}


def load_retriever(name: str, passage_encoder: str | None, device: Any) -> Retriever:
    """`name` is `bm25`, `contriever`, `dpr`, a hub id, a folder, or DPR's or ATLAS's own file."""
    if name.lower() == "bm25":
        if passage_encoder:
            raise UserError("bm25 has no encoder. Remove passage_encoder=.")
        from lm_eval_reasoning.retrieval.bm25 import Bm25Retriever

        return Bm25Retriever()
    from safetensors import SafetensorError

    from lm_eval_reasoning.retrieval.dense import DenseRetriever
    from lm_eval_reasoning.retrieval.encoders import load_encoders

    location = expanduser(_SHORT_NAMES.get(name.lower(), name))  # noqa: PTH111  (it may be no path)
    passage_encoder = passage_encoder and expanduser(passage_encoder)  # noqa: PTH111
    try:
        return DenseRetriever(load_encoders(location, passage_encoder, device))
    except UserError:
        raise
    except UnpicklingError:
        raise RefusedWeightsError(location) from None
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"Cannot load the retriever '{location}': {str(error).splitlines()[0]}\n"
            "A dense retriever is a hub id, a folder, a DPR or ATLAS checkpoint, contriever or dpr."
            + (did_you_mean(name, ["bm25", *_SHORT_NAMES]) if location == name else "")
        ) from None
