import bz2
import json

import pytest

from lm_eval_reasoning.data.romqa import find_in_folder, splits
from lm_eval_reasoning.data.sources import SAMPLES
from lm_eval_reasoning.errors import UserError

ROWS = [json.loads(line) for line in (SAMPLES / "romqa_dev.jsonl").read_text().splitlines()]


def contents(split):
    return split.docs, [split.pools(place) for place in range(len(split.docs))]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Makes every file large enough for the cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(splits, "MIN_CACHED_BYTES", 0)
    return tmp_path / "cache/lm-eval-reasoning/romqa"


@pytest.mark.parametrize("setting", ["open", "closed", "gold", None])
def test_the_cache_gives_what_the_file_holds_without_reading_it_again(
    request, monkeypatch, setting
):
    path = SAMPLES / "romqa_dev.jsonl"
    in_memory = contents(splits.read_split(path, setting))
    request.getfixturevalue("cache")
    assert contents(splits.read_split(path, setting)) == in_memory
    monkeypatch.setattr(splits, "read_records", None)
    assert contents(splits.read_split(path, setting)) == in_memory


def test_a_changed_or_cut_file_is_not_served_from_the_cache(cache, tmp_path):
    path, packed = tmp_path / "dev.json.bz2", bz2.compress(json.dumps(ROWS).encode())
    path.write_bytes(packed)
    assert len(splits.read_split(path, "closed").docs) == 6
    path.write_bytes(bz2.compress(json.dumps(ROWS[:2]).encode()))
    assert len(splits.read_split(path, "closed").docs) == 2
    path.write_bytes(packed[:-20])
    with pytest.raises(UserError, match="Cannot read"):
        splits.read_split(path, "closed")
    assert len(list(cache.glob("*.sqlite*"))) == 2


def test_an_unpacked_file_with_bare_labels_reads_the_same(tmp_path):
    bare = [row | {"complete_answer": [a["text"] for a in row["complete_answer"]]} for row in ROWS]
    (tmp_path / "gold").mkdir()
    (tmp_path / "gold/dev.json").write_text(json.dumps(bare))
    own = splits.read_split(find_in_folder(tmp_path, "gold/dev.json.bz2"), "gold")
    assert contents(own) == contents(splits.read_split(SAMPLES / "romqa_dev.jsonl", "gold"))


def test_scores_may_have_the_name_that_the_original_writes(tmp_path):
    path = tmp_path / "rows.json"
    path.write_text(json.dumps(ROWS).replace("dpr_score", "dpr_scores"))
    assert splits.read_split(path, "closed").pools(0)[3].for_baseline == [0, 1]
