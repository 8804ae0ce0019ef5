"""`atlas`: Contriever with Fusion-in-Decoder, trained together (Izacard et al., 2022)."""

from dataclasses import replace

from lm_eval_reasoning.contracts.evidence import BLANK, Evidence
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.engines.hf.checkpoints import require
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.models.fusion import FusionSystem, T5Checkpoint, read_t5
from lm_eval_reasoning.models.system import evidence_of
from lm_eval_reasoning.retrieval.published import published_file, read_atlas

_SIZE_OF_WIDTH = {512: "small", 768: "base", 1024: "large", 2048: "xl", 4096: "xxl"}


class Atlas(FusionSystem):
    name = "atlas"
    default_max_length = 512

    def read_checkpoint(self, pretrained: str) -> T5Checkpoint:
        if not (path := published_file(pretrained)):
            return read_t5(pretrained)
        weights, base, _ = read_atlas(path)
        size = _SIZE_OF_WIDTH.get(require(weights, "shared.weight", path).shape[1])
        if not (base or size):
            raise UserError(f"{path} names no T5 that can be found. Set its opt.reader_model_type.")
        return T5Checkpoint(weights, base or f"google/t5-{size}-lm-adapt")

    def own_retriever(self, pretrained: str) -> str:
        return pretrained if published_file(pretrained) else "contriever"

    def retrieval_pool(self, request: Request) -> Evidence:
        evidence = evidence_of(request)
        return replace(evidence, query=_query(evidence))

    def encoder_input(self, evidence: Evidence, passage: str) -> str:
        return f"{_query(evidence)} title:  context: {passage}"

    def continuation(self, request: Request) -> str:
        return f"{BLANK} {request.option}{self.back_end.tokenizer.eos_token}"


def _query(evidence: Evidence) -> str:
    has_blank = evidence.kind in ("rank", "predict")
    return evidence.query if has_blank else f"question: {evidence.query} answer: {BLANK}"
