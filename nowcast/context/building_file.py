"""Writing buildings with their types."""

from pathlib import Path

import geopandas

from nowcast.city.paths import check_output, replacing
from nowcast.errors import NowcastError

_FORMATS = (".gpkg", ".geojson", ".parquet", ".csv")


def check_building_file(out: Path, sources: list[Path]) -> None:
    check_output(out, _FORMATS)
    if out.resolve() in [source.resolve() for source in sources]:
        raise NowcastError(f"{out} is the map being read; give --out another name.")


def write_buildings(filled: geopandas.GeoDataFrame, out: Path) -> None:
    table = filled.rename(columns={"tag": "building", "kind": "type"}).to_crs("EPSG:4326")
    table = table[["id", "building", "type", "predicted", "probability", "geometry"]]
    with replacing(out) as draft:
        if out.suffix.lower() == ".parquet":
            table.to_parquet(draft)
        elif out.suffix.lower() == ".csv":
            # Anyone can edit a tag, and a spreadsheet would run one that begins like a formula.
            texts = {
                name: table[name].str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
                for name in ("id", "building")
            }
            table.assign(**texts).to_csv(draft, index=False)
        else:
            table.to_file(draft, layer="buildings")
