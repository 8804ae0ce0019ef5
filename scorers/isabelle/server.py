"""Start Isabelle's own server, and have it process theories."""

import asyncio
import json
import math
import os
import shutil
import signal
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lm_eval_reasoning.errors import MissingExtraError, UserError
from lm_eval_reasoning.files import if_killed, temporary_folder

# Its image holds HOL-Library and HOL-Computational_Algebra too.
SESSION = "HOL-Number_Theory"
BUILD_SECONDS = 4 * 3600
CHECK_DELAY = 0.25
# A finished theory is reported only once consolidated, by default up to 2 or 15 s later.
SESSION_OPTIONS = [f"headless_consolidate_delay={CHECK_DELAY}"]
# How long a working server may take beyond the limit that it was given.
GRACE_SECONDS = 120
STOP_SECONDS = 20
SECONDS_TO_END_PROVERS = 3


class CheckerDownError(Exception):
    """Isabelle gave no answer about a theory, so nothing is known of its proof."""


@dataclass(frozen=True)
class Outcome:
    finished: bool
    errors: list[str]
    messages: list[str]

    @property
    def ok(self) -> bool:
        return self.finished and not self.errors

    @property
    def problem(self) -> str:
        return self.errors[0] if self.errors else "out of time"


def find_isabelle(executable: str | None = None) -> str | None:
    """The `isabelle` command, or None if there is none. Call it before generating."""
    found = shutil.which(os.path.expanduser(executable or "isabelle"))  # noqa: PTH111
    if executable and not found:
        raise UserError(f"{executable} is not a command. Give the path of Isabelle's bin/isabelle.")
    if found and not find_spec("isabelle_client"):
        raise MissingExtraError("Checking proofs with Isabelle", "isabelle")
    return found


class Server:
    """One command a connection, so that any thread may ask."""

    def __init__(self, announcement: str) -> None:
        from isabelle_client import get_isabelle_client

        try:
            self._client = get_isabelle_client(announcement)
        except ValueError:  # whose text may hold the password
            raise CheckerDownError("`isabelle server` did not start") from None

    def ask(self, command: str, arguments: dict[str, Any] | None, seconds: float) -> Any:
        """The body of the command's last reply."""

        def exchange() -> Any:
            return asyncio.run(asyncio.wait_for(self._exchange(command, arguments), seconds))

        helper = ThreadPoolExecutor(1)  # this thread may have an event loop, as in a notebook
        try:
            return helper.submit(exchange).result()
        except (OSError, EOFError, ValueError) as error:
            raise CheckerDownError(f"no reply to {command} ({type(error).__name__})") from error
        finally:
            helper.shutdown(wait=False)

    async def _exchange(self, command: str, arguments: dict[str, Any] | None) -> Any:
        from isabelle_client.socket_communication import get_response_from_isabelle

        reader, writer = await asyncio.open_connection(self._client.address, self._client.port)
        with closing(writer):
            request = command if arguments is None else f"{command} {json.dumps(arguments)}"
            writer.write(f"{self._client.password}\n{request}\n".encode())
            await get_response_from_isabelle(reader)  # the greeting
            while True:
                response = await get_response_from_isabelle(reader)
                kind, body = response.response_type.value, response.response_body
                if kind in ("ERROR", "FAILED"):
                    message = body.get("message") if isinstance(body, dict) else body
                    raise CheckerDownError(f"{command} failed: {message}")
                if kind == "FINISHED" or (kind == "OK" and "task" not in body):
                    return body


class Session:
    def __init__(self, server: Server, folder: str) -> None:
        self._server = server
        self._folder = folder
        request = {"session": SESSION, "options": SESSION_OPTIONS}
        started = server.ask("session_start", request, BUILD_SECONDS)
        self._place = {"session_id": started["session_id"], "master_dir": folder}

    def load(self, name: str, imports: str, body: str, seconds: float) -> Outcome:
        """Process a theory that later ones can import."""
        return _outcome(self._use(name, imports, body, seconds))

    def _use(self, name: str, imports: str, body: str, seconds: float) -> Any:
        theory = f"theory {name}\nimports {imports}\nbegin\n\n{body}\n\nend\n"
        Path(self._folder, f"{name}.thy").write_text(theory, encoding="utf-8")
        request = {
            **self._place,
            "theories": [name],
            "check_delay": CHECK_DELAY,
            "check_limit": math.ceil(seconds / CHECK_DELAY),
            "watchdog_timeout": 0,
            "pretty_margin": 100_000,  # keeps each of Sledgehammer's suggestions on one line
        }
        return self._server.ask("use_theories", request, seconds + GRACE_SECONDS)

    def run(self, imports: str, body: str, seconds: float) -> Outcome:
        """Process a theory, stop whatever of it still runs, and forget it."""
        name = f"Attempt_{uuid.uuid4().hex}"
        result = self._use(name, imports, body, seconds)
        # Only an edit cancels a command. After a time-out or a purge it would keep its core for
        # good, and later proofs would run out of time.
        self._use(name, imports, "", CHECK_DELAY)
        self._server.ask("purge_theories", {**self._place, "theories": [name]}, GRACE_SECONDS)
        Path(self._folder, f"{name}.thy").unlink()
        return _outcome(result)


def _outcome(result: Any) -> Outcome:
    try:
        node = result["nodes"][-1]  # a theory comes after those that it imports
        status = node["status"]
        errors = [error["message"] for error in result["errors"]]
        if status["canceled"] or not (result["ok"] or errors):
            raise CheckerDownError("Isabelle was interrupted")
        finished = status["consolidated"] and not status["unprocessed"] and not status["running"]
        return Outcome(finished, errors, [message["message"] for message in node["messages"]])
    except (LookupError, TypeError) as error:
        raise CheckerDownError("Isabelle's reply has an unknown form") from error


@contextmanager
def isabelle_session(executable: str) -> Iterator[Session]:
    """A server of our own on loopback, under a name that no other has. It stops on leaving."""
    command = [executable, "server", "-n", f"lm-eval-reasoning-{uuid.uuid4().hex}"]
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
        )
    except OSError as error:
        raise CheckerDownError(f"`isabelle server` did not start: {error}") from error
    end = partial(_end_group, process.pid)
    with process, if_killed(end), temporary_folder("lm-eval-proofs-") as folder:
        try:
            assert process.stdout
            server = Server(process.stdout.readline().decode(errors="replace"))
            try:
                yield Session(server, str(folder))
            finally:
                # RuntimeError: no thread starts once the interpreter is exiting.
                with suppress(CheckerDownError, subprocess.TimeoutExpired, RuntimeError):
                    server.ask("shutdown", None, STOP_SECONDS)
                    process.wait(STOP_SECONDS)
        finally:
            if process.poll() is None:
                end(process.wait)


def _end_group(leader: int, wait: Callable[[float], object] = time.sleep) -> None:
    """Isabelle's provers have groups of their own. It ends them on SIGTERM, but not on SIGKILL."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            wait(SECONDS_TO_END_PROVERS)
        os.killpg(leader, signal.SIGKILL)
