"""The general forecasters, run in an environment of their own: mlforecast needs an older pandas."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from nowcast.home import downloads
from nowcast.models.history import History

_HERE = Path(__file__).parent


def peer_forecasts(
    peer: str, history: History, test_hours: int, cells: np.ndarray
) -> tuple[np.ndarray, float]:
    """(test hours, cells) of next-hour forecasts, and the seconds that the quickest of those hours took."""
    hours = np.arange(history.start, history.end)
    with tempfile.TemporaryDirectory() as folder:
        task, answer = Path(folder, "task.npz"), Path(folder, "answer.npz")
        np.savez(
            task,
            series=history.at(hours)[:, cells],
            hour=history.calendar.hour_of_day(hours),
            weekday=history.calendar.weekday(hours),
            test_hours=test_hours,
        )
        subprocess.run([_python(), "-I", _HERE / "forecast.py", peer, task, answer], check=True)
        with np.load(answer) as result:
            return result["forecasts"], float(result["seconds"])


@cache
def _python() -> Path:
    environment, uv = downloads() / "forecasting-peers", Path(sys.executable).with_name("uv")
    python = environment / "bin" / "python"
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, environment], check=True)
    install = [uv, "pip", "install", "--quiet", "--python", python, "-r", _HERE / "requirements.txt"]
    subprocess.run(install, check=True)
    return python
