"""Map layers, building types and explanations."""

import json
import re
import time
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import osmium
from fastapi.testclient import TestClient

from benchmarks.cost import command
from benchmarks.figure import Figure, at_least, at_most, real_data
from nowcast.city.file import load_city
from nowcast.city.layers import Source
from nowcast.context.building_features import building_features
from nowcast.context.building_types import score_types
from nowcast.context.city_map import read_map
from nowcast.context.layer_store import write_layers
from nowcast.context.outlines import embed, fit_autoencoder
from nowcast.context.rebuild import rebuild
from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.evaluation.backtest import backtest
from nowcast.feed.rolling import forecast_now
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.inputs import load_history, stored_hours
from nowcast.monitoring import Monitor
from nowcast.web.app import create_app
from tests.support.cities import MONDAY
from tests.support.processes import NOWCAST

NEWPORT = """name = "newport"
timezone = "Europe/London"
grid = {{ crs = "EPSG:32630", origin = [492000, 5708000], cell_size_m = 235, rows = {0}, cols = {0} }}
signalling = {{ kind = "activity" }}
"""
TILES, TILE_DEGREES = 3, (0.2, 0.12)
nowcast = partial(command, NOWCAST)


def layers():
    Path("city.toml").write_text(NEWPORT.format(72))
    cost = nowcast("context", real_data() / "osm/newport.osm.pbf")
    yield at_most("Newport, from file to layers", cost.seconds, "s", 120)
    yield Figure("Newport, peak memory", cost.peak_gb, "GB")


def tile(extract, out):
    """Copies of an extract side by side, by way of OPL, OpenStreetMap's text format."""
    with osmium.SimpleWriter(osmium.io.File("one.opl", "opl,add_metadata=false"), overwrite=True) as writer:
        osmium.apply(str(extract), writer)
    lines = Path("one.opl").read_text("utf-8").splitlines()
    with Path("all.opl").open("w", encoding="utf-8") as file:
        for kind, copy in np.ndindex(3, TILES**2):
            text = "\n".join(line for line in lines if line[0] == "nwr"[kind])
            text = re.sub(r"(?m)((?:^| [NM]|,)[nwr])(\d+)", rf"\g<1>\g<2>{copy}", text)
            shift = dict(zip("xy", np.multiply(divmod(copy, TILES), TILE_DEGREES).tolist(), strict=True))
            print(
                re.sub(r" ([xy])(\S+)", lambda at, by=shift: f" {at[1]}{float(at[2]) + by[at[1]]:.7f}", text),
                file=file,
            )
    with osmium.SimpleWriter(out, overwrite=True) as writer:
        osmium.apply("all.opl", writer)


def scale():
    tile(real_data() / "osm/newport.osm.pbf", "tiled.osm.pbf")
    Path("city.toml").write_text(NEWPORT.format(200))
    cost = nowcast("context", "tiled.osm.pbf")
    count = int(cost.printed.split()[0].replace(",", ""))
    yield at_least("Newport tiled 3 x 3, buildings", count, "buildings", 300_000)
    yield at_most("Newport tiled 3 x 3, from file to layers", cost.seconds, "s", 600)
    yield at_most("Newport tiled 3 x 3, peak memory", cost.peak_gb, "GB", 4)


def types():
    for region in ("newport", "reisterstown", "helsinki"):
        scores = json.loads(nowcast("buildings", real_data() / f"osm/{region}.osm.pbf", "--json").printed)
        yield Figure(f"{region}, majority share", scores["majority_share"], "share")
        for split in ("random", "blocks"):
            for name in ("accuracy", "weighted_f1", "macro_f1"):
                figure = (f"{region}, {split}, {name}", scores[split][name], "score")
                counts = (region, split, name) == ("newport", "blocks", "macro_f1")
                yield at_least(*figure, 0.82) if counts else Figure(*figure)
        for kind, f1 in scores["blocks"]["f1"].items():
            yield Figure(f"{region}, blocks, F1 of {kind}", f1, "score")


def autoencoder():
    city_map = read_map([Source(path=real_data() / "osm/newport.osm.pbf")])
    features, outlines = building_features(city_map, 8), city_map.buildings.geometry.to_numpy()
    paper, embedding = (
        features.filter(regex="^(outline|location|shape_area)|_walk$"),
        features.filter(like="outline_"),
    )
    variants = {
        "the paper's inputs": paper,
        "the paper's inputs, no autoencoder": paper.drop(columns=embedding.columns),
        "all inputs, no autoencoder": features.drop(columns=embedding.columns),
    }
    for px in (8, 16, 32, 64):
        variants[f"all inputs, {px} px"] = resized = features.copy()
        resized[embedding.columns] = embed(fit_autoencoder(outlines, px), outlines, px)
    for name, table in variants.items():
        yield Figure(
            f"newport, blocks, {name}",
            score_types(city_map.buildings, table)["blocks"]["macro_f1"],
            "macro-F1",
        )


def explain():
    city = write_simulated_city(Path("city.toml"), 100, 100, more="[training]\nwindow_days = 4\n")
    backfill(city, Simulation(city), range(MONDAY, MONDAY + 60 * 24))
    names = [f"{theme}_{number}" for theme in ("building", "landuse", "road", "poi") for number in range(12)]
    frames, random = Frames(city), np.random.default_rng(0)
    write_layers(frames.store, city.grid, {name: random.random(city.grid.shape) for name in names})
    nowcast("train", "--models=ensemble")
    label = "simulated 10,000 cells, ensemble"
    yield at_most(f"{label}, city-wide, whole command", nowcast("explain").seconds, "s", 60)
    yield Figure(f"{label}, one cell, whole command", nowcast("explain", "--row=50", "--col=50").seconds, "s")
    forecast = forecast_now(frames, 2)
    frames.store.forecasts.write(forecast)
    api, seconds = TestClient(create_app(city, Monitor("web")), base_url="http://localhost"), []
    for row, col in random.choice(np.argwhere(~forecast.hidden[0]), 11):
        start = time.perf_counter()
        api.get(f"/api/cells/{row}/{col}/explanation").raise_for_status()
        seconds.append(time.perf_counter() - start)
    yield Figure(f"{label}, the API's first cell", seconds[0], "s")
    yield at_most(f"{label}, slowest of its next 10", max(seconds[1:]), "s", 1)


def milan(file, test_hours):
    folder, name = real_data() / "milan", file.split(".")[0]
    city = load_city(folder / f"{name}.toml")
    ingest(city, [folder / file], [folder / "weather.csv"])
    rebuild(city, [Source(path=folder / "amenities.csv"), Source(path=folder / "streets.parquet")])
    frames = Frames(city)
    both = load_history(frames, stored_hours(frames))
    mapped = replace(both, weather=np.full_like(both.weather, np.nan))
    inputs = {
        "neither": replace(mapped, layers={}),
        "layers": mapped,
        "weather": replace(both, layers={}),
        "both": both,
    }
    for model, given in [*product(("ca-lstm", "ca-lightgbm"), inputs), ("ca-lstm:seed=1", "neither")]:
        yield Figure(
            f"milan/{name}, {model}, {given}", backtest(model, inputs[given], test_hours).scores.mae, "MAE"
        )


PARTS = {
    **{part.__name__: part for part in (layers, scale, types, autoencoder, explain)},
    "milan-week": partial(milan, "week.csv.gz", 24),
    "milan-month": partial(milan, "month.txt.gz", 168),
}


def run(options):
    if unknown := set(options.only or ()) - set(PARTS):
        raise SystemExit(f"There is no part {unknown.pop()!r}; choose from: {', '.join(PARTS)}.")
    for name in options.only or PARTS:
        yield from PARTS[name]()
