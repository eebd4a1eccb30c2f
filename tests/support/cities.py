"""Small cities and files for tests."""

from datetime import UTC, datetime
from pathlib import Path

from nowcast.city.file import load_city
from nowcast.hours import hour_of

MONDAY = hour_of(datetime(2024, 2, 5, tzinfo=UTC))


def write_city(
    signalling='kind = "activity"', *, name="town", rows=2, cols=3, top="", more="", path="city.toml"
):
    """`top` goes before the first section, and `more` after the last."""
    Path(path).write_text(
        f'name = "{name}"\ntimezone = "Europe/Rome"\ncountry = "IT"\n{top}\n'
        f'[grid]\ncrs = "EPSG:32632"\norigin = [500000, 5000000]\n'
        f"cell_size_m = 100\nrows = {rows}\ncols = {cols}\n"
        f"[signalling]\n{signalling}\n{more}\n"
    )
    return load_city(Path(path))


def write_csv(*lines, header="time,site,value", path="feed.csv"):
    Path(path).write_text("\n".join([header, *lines]) + "\n")
    return Path(path)
