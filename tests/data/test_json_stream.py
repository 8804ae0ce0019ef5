import bz2
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.data import json_stream
from lm_eval_reasoning.data.json_stream import file_items, json_items
from lm_eval_reasoning.errors import UserError

VALUES = st.recursive(st.text() | st.integers(-(2**40), 2**40) | st.none(), st.lists, max_leaves=5)
ROWS = st.lists(st.dictionaries(st.text(), VALUES, max_size=3), max_size=4)


@given(ROWS, st.booleans(), st.sampled_from(["", "\ufeff", "\r\n "]))
def test_arrays_and_lines_are_read_back(rows, as_array, opening):
    text = json.dumps(rows, indent=1) if as_array else "\r\n\n".join(map(json.dumps, rows))
    assert list(json_items(io.BytesIO((opening + text).encode()), "rows")) == rows


def test_a_file_of_several_bz2_streams(tmp_path):
    path = tmp_path / "rows.json.BZ2"
    path.write_bytes(b"".join(map(bz2.compress, [b'[{"a": 0.5}', b', {"a"', b": 2}]"])))
    assert list(file_items(path)) == [{"a": 0.5}, {"a": 2}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[{"a": 1}', "not valid JSON.*premature"),
        ('[{"a": "é"}]'.encode("latin-1"), "not valid JSON in UTF-8.*invalid bytes"),
        (b"[" * 30_000 + b"]" * 30_000, "nested too deeply"),
        (b'[{"a": "' + b"x" * 300_000 + b'"}]', "a row of over 200,000 bytes"),
    ],
    ids=["cut", "latin-1", "deep", "long"],
)
def test_what_is_refused(monkeypatch, content, message):
    monkeypatch.setattr(json_stream, "MAX_ITEM_BYTES", 200_000)
    with pytest.raises(UserError, match=message):
        list(json_items(io.BytesIO(content), "rows"))
