"""Files onto Kafka, in time order."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import polars as pl

from nowcast.city.file import City
from nowcast.frames.ingest import Loaded, read_files
from nowcast.frames.spool import RecordSpool
from nowcast.hours import HOUR_MS, MINUTE_MS, time_of
from nowcast.progress import Report, unreported
from nowcast.records.sites import load_sites
from streams.clients import Broker
from streams.counting import first_open_hour
from streams.sender import Sender


def replay(
    city: City, paths: Sequence[Path], weather: Sequence[Path] = (), report: Report = unreported
) -> Loaded:
    """Nothing is sent unless all the files can be read.

    Messages have ids made from their content, so the same call completes one that was interrupted.
    """
    with RecordSpool(city.folder) as spool:
        sites = load_sites(city)
        loaded, weather_tables = read_files(city, sites, paths, weather, spool, keep_ids=True, report=report)
        with closing(Sender(city, patient=False)) as sender, sender.broker.explaining():
            for records in weather_tables:
                sender.weather(records)
            sender.confirm()
            if hours := spool.hours:
                if hours[0] < (first_open := _first_open(sender.broker)):
                    loaded.notes.append(
                        f"The hours before {time_of(first_open).isoformat()} are sealed, so their rows will "
                        "be late and change nothing. To revise those hours, use `ingest`."
                    )
                for done, hour in enumerate(hours, 1):
                    sender.records(pl.concat(spool.tables(hour)))
                    report("Sending hours", done, len(hours))
                if (minute := spool.end_minute()) < 60:
                    loaded.note_open_end(hours[-1], minute)
                sender.end(hours[-1] * HOUR_MS + minute * MINUTE_MS)
                sender.confirm()
    loaded.hours = len(hours)
    return loaded


def _first_open(broker: Broker) -> int:
    with closing(broker.consumer("aggregators")) as consumer:
        commits = [consumer.committed(one, metadata=True) for one in broker.partitions("signalling")]
    return max(first_open_hour(one and one.metadata) for one in commits)
