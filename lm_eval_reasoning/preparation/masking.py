"""From a hypothesis to a masked sentence, with wrong options taken from its facts."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tqdm import tqdm

from lm_eval_reasoning.data.statements import MASK, QuestionRow
from lm_eval_reasoning.errors import MissingExtraError, UserError
from lm_eval_reasoning.preparation.nouns import NOUNS

# Where an entity starts and ends in its text.
Spans = list[tuple[int, int]]
EntityFinder = Callable[[Sequence[str]], list[Spans]]


class Masked(NamedTuple):
    query: str
    # The truth, and then the wrong options.
    target: list[str]


def load_spacy(model: str) -> tuple[EntityFinder, str]:
    """A finder of entities, and the name and version of its model."""
    try:
        import spacy
    except ImportError:
        raise MissingExtraError(
            "Building masked sentences, which --kinds qa leaves out,", "spacy"
        ) from None
    try:
        pipeline = spacy.load(model)
    except OSError:
        raise UserError(
            f"spaCy has no model '{model}'. Install it with `python -m spacy download {model}`, "
            "name its folder with --spacy_model, or build only questions with --kinds qa."
        ) from None
    if "ner" not in pipeline.pipe_names and "entity_ruler" not in pipeline.pipe_names:
        raise UserError(f"The spaCy model '{model}' finds no entities. Use en_core_web_sm.")

    def find(texts: Sequence[str]) -> list[Spans]:
        docs = tqdm(pipeline.pipe(texts, batch_size=64), total=len(texts), desc="Finding entities")
        return [[(entity.start_char, entity.end_char) for entity in doc.ents] for doc in docs]

    return find, "{lang}_{name} {version}".format_map(pipeline.meta)


def mask_rows(
    rows: Sequence[QuestionRow], find_entities: EntityFinder, distractors: int, seed: int
) -> list[Masked | None]:
    """None for a row with nothing to mask, or with no wrong option to offer."""
    entities = find_entities([row.hypothesis for row in rows])
    blanks = {
        place: blank
        for place, (row, spans) in enumerate(zip(rows, entities, strict=True))
        if (blank := _blank(row.hypothesis, spans))
    }
    contexts = [_context(rows[place].facts) for place in blanks]
    masked: list[Masked | None] = [None] * len(rows)
    for place, context, spans in zip(blanks, contexts, find_entities(contexts), strict=True):
        sentence, (start, end) = rows[place].hypothesis, blanks[place]
        truth = sentence[start:end]
        if options := _wrong_options(truth, context, spans):
            # Seeded by row, so that a row's draw does not depend on the rows before it.
            draw = random.Random(f"{seed}/{sentence}")
            chosen = draw.sample(options, min(distractors, len(options)))
            masked[place] = Masked(f"{sentence[:start]}{MASK}{sentence[end:]}", [truth, *chosen])
    return masked


def _blank(sentence: str, entities: Spans) -> tuple[int, int] | None:
    """The last entity, unless it opens the sentence, or else the last listed noun."""
    if entities and entities[-1][0] > 0:
        return entities[-1]
    words = re.finditer(r"\S+", _without_stop(sentence))
    return next((word.span() for word in reversed([*words]) if word[0] in NOUNS), None)


def _context(facts: Sequence[str]) -> str:
    return " ".join(f"{_without_stop(fact)} ." for fact in facts).replace(",", " ,")


def _without_stop(sentence: str) -> str:
    return re.sub(r"[.!?]$", "", sentence.rstrip())


def _wrong_options(truth: str, context: str, entities: Spans) -> list[str]:
    """Entities of the facts, or else for a truth of one word their listed nouns."""
    # The context has a space before each comma, which would mark an option as a wrong one.
    found = [context[start:end] for start, end in entities]
    named = [(e.lower() if e.lower() in context else e).replace(" ,", ",") for e in found]
    options = list(_others(truth, named))
    if not options and len(truth.split()) == 1:
        options = list(_others(truth, [word for word in context.lower().split() if word in NOUNS]))
    return options


def _others(truth: str, options: Sequence[str]) -> Iterator[str]:
    seen = {truth.lower()}
    for option in options:
        if option.lower() not in seen:
            seen.add(option.lower())
            yield option
