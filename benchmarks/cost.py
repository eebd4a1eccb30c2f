"""What a call or a process costs."""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Finished:
    printed: str
    seconds: float
    peak_gb: float


def seconds_of(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def command(*arguments: object) -> Finished:
    """Its memory is polled, as the peak that `wait4` reports is at least the benchmark's own."""
    with tempfile.TemporaryFile("w+") as out:
        started, peak = time.perf_counter(), 0.0
        with subprocess.Popen(list(map(str, arguments)), stdout=out) as process:
            while process.poll() is None:
                with suppress(OSError, TypeError):  # it has just ended
                    peak = peak_gb(process)
                time.sleep(0.01)
        seconds = time.perf_counter() - started
        assert process.returncode == 0, arguments
        out.seek(0)
        return Finished(out.read(), seconds, peak)


def peak_gb(process: subprocess.Popen) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e9
