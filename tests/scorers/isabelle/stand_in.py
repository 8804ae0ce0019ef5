"""A server that replays the replies that isabelle-client recorded. It picks them by words."""

import json
import socketserver
import threading
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import pytest


def recorded(name):
    reply = (files("isabelle_client") / "resources/isabelle-responses" / name).read_bytes()
    return reply.rstrip() + b"\n"  # one file lacks the line end that its length counts


def success(message=None, **status):
    """The recorded success, with a message added or its status changed."""
    result = json.loads(recorded("use_theories").rpartition(b"FINISHED")[2])
    result["nodes"][0]["messages"] += [{"kind": "writeln", "message": message}] if message else []
    result["nodes"][0]["status"].update(status)
    reply = f"FINISHED {json.dumps(result)}\n".encode()
    return b'OK {"task":"1"}\n%d\n%s' % (len(reply), reply)


class Replay(socketserver.StreamRequestHandler):
    def handle(self):
        if self.rfile.readline() != b"test-password\n":
            return
        self.wfile.write(b'OK {"isabelle_id":"mock","isabelle_name":"Isabelle2025-2"}\n')
        command, _, arguments = self.rfile.readline().decode().strip().partition(" ")
        self.server.commands.append(command)
        if command == "session_start":
            self.server.options = json.loads(arguments)["options"]
        if command != "use_theories":
            self.wfile.write(recorded(command))
            return
        request = json.loads(arguments)
        file = Path(request["master_dir"], request["theories"][0] + ".thy")
        theory = file.read_text()
        if file in self.server.files:
            self.server.edited[file] = theory
        else:
            self.server.files.append(file)
            self.server.theories.append(theory)
        script = self.server.script | {
            "thm_oracles": self.server.script.get("thm_oracles", success("oracles:")),
            "dest_commands": success("commands: by sledgehammer rare_command"),
            "sledgehammer": recorded("use_theories.Sledgehammer"),
            "": recorded("use_theories"),
        }
        self.wfile.write(next(reply for words, reply in script.items() if words in theory))


def failing(*words):
    return dict.fromkeys(words, recorded("use_theories.Fail"))


@contextmanager
def replaying_isabelle(folder):
    """The server, and a command in `folder` that announces it as `isabelle server` does."""
    pytest.importorskip("isabelle_client")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Replay) as server:
        server.commands, server.theories, server.files, server.script = [], [], [], {}
        server.edited = {}
        server.command = command = folder / "isabelle"
        line = f'server "x" = 127.0.0.1:{server.server_address[1]} (password "test-password")'
        command.write_text(f"#!/bin/sh\necho '{line}'\n")
        command.chmod(0o755)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
