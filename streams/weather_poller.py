"""Feeds Open-Meteo's weather for the middle of the grid into the weather topic."""

import os
import threading
import time

import httpx
import numpy as np
import polars as pl

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.hours import HOUR_MS
from nowcast.logs import log
from nowcast.records.messages import encode
from nowcast.records.open_meteo import VARIABLES, from_json
from nowcast.records.weather import check_weather
from streams.clients import Producer

_HOURS_EACH_WAY = 48


class WeatherPoller(threading.Thread):
    def __init__(self, city: City, producer: Producer) -> None:
        super().__init__(name="weather", daemon=True)
        self._city, self._producer = city, producer

    def run(self) -> None:
        while True:
            try:
                self.poll(int(time.time() * 1000))
            except NowcastError as error:
                log.warning("No weather this time.", cause=str(error))
            time.sleep(self._city.weather.poll_minutes * 60)

    def poll(self, now_ms: int) -> None:
        """The hours up to now go as observations, and the later ones as a forecast issued now."""
        checked = check_weather(from_json(self._fetch(), "The answer"), self._city.timezone, now_ms)
        # An hour's precipitation is not observed until the hour is over.
        unfinished = pl.col("issued").is_null() & (pl.col("time") > now_ms - HOUR_MS)
        records = checked.drop_nulls("time").drop("reason")
        so_far = records.with_columns(pl.when(~unfinished).then("precipitation_mm"))
        expected = records.filter(unfinished).with_columns(issued=pl.lit(now_ms, pl.Int64))
        self._producer.send("weather", encode(pl.concat([so_far, expected])))
        self._producer.confirm()

    def _fetch(self) -> bytes:
        west, south, east, north = self._city.grid.bounds
        lon, lat = self._city.grid.unproject(np.array([(west + east) / 2]), np.array([(south + north) / 2]))
        key = os.environ.get("NOWCAST_OPEN_METEO_KEY")
        try:
            url = httpx.URL(str(self._city.weather.open_meteo_url))
            query = {
                "latitude": f"{lat[0]:.4f}",
                "longitude": f"{lon[0]:.4f}",
                "hourly": ",".join(VARIABLES),
                "past_hours": str(_HOURS_EACH_WAY),
                "forecast_hours": str(_HOURS_EACH_WAY),
                **({"apikey": key} if key else {}),
                **url.params,
            }
            answer = httpx.get(url, params=query, timeout=30)
        except (httpx.HTTPError, httpx.InvalidURL) as error:  # its text may hold the URL, and so the key
            raise NowcastError(
                f"Open-Meteo did not answer ({type(error).__name__}); check the URL."
            ) from None
        if not answer.is_success:
            raise NowcastError(f"Open-Meteo answered {answer.status_code}; check the URL and the key.")
        return answer.content
