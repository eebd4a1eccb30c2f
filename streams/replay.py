"""Files onto Kafka, in time order."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from nowcast.city.file import City
from nowcast.city.sites import load_sites
from nowcast.frames.ingest import Loaded
from nowcast.hours import HOUR_MS
from nowcast.records.messages import END_OF_REPLAY, encode
from nowcast.records.signalling import read_signalling
from nowcast.records.weather import read_weather
from streams.clients import Broker

_MESSAGE_ROWS = 20_000


def replay(city: City, paths: Sequence[Path], weather: Sequence[Path] = ()) -> Loaded:
    loaded, sites = Loaded(), load_sites(city)
    reports = [read_weather(path, city.timezone, loaded.rejected) for path in weather]
    batches = [batch for path in paths for batch in read_signalling(path, city, sites, loaded.rejected)]
    broker = Broker(city)
    producer, partitions = broker.producer(), len(broker.partitions("signalling"))
    for records in reports:
        loaded.weather_rows += len(records)
        for rows in records.iter_slices(_MESSAGE_ROWS):
            producer.send("weather", encode(rows))
    if batches:
        records = pl.concat(batches).with_columns(hour=pl.col("time") // HOUR_MS).sort("time")
        loaded.rows, loaded.hours = len(records), records["hour"].n_unique()
        groups = records.group_by("hour", partition=pl.col("site") % partitions, maintain_order=True)
        for (_, partition), group in groups:
            named = group.select("time", site=sites.ids.gather(group["site"]), value="value")
            for rows in named.iter_slices(_MESSAGE_ROWS):
                producer.send("signalling", encode(rows), partition=partition)
        for partition in range(partitions):
            producer.send("signalling", END_OF_REPLAY, partition=partition)
    producer.confirm()
    return loaded
