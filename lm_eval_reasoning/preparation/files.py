"""Write the QA and LM files of a raw source."""

import json
import random
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_reasoning.data.sources import file_hash
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import atomic_path
from lm_eval_reasoning.preparation.masking import load_spacy, mask_rows
from lm_eval_reasoning.preparation.raw import read_questions

PREPARATION_FORMAT = 1
# The paper's shares in percent. Training gets the rest.
_TEST_SHARE, _DEV_SHARE = 35, 25


@dataclass(frozen=True)
class Recipe:
    kinds: Collection[str] = ("qa", "lm")
    seed: int = 0
    distractors: int = 1
    split: bool = False
    spacy_model: str = "en_core_web_sm"


def prepare(dataset: str, raw: Mapping[str, Path], folder: Path, recipe: Recipe) -> Iterator[str]:
    """Write `qa/NAME.json`, `lm/NAME.json` and `NAME.about.json` for each raw file.

    Yields a line on each file that was written.
    """
    questions = {name: read_questions(dataset, path) for name, path in raw.items()}
    find_entities, model = None, None
    if "lm" in recipe.kinds:
        for name, rows in questions.items():
            if not any(row.hypothesis.strip() for row in rows):
                raise UserError(f"{raw[name]} has no hypothesis to mask. Add --kinds qa.")
        find_entities, model = load_spacy(recipe.spacy_model)
    for name, rows in questions.items():
        made = {"qa": [row.model_dump() for row in rows]} if "qa" in recipe.kinds else {}
        if find_entities:
            masked = mask_rows(rows, find_entities, recipe.distractors, recipe.seed)
            made["lm"] = [
                own._asdict() | row.model_dump(include={"facts", "gold_facts"}) if own else {}
                for row, own in zip(rows, masked, strict=True)
            ]
        counts = {}
        for part, places in _parts(len(rows), recipe).items():
            for kind, built in made.items():
                kept = [{"dataset_id": place, **built[place]} for place in places if built[place]]
                file = f"{kind}/{name}{part}.json"
                _write(folder / file, kept)
                counts[file] = len(kept)
                yield f"{folder / file}: {len(kept):,} of {len(places):,} rows"
        about = {
            "format": PREPARATION_FORMAT,
            "source": {"name": raw[name].name, "sha256": file_hash(raw[name]), "rows": len(rows)},
            "seed": recipe.seed,
            "distractors": recipe.distractors,
            "spacy_model": model,
            "rows": counts,
        }
        _write(folder / f"{name}.about.json", about)


def _parts(count: int, recipe: Recipe) -> dict[str, list[int]]:
    """Raw rows are split, not built ones, so a question and its masked sentence share a part."""
    places = list(range(count))
    if not recipe.split:
        return {"": places}
    random.Random(recipe.seed).shuffle(places)
    test = count * _TEST_SHARE // 100
    dev = test + count * _DEV_SHARE // 100
    parts = {"_test": places[:test], "_dev": places[test:dev], "_train": places[dev:]}
    return {part: sorted(own) for part, own in parts.items()}


def _write(path: Path, value: Any) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")
