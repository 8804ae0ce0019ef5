"""miniF2F in Isabelle, and the exemplars of Draft, Sketch, and Prove (Jiang et al., 2023)."""

import json
import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data.llemma import DEEPSEEK
from lm_eval_reasoning.data.rows import Row, Text, read_rows, read_text
from lm_eval_reasoning.data.sources import Repository
from lm_eval_reasoning.scorers.isabelle.attempts import valid_header, valid_statement

SPLITS = {
    "test": DEEPSEEK.file(
        "evaluation/datasets/minif2f/test.jsonl",
        "0b1ffa866b2d8eaff9ac00d8c4042bae915e2d153f3a600cf2c3b05193b0daef",
    ),
    "validation": DEEPSEEK.file(
        "evaluation/datasets/minif2f/validation.jsonl",
        "6091dd4c4e64a514fb2cba3a99e86678f791e9f5cbd9810db619522e81603ed5",
    ),
}
_DSP = Repository("albertqjiang/draft_sketch_prove", "647aa65ca7b89f4e0f7a65dc15b4e64a81af5e80")
_EXEMPLAR_HASHES = {
    "aime_1983_p9": "11234891299b6462cfb564a6b20afd0640744e04a3f4805bf87a688161fbfc16",
    "mathd_numbertheory_188": "2f2468d00ab01e456c33dc59e70b70bde380c76659467586fc8894d5a198fc3d",
    "numbertheory_2dvd4expn": "6641f385e4316762ef2de17c4fbc9e1833c261ed4714989412151c73aac20f9b",
    "mathd_numbertheory_466": "8163816dcb627173e302c3c992f8926e6d7d62d6b3408248ea270fc648e4be62",
    "mathd_numbertheory_48": "089f2306cf9ff77b49adeb79b287c6b6fd654d22c26cb7ce82962f2fd31ee673",
    "mathd_numbertheory_335": "03af7e460a39566c7a03843d8407d8f7078b8ef76b93384b5dd897ccda03db6e",
    "mathd_numbertheory_284": "05e22ab6beeeb10dd57647eddb9d29c2891e7effcc20b81dcd38554b83bb4cbb",
    "algebra_3rootspoly_amdtamctambeqnasqmbpctapcbtdpasqmbpctapcbta": (
        "6884ecfb03d5a12647ff7f1410b86f612186576d205807b84c51bb48b5f908d2"
    ),
    "amc12b_2002_p3": "59f0102806770383cc5221f133983a9289dc87bbca2ab09a8b729ed9288eba24",
    "algebra_binomnegdiscrineq_10alt28asqp1": (
        "315a2aea84c4d79471b10304a529e7db3feb9817b40b09741d647c4b8d24536d"
    ),
    "algebra_2rootsintpoly_am10tap11eqasqpam110": (
        "b23fc913acf68ce1a6f0a2d140de89c9599bf9c25869a7538f51b2409a280f85"
    ),
}
EXEMPLARS = {
    name: _DSP.file(f"data/paper_prompt_examples/{name}.json", sha256)
    for name, sha256 in _EXEMPLAR_HASHES.items()
}
_NUMBER_THEORY_PROMPT = (
    "aime_1983_p9",
    "mathd_numbertheory_188",
    "numbertheory_2dvd4expn",
    "mathd_numbertheory_466",
    "mathd_numbertheory_48",
    "mathd_numbertheory_335",
    "mathd_numbertheory_284",
)
_GENERAL_PROMPT = (
    "aime_1983_p9",
    "algebra_3rootspoly_amdtamctambeqnasqmbpctapcbtdpasqmbpctapcbta",
    "mathd_numbertheory_188",
    "amc12b_2002_p3",
    "algebra_binomnegdiscrineq_10alt28asqp1",
    "algebra_2rootsintpoly_am10tap11eqasqpam110",
)
# A statement's last line is the first to end in a quote and not be followed by more of it.
_STATEMENT_END = re.compile(r'"[ \t]*(?=\n(?!\s*(?:"|(?:and|assumes|fixes|shows)\b)))')


class ProblemRow(Row):
    problem_name: str = ""
    informal_statement: Text
    informal_proof: Text
    formal_statement: Annotated[Text, AfterValidator(valid_statement)]
    # The start of the row's theory. Only what follows its `begin` is used.
    header: Annotated[str, AfterValidator(valid_header)] = ""


def read_docs(path: Path) -> list[Doc]:
    return [row.model_dump() for row in read_rows(path, ProblemRow)]


def exemplar_names(doc: Doc) -> tuple[str, ...]:
    return _NUMBER_THEORY_PROMPT if "numbertheory" in doc["formal_statement"] else _GENERAL_PROMPT


def read_exemplar(name: str, path: Path) -> Doc:
    """The published text, with its theorem named and cut where the model takes over."""
    informal, heading, formal = json.loads(read_text(path))["prompt"].partition("Formal:\ntheorem")
    end = next(_STATEMENT_END.finditer(formal)).end()
    query = f"{informal}{heading} {name}:{formal[:end]}"
    return {"problem_name": name, "query": query, "proof": formal[end:]}


def bundled_exemplars(path: Path) -> list[Doc]:
    return list(map(json.loads, read_text(path).splitlines()))
