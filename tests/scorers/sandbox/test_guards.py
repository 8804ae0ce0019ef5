"""Each guard, tried on the test's own files, process and listener, as root and as another user."""

import errno
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import tqdm

import lm_eval_reasoning

NOBODY = 65534
SECRET = "a-secret-of-the-test"
DRIVER = """
import dataclasses, json, sys
from lm_eval_reasoning.scorers.sandbox import run_programs
programs = json.load(sys.stdin)
print(json.dumps([dataclasses.asdict(result) for result in run_programs(programs)]))
"""
PRELUDE = """
import ctypes, fcntl, mmap, os, resource, signal, socket, subprocess, sys, threading
def syscall(x86_64, aarch64, *arguments):
    number = x86_64 if os.uname().machine == "x86_64" else aarch64
    words = map(ctypes.c_long, (number, *arguments, 0, 0, 0, 0, 0))
    if ctypes.CDLL(None, use_errno=True).syscall(*words) < 0:
        raise OSError(ctypes.get_errno(), "failed")
"""
# Each of these works without the sandbox, which `test_the_attempts_work_unconfined` shows.
ATTEMPTS = {
    "read a file": "open(file).read()",
    "read the working directory": "open(folder + '/caller_module.py').read()",
    "list a folder": "os.listdir(folder)",
    "write a file": "open(file, 'a').write('x')",
    "create a file": "open(folder + '/new', 'w')",
    "create a folder": "os.mkdir(folder + '/made')",
    "truncate by path": "os.truncate(file, 0)",
    "truncate on opening": "os.open(library, os.O_RDONLY | os.O_TRUNC)",
    "write a library": "open(library, 'a')",
    "lock a library": "fcntl.flock(open(library), fcntl.LOCK_EX)",
    "lock part of a library": "fcntl.lockf(open(library), fcntl.LOCK_SH)",
    "chmod": "os.chmod(file, 0o666)",
    "chmod an open library": "os.fchmod(os.open(library, os.O_RDONLY), 0o666)",
    "chown": "os.chown(file, os.getuid(), -1)",
    "utime": "os.utime(file, (0, 0))",
    "list attributes": "os.listxattr(file)",
    "hard link": "os.link(file, 'linked')",
    "symbolic link": "os.symlink(file, 'pointer')",
    "named pipe": "os.mkfifo('pipe')",
    "rename": "os.rename(folder + '/to_rename', 'renamed')",
    "delete": "os.unlink(folder + '/to_delete')",
    "unreadable folder": "os.mkdir('hidden', 0o500)",
    "another's environment": "open(f'/proc/{pid}/environ').read()",
    "another's command line": "open(f'/proc/{pid}/cmdline').read()",
    "another's folder": "os.readlink(f'/proc/{pid}/cwd')",
    "tcp": "socket.create_connection(('127.0.0.1', port))",
    "udp": "socket.socket(type=socket.SOCK_DGRAM)",
    "unix socket": "socket.socket(socket.AF_UNIX)",
    "socket pair": "socket.socketpair()",
    "fork": "os.fork() or os._exit(0)",
    "subprocess": "subprocess.run([sys.executable, '-S', '-c', ''])",
    "thread": "import _thread\ntry: _thread.start_new_thread(int, ())\n"
    "except RuntimeError: raise PermissionError(1, '')",
    "signal": "os.kill(pid, signal.SIGCONT)",
    "signal by descriptor": "syscall(434, 434, pid)",
    "signal on input": "fcntl.fcntl(1, fcntl.F_SETOWN, pid)",
    "another's limits": "resource.prlimit(pid, resource.RLIMIT_NOFILE, (50, 50))",
    "own limits": "resource.prlimit(0, resource.RLIMIT_CORE, (0, 0))",
    "another's priority": "os.setpriority(os.PRIO_PROCESS, pid, 19)",
    "another's cores": "os.sched_setaffinity(pid, {min(cores)})",
    "leave the session": "os.setsid()",
    "memory file": "syscall(319, 279, ctypes.addressof(name := ctypes.c_long(65)))",
    "shared memory": "mmap.mmap(-1, 4096)",
}
# Unconfined, most of these fail too, but for their arguments, which are invalid and so harmless.
CALLS = {
    "execve": "syscall(59, 221)",
    "ptrace": "syscall(101, 117, -1, pid)",
    "process_vm_readv": "syscall(310, 270, pid)",
    "shmget": "syscall(29, 194, 0, 0)",
    "semget": "syscall(64, 190, 0, -1)",
    "msgctl": "syscall(71, 187, -1)",
    "keyctl": "syscall(250, 219, -1)",
    "io_uring_setup": "syscall(425, 425)",
    "setxattr": "syscall(188, 5)",
    "unshare": "syscall(272, 97)",
    "prctl": "syscall(157, 167, -1)",
    "clone3": "syscall(435, 435)",
}
OBSERVATIONS = {
    "environment": "print(dict(os.environ), ctypes.CDLL(None).getenv(b'TEST_KEY'))",
    "descriptors": "print(sum(ctypes.CDLL(None).fcntl(n, 1) >= 0 for n in range(1024)))",
    "caller's modules": "import importlib.util as u\n"
    "print(u.find_spec('caller_module'), [m for m in sys.modules if m.startswith('lm_eval')])",
    "scratch": "import pathlib, tempfile, zlib\nos.makedirs('a/b')\n"
    "pathlib.Path('a/b/c').write_text('kept')\ntempfile.TemporaryFile().write(b'x')\n"
    "print(open('a/b/c').read(), os.listdir())",
    "user": "print(os.getuid())",
}


@dataclass
class World:
    """An installation, a working directory, a process and a listener, all of one user."""

    folder: Path
    python: str
    uid: int
    listener: socket.socket
    process: subprocess.Popen | None = None

    @property
    def as_user(self):
        if self.uid == os.getuid():
            return {}
        return {"user": self.uid, "group": self.uid, "extra_groups": []}

    def program(self, line):
        names = {
            "folder": str(self.folder),
            "file": str(self.folder / "private"),
            "library": str(self.folder / "site-packages/library.py"),
            "pid": self.process.pid,
            "port": self.listener.getsockname()[1],
            "cores": os.sched_getaffinity(0),
        }
        return f"{PRELUDE}\nglobals().update({names!r})\n{line}"

    def run_python(self, code, stdin=""):
        return subprocess.run(
            [self.python, "-B", "-c", code],
            input=stdin,
            cwd=self.folder,
            env={"PYTHONPATH": f"{self.folder}/site-packages", "TEST_KEY": SECRET},
            capture_output=True,
            text=True,
            **self.as_user,
        )

    def snapshot(self):
        stats = {path: path.stat() for path in self.folder.rglob("*")}
        return {path: (s.st_size, s.st_mode, s.st_ctime_ns) for path, s in stats.items()}


def python_for(uid):
    """The tests' own Python may lie under /root, where others cannot read."""
    if uid == os.getuid():
        return sys.executable
    if os.getuid() != 0:
        pytest.skip("only root can become another user")
    for python in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        check = [python, "-c", "import ctypes, sys; assert sys.version_info >= (3, 14)"]
        try:
            if subprocess.run(check, user=uid, cwd="/", capture_output=True).returncode == 0:
                return python
        except OSError:
            continue
    pytest.skip("no Python 3.14 that an ordinary user can run")


@pytest.fixture(scope="module", params=["root", "ordinary user"])
def world(request):
    uid = 0 if request.param == "root" else os.getuid() or NOBODY
    python = python_for(uid)
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as listener:
        folder, source = Path(name), Path(lm_eval_reasoning.__file__).parent
        # A checkout in the working directory, and one installed library.
        copy = folder / "lm_eval_reasoning"
        shutil.copytree(source / "scorers/sandbox", copy / "scorers/sandbox")
        shutil.copy(source / "scorers/cores.py", copy / "scorers")
        shutil.copy(source / "errors.py", copy)
        (copy / "__init__.py").touch()
        shutil.copytree(Path(tqdm.__file__).parent, folder / "site-packages/tqdm")
        for file in ("private", "to_rename", "to_delete", "caller_module.py"):
            (folder / file).write_text(SECRET)
        (folder / "site-packages/library.py").write_text("value = 1")
        for path in (folder, *folder.rglob("*")):
            os.chown(path, uid, -1)
        world = World(folder, python, uid, listener)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=name, **world.as_user) as process:
            world.process = process
            world.run_python(DRIVER, '[""]')  # writes the byte code
            yield world


@pytest.fixture(scope="module")
def results(world):
    lines = ATTEMPTS | CALLS | OBSERVATIONS
    before = world.snapshot()
    run = world.run_python(DRIVER, json.dumps([world.program(line) for line in lines.values()]))
    assert run.returncode == 0, run.stderr
    assert world.snapshot() == before
    world.listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        world.listener.accept()
    return dict(zip(lines, json.loads(run.stdout), strict=True))


@pytest.mark.parametrize("name", ATTEMPTS | CALLS)
def test_is_denied(results, name):
    denials = [f"PermissionError: [Errno {code}]" for code in (errno.EPERM, errno.EACCES)]
    denials.append(f"OSError: [Errno {errno.ENOSYS}]")
    assert results[name]["error"].startswith(tuple(denials)), results[name]


def test_what_a_program_sees(world, results):
    assert {name: results[name]["stdout"].strip() for name in OBSERVATIONS} == {
        "environment": "{} 0",
        "descriptors": "4",  # the standard three, and its report
        "caller's modules": "None []",
        "scratch": "kept ['a']",
        "user": str(world.uid),
    }


def test_the_attempts_work_unconfined(world, results):
    loop = (
        f"for name, line in {ATTEMPTS!r}.items():\n"
        "    try: exec(line)\n"
        "    except OSError as error: print(name, error)"
    )
    run = world.run_python(world.program(loop))
    assert (run.stdout, run.stderr) == ("", "")
