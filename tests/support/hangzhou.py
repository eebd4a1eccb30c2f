"""Real records whose mast and true position are both known."""

from pathlib import Path

import numpy as np
import polars as pl

from nowcast.city.file import load_city
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.hours import HOUR_MS
from tests.support.cities import MONDAY

CITY = """
name = "hangzhou-{first_day}"
timezone = "Asia/Shanghai"
grid = {{ crs = "EPSG:32651", origin = [206000, 3336250], cell_size_m = 250, rows = 109, cols = 193 }}
signalling = {{ kind = "activity", sites = "masts.csv" }}
"""


def errors(data, first_day=0):
    """The RMSE against the GPS density: of the stored frame, and of each record in its mast's cell."""
    rows = pl.read_csv(data / "hangzhou/gps-and-tower.csv")
    rows = rows.with_columns(site=pl.struct("CELLLNG", "CELLLAT").rank("dense"))
    rows.select("site", lon="CELLLNG", lat="CELLLAT").unique().write_csv("masts.csv")
    rows = rows.filter(pl.col("DAYS") >= first_day)
    rows.select("site", time=MONDAY * HOUR_MS, value=1).write_csv("records.csv")
    Path("hangzhou.toml").write_text(CITY.format(first_day=first_day))
    city = load_city(Path("hangzhou.toml"))
    ingest(city, [Path("records.csv")])
    spread = np.nan_to_num(Frames(city, raw=True).read(MONDAY).values.ravel())
    assert np.isclose(spread.sum(), len(rows))

    def density(lon, lat):
        cells = city.grid.cell_at(*city.grid.project(rows[lon].to_numpy(), rows[lat].to_numpy()))
        return np.bincount(cells, minlength=city.grid.cells)

    truth = density("LNG", "LAT")
    return [np.sqrt(np.mean((one - truth) ** 2)) for one in (spread, density("CELLLNG", "CELLLAT"))]
