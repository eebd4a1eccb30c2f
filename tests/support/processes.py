"""Running the product as its users do."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

NOWCAST = str(Path(sys.executable).with_name("nowcast"))
PATIENCE_SECONDS = 300  # only a test that fails waits this long


def nowcast(*args, ok=True, env=None):
    """Run a command to its end. With `ok`, it must succeed; without, it must fail."""
    done = subprocess.run(
        [NOWCAST, *map(str, args)], capture_output=True, text=True, env=os.environ | (env or {})
    )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


def wait_for(condition, seconds=PATIENCE_SECONDS):
    """The first truthy result of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.2)
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Processes:
    """Background commands. On leaving, each is killed with its children, and its log is printed."""

    def __init__(self, folder):
        self._folder, self._started = Path(folder), []

    def start(self, *args, program=NOWCAST, env=None):
        log = self._folder / f"process-{len(self._started)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [program, *map(str, args)],
                stdout=output,
                stderr=subprocess.STDOUT,
                env=os.environ | (env or {}),
                start_new_session=True,
            )
        process.log = log
        self._started.append(process)
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            if output := process.log.read_text(errors="replace")[-3000:]:
                print(f"--- {' '.join(process.args[:3])}\n{output}")
