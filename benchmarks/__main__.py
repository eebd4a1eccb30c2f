"""`./run bench NAME`: run one benchmark, in a scratch folder with a state folder of its own."""

import argparse
import json
import os
import tempfile
from contextlib import chdir
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

NAMES = (
    *("streams", "accuracy", "models", "operations", "drift"),
    *("feed", "context", "commands", "tutorial", "soak"),
)

parser = argparse.ArgumentParser(prog="./run bench")
parser.add_argument("name", choices=NAMES)
parser.add_argument("--json", type=lambda path: Path(path).absolute(), help="write the figures here too")
parser.add_argument("--only", type=lambda names: names.split(","), help="run just these parts")
parser.add_argument("--peers", action="store_true", help="run the forecasting peers too")
options = parser.parse_args()

if os.environ.get("NOWCAST_DATA"):
    os.environ["NOWCAST_DATA"] = str(Path(os.environ["NOWCAST_DATA"]).absolute())
os.environ.pop("MLFLOW_TRACKING_URI", None)
figures = []
with tempfile.TemporaryDirectory(prefix="nowcast-bench-") as scratch, chdir(scratch):
    os.environ["NOWCAST_HOME"] = str(Path(scratch, "home"))
    for figure in import_module(f"benchmarks.{options.name}").run(options):
        verdict = (
            "" if figure.target is None else f"target {figure.target:,g}: {'met' if figure.met else 'MISSED'}"
        )
        print(f"{figure.name:<64} {figure.value:>14,.6g} {figure.unit:<12} {verdict}", flush=True)
        figures.append(asdict(figure))
        if options.json:
            options.json.write_text(json.dumps(figures, indent=1), encoding="utf-8")
