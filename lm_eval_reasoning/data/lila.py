"""Lila (Mishra et al., 2022), from the hub's Parquet conversion of allenai/lila."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from lm_eval_reasoning.contracts.record import Doc
from lm_eval_reasoning.data.rows import Row, Text, read_rows, validate_row
from lm_eval_reasoning.data.sources import Source
from lm_eval_reasoning.errors import UserError

_CONVERSION = "https://huggingface.co/datasets/allenai/lila/resolve/refs%2Fconvert%2Fparquet"


def source(config: str, split: str) -> Source:
    """Unpinned: the conversion is a branch that the hub may write again."""
    path = f"{config}/{split}/0000.parquet"
    return Source(f"allenai/lila/{path}", f"{_CONVERSION}/{path}", None)


class LilaRow(Row):
    input: Text
    # A row may lack one of its two golds.
    output_answer: str = ""
    output_program: str = ""
    # The collection that the row comes from. Some have a program as their answer.
    dataset: str = ""

    @property
    def has_gold(self) -> bool:
        return bool(self.output_answer.strip() or self.output_program.strip())


class _TypedRow(LilaRow):
    """Outside the hub's Parquet files, a row with no gold is a slip, or a note under the table."""

    @model_validator(mode="after")
    def _needs_a_gold(self) -> Self:
        if not self.has_gold:
            raise ValueError("it needs an 'output_answer' or an 'output_program'")
        return self


def read_docs(path: Path, config: str) -> list[Doc]:
    is_parquet = path.suffix.lower() == ".parquet"
    rows = _parquet_rows(path) if is_parquet else read_rows(path, _TypedRow)
    if not any(row.has_gold for row in rows):
        raise UserError(f"{path} has no row with an 'output_answer' or an 'output_program'.")
    return [row.model_dump() | {"dataset": row.dataset or config} for row in rows]


def _parquet_rows(path: Path) -> list[LilaRow]:
    from pyarrow import ArrowException, parquet

    try:
        rows = parquet.ParquetFile(path).read().to_pylist()
    except ArrowException, OSError:
        raise UserError(f"{path} is not a whole Parquet file. Replace it.") from None
    return [validate_row(LilaRow, row, f"{path}, row {n}") for n, row in enumerate(rows, 1)]
