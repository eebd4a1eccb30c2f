"""Programs under supervisord, which starts them again when they die and rotates their logs."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import psutil

from nowcast.errors import NowcastError

PYTHON = (sys.executable, "-P", "-m")  # -P: a folder in the working directory must not shadow a package
_STOP_SECONDS = 15
_SPAWNED = re.compile(r"spawned: '([\w-]+)' with pid (\d+)")
# However this process ends, its pipe closes, and supervisord is told to stop.
_WITH_LIFELINE = 'exec 3<&0; (read -r _ <&3; kill $$) & exec "$@" 3<&- </dev/null'
# Paths are relative, as supervisord's format cannot hold every folder name.
_SUPERVISORD = """\
[supervisord]
nodaemon = true
silent = true
nocleanup = true
logfile = {stage}.log
logfile_maxbytes = 0
pidfile = {stage}.pid

[group:{stage}]
programs = {names}
"""
_PROGRAM = """
[program:{name}]
command = sh {name}.sh
autorestart = true
startsecs = 10
startretries = 1000000
stopasgroup = true
stopwaitsecs = {stop_seconds}
redirect_stderr = true
stdout_logfile = ../logs/{name}.log
stdout_logfile_maxbytes = 10MB
stdout_logfile_backups = 3
"""


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str]
    is_ready: Callable[[], bool] | None = None
    env: Mapping[str, str] = field(default_factory=dict)


def started_pids(log: Path) -> list[tuple[str, int]]:
    """Every start in a supervisord's log, oldest first."""
    text = log.read_text(encoding="utf-8", errors="replace")
    return [(name, int(pid)) for name, pid in _SPAWNED.findall(text)]


class Supervisor:
    """Programs that start together and stop together. Leaving the block leaves none of them running."""

    def __init__(self, stage: str, programs: Sequence[Program], home: Path, env: Mapping[str, str]) -> None:
        self.programs = programs
        self.starts: Counter[str] = Counter()
        self._stage, self._env = stage, env
        self._folder, self._logs = home / "run", home / "logs"
        self._log = self._folder / f"{stage}.log"

    def __enter__(self) -> Self:
        self._configure()
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [
                    "sh",
                    "-c",
                    _WITH_LIFELINE,
                    "sh",
                    *PYTHON,
                    "supervisor.supervisord",
                    "-c",
                    f"{self._stage}.conf",
                ],
                cwd=self._folder,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=_STOP_SECONDS + 5)
        while remains := [pid for pid, _ in self._session()]:
            _kill(remains)
            time.sleep(0.05)
        self._process.wait()

    def restarted(self) -> list[str]:
        """The programs that were started again since the last call."""
        if self._process.poll() is not None:
            raise NowcastError(f"supervisord has stopped; see {self._log}, then run this again.")
        before, self.starts = self.starts, Counter(name for name, _ in started_pids(self._log))
        names = [name for name in self.starts - before if self.starts[name] > 1]
        if names:  # the children of a killed program would keep its port
            _kill([pid for pid, group in self._session() if not psutil.pid_exists(group)])
        return names

    def _configure(self) -> None:
        for folder in (self._folder, self._logs):
            folder.mkdir(mode=0o700, exist_ok=True)
        self._log.write_bytes(b"")
        names = ",".join(program.name for program in self.programs)
        sections = [_SUPERVISORD.format(stage=self._stage, names=names)]
        for program in self.programs:
            command = ["env", *(f"{key}={value}" for key, value in program.env.items()), *program.command]
            script = f"cd {shlex.quote(str(Path.cwd()))} && exec {shlex.join(command)}\n"
            (self._folder / f"{program.name}.sh").write_bytes(os.fsencode(script))
            sections.append(_PROGRAM.format(name=program.name, stop_seconds=_STOP_SECONDS))
        (self._folder / f"{self._stage}.conf").write_text("".join(sections), encoding="utf-8")

    def _session(self) -> Iterator[tuple[int, int]]:
        """The id and group of every living process that descends from supervisord."""
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if (
                    os.getsid(pid) == self._process.pid
                    and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
                ):
                    yield pid, os.getpgid(pid)


def _kill(pids: Sequence[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
