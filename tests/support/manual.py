"""What the manual tells its reader to type."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[2]


def commands(page, language=r"\w*"):
    """The arguments of each `nowcast` or `./run` line in the page's code blocks."""
    code = "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
    lines = re.findall(r"^(?:\$ )?(?:nowcast|\./run) ([^&\n]*)", code.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def write_the_tutorials_files():
    """Simulated: four days at twelve masts."""
    chance, times = np.random.default_rng(0), pd.date_range("2024-02-05", periods=96, freq="h")
    masts = {
        "site": range(101, 113),
        "lon": chance.uniform(9.17, 9.2, 12),
        "lat": chance.uniform(45.46, 45.47, 12),
    }
    pd.DataFrame(masts).to_csv("masts.csv", index=False)
    rows = pd.DataFrame({"time": times}).merge(pd.DataFrame({"site": masts["site"]}), how="cross")
    rows["value"] = chance.poisson(400 + 300 * np.sin(rows.time.dt.hour / 4))
    rows.to_csv("signalling.csv", index=False)
    pd.DataFrame({"time": times, "temperature_c": 4.5, "precipitation_mm": 0.2}).to_csv("weather.csv")
    return rows
