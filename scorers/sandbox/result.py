"""What a program left behind, read as plain text."""

from dataclasses import dataclass
from typing import Literal, cast

from lm_eval_reasoning.scorers.sandbox.parent.limits import FILE_BYTES

Status = Literal["ok", "error", "time", "memory", "output", "crash"]

KEPT_FLOOD_BYTES = 4096


@dataclass(frozen=True)
class ProgramResult:
    """How a program ended and what it produced."""

    status: Status
    stdout: str
    error: str = ""
    """The exception that ended the program, as `NameError: ...`."""
    value: str | None = None
    """The text of the `evaluate` expression, if it had a value other than None."""


def read_result(ending: str, stdout: bytes, report: bytes) -> ProgramResult:
    """Combine the supervisor's word on the ending with the program's own, untrusted, report."""
    if max(len(stdout), len(report)) >= FILE_BYTES:
        ending, stdout = "output", stdout[:KEPT_FLOOD_BYTES]
    printed = stdout.decode(errors="replace")
    if ending != "exit":
        return ProgramResult(cast(Status, ending), printed)
    match report.decode(errors="replace").split("\0", 2):
        case ["ok" | "error" | "memory" as status, error, *value]:
            return ProgramResult(cast(Status, status), printed, error, value[0] if value else None)
    return ProgramResult("crash", printed)
