"""`fid`: DPR with Fusion-in-Decoder (Izacard and Grave, 2021)."""

from lm_eval_reasoning.contracts.evidence import BLANK, Evidence
from lm_eval_reasoning.contracts.request import Request
from lm_eval_reasoning.models.fusion import FusionSystem
from lm_eval_reasoning.models.system import evidence_of


class Fid(FusionSystem):
    name = "fid"
    default_max_length = 200

    def own_retriever(self, pretrained: str) -> str:
        return "dpr"

    def encoder_input(self, evidence: Evidence, passage: str) -> str:
        return f"question: {evidence.query} context: {passage}"

    def continuation(self, request: Request) -> str:
        evidence = evidence_of(request)
        if evidence.kind == "rank":
            return f"question: {evidence.query.replace(BLANK, str(request.option))}"
        return f"{request.option}{self.back_end.tokenizer.eos_token}"
