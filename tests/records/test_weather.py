import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from nowcast.errors import NowcastError
from nowcast.feed.rolling import forecast_now
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest
from nowcast.frames.store import Store
from nowcast.records.rejections import Rejected
from nowcast.records.weather import read_weather
from streams.weather_poller import WeatherPoller
from tests.support.cities import MONDAY, write_city, write_csv
from tests.support.streams import Pipeline, at, stream_city

NAN = np.nan
ANSWER = {
    "latitude": 45.16,
    "longitude": 9.0,
    "utc_offset_seconds": 3600,
    "hourly_units": {
        "temperature_2m": "°C",
        "wind_speed_10m": "km/h",
        "precipitation": "mm",
        "weather_code": "wmo code",
    },
    "hourly": {
        "time": [f"2024-02-05T0{hour}:00" for hour in (1, 2, 3, 4)],
        "temperature_2m": [1, 2.5, 3, None],
        "wind_speed_10m": [36, 18, 0, 0],
        "precipitation": [9, 0.4, 0.6, 0],
        "weather_code": [3, 61, 75, None],
    },
}
FOUR_HOURS = range(MONDAY, MONDAY + 4)


def test_open_meteos_csv_loads_as_downloaded(data):
    city = write_city()
    loaded = ingest(city, [], [data / "weather/open-meteo.csv"])
    first = MONDAY - 35 * 24 + 4  # midnight on 1 January, at the file's one offset of -4 hours
    weather = Store(city).weather.observed(range(first, first + loaded.weather_rows))
    rows = [line.split(",") for line in (data / "weather/open-meteo.csv").read_text().splitlines()[4:]]
    assert (loaded.weather_rows, loaded.rejected) == (len(rows), {})
    np.testing.assert_allclose(weather[:, 0], [(float(one[1]) - 32) * 5 / 9 for one in rows], atol=1e-4)
    np.testing.assert_allclose(weather[:-1, 6], [float(one[4]) * 25.4 for one in rows[1:]], atol=1e-4)


def test_open_meteos_json_loads_for_several_places():
    city, warmer = write_city(), {**ANSWER["hourly"], "temperature_2m": [3, 2.5, 3, None]}
    Path("weather.json").write_text(json.dumps([ANSWER, {**ANSWER, "latitude": 45.2, "hourly": warmer}]))
    ingest(city, [], [Path("weather.json")])
    expected = [[2, 10, 0.4, 0], [2.5, 5, 0.6, 1], [3, 0, 0, 3], [NAN, 0, NAN, NAN]]
    np.testing.assert_allclose(Store(city).weather.observed(FOUR_HOURS)[:, [0, 3, 6, 7]], expected, rtol=1e-6)


DOWNLOAD = """\
location_id,latitude,longitude,elevation,utc_offset_seconds,timezone
0,45.16,9.0,120.0,3600,Europe/Rome
1,45.2,9.0,120.0,0,GMT

location_id,time,temperature_2m (°F)
0,2024-02-13T09:15,0.0

location_id,time,temperature_2m (°F),wind_speed_10m (km/h)
0,2024-02-13T01:00,36.5,36.0
0,2024-02-13T02:00,41.0,NaN
1,2024-02-13T00:00,45.5,18.0
1,2024-02-13T01:00,41.0,18.0

location_id,time,weather_code (wmo code)
0,2024-02-13,3
"""


@pytest.mark.parametrize(
    "content",
    [
        DOWNLOAD.encode(),
        DOWNLOAD.upper().replace("13T", "13 ").encode("utf-8-sig"),
        ("Weather\n" + DOWNLOAD.replace("\n\n", "\n,,,\n").replace("2024-02-13T", "13/02/2024 "))
        .translate(str.maketrans(",.", ";,"))
        .encode("cp1252"),
    ],
)
def test_open_meteos_csv_loads_after_a_spreadsheet_has_saved_it(content):
    city, first = write_city(), MONDAY + 8 * 24
    Path("weather.csv").write_bytes(content)
    assert not ingest(city, [], [Path("weather.csv")]).rejected
    weather = Store(city).weather.observed(range(first, first + 2))
    np.testing.assert_allclose(weather[:, [0, 3]], [[5, 7.5], [5, 5]], rtol=1e-6)


def test_an_open_meteo_column_without_its_unit_is_refused():
    Path("weather.csv").write_text(DOWNLOAD.replace(" (km/h)", ""))
    with pytest.raises(NowcastError, match="wind_speed_10m in no unit"):
        ingest(write_city(), [], [Path("weather.csv")])


def test_a_station_is_one_however_its_name_is_padded_or_accented():
    city = write_city()
    rows = [f"{at(0)},Cant\u00f9,1", f"{at(0, 30)}, Cantu\u0300 ,2"]
    ingest(city, [], [write_csv(*rows, header="time,station,precipitation_mm")])
    assert Store(city).weather.observed(FOUR_HOURS)[0, 6] == 3


def test_an_impossible_quantity_loses_only_itself():
    city = write_city()
    rows = [f"{at(0)},a,-999,80,1", f"{at(0, 30)},a,4,60,2", f"{at(0)},b,8,,1"]
    path = write_csv(*rows, header="time,station,temperature_c,humidity_pct,precipitation_mm")
    assert "-999" in ingest(city, [], [path]).rejected.examples["impossible temperature_c"]
    assert Store(city).weather.observed(FOUR_HOURS)[0, [0, 2, 6]].tolist() == [6, 70, 2]


def test_forecast_weather_is_kept_apart_and_read_as_it_was_known():
    city = write_city()
    rows = [f"{at(3)},{at(0)},10", f"{at(3)},{at(2)},12", f"{at(3)},,11"]
    ingest(city, [], [write_csv(*rows, header="time,issued,temperature_c")])
    weather = Store(city).weather
    np.testing.assert_array_equal(
        [weather.forecast(FOUR_HOURS, at(hour))[3, 0] for hour in (-1, 1, 2)], [NAN, 10, 12]
    )
    assert weather.observed(FOUR_HOURS)[3, 0] == 11


def test_digits_of_a_date_are_not_taken_for_a_forecast_years_ahead():
    path, rejected = write_csv("2024020513,4", header="time,temperature_c"), Rejected()
    assert read_weather(path, "Europe/Rome", rejected, at(24)).is_empty()
    assert rejected == {"stamped in the future": 1}


def test_forecasts_go_on_flagged_after_six_hours_without_weather():
    city = write_city()
    weather = write_csv(
        *(f"{at(hour)},5" for hour in range(6)), header="time,temperature_c", path="weather.csv"
    )
    ingest(city, [write_csv(*(f"{at(hour)},1,50" for hour in range(12)))], [weather])
    forecast = forecast_now(Frames(city), 1)
    assert "no-weather" in forecast.flags
    assert forecast.value[0, 0, 0] == pytest.approx(50, rel=0.05)


def test_the_poller_feeds_the_topic_and_keeps_its_key_to_itself(broker, monkeypatch):
    queries = []

    class OpenMeteo(BaseHTTPRequestHandler):
        def do_GET(self):
            queries.append(dict(parse_qsl(urlsplit(self.path).query)))
            self.send_response(200 if len(queries) > 1 else 429)
            self.end_headers()
            self.wfile.write(json.dumps(ANSWER).encode())

    monkeypatch.setenv("NOWCAST_OPEN_METEO_KEY", "a-test-key")
    with HTTPServer(("127.0.0.1", 0), OpenMeteo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = (
            f'[weather]\nopen_meteo_url = "http://127.0.0.1:{server.server_port}/v1/forecast?models=icon_d2"'
        )
        city = Pipeline(broker, stream_city(broker, kafka=url)).start()
        poller = WeatherPoller(city.city, city.topics.producer())
        with pytest.raises(NowcastError, match=r"^Open-Meteo answered 429; check the URL and the key\.$"):
            poller.poll(at(1, 20))
        poller.poll(at(1, 20))
        server.shutdown()
    assert {"latitude": "45.1544", "apikey": "a-test-key", "models": "icon_d2"}.items() <= queries[1].items()
    weather = Store(city.city).weather
    city.run_until(lambda: weather.forecast(FOUR_HOURS, at(2))[2, 0] == 3)
    city.close()
    np.testing.assert_allclose(weather.observed(FOUR_HOURS)[:3, [0, 6]], [[1, 0.4], [2.5, NAN], [NAN, NAN]])
