import base64
import re
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from typer.testing import CliRunner

from nowcast.city.calendar import Calendar
from nowcast.city.weather import QUANTITIES
from nowcast.cli.main import app
from nowcast.context.layer_store import write_layers
from nowcast.errors import NowcastError
from nowcast.evaluation.report import forecasts, people
from nowcast.evaluation.report.blocks import STYLE, Chart, NoData, Table
from nowcast.frames.ingest import ingest
from nowcast.frames.store import Store
from nowcast.hours import time_of
from nowcast.models.history import History
from tests.support.cities import MONDAY, write_city, write_csv


@pytest.fixture(autouse=True)
def one_gan_seed(monkeypatch):
    monkeypatch.setattr(forecasts, "_GAN_SEEDS", 1)


def nowcast(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def sections(*arguments):
    nowcast("report", *arguments)
    return dict(re.findall(r"<h2>(.*?)</h2>(.*?)</section>", Path("report.html").read_text("utf-8"), re.S))


def test_every_section_is_filled_and_nothing_is_fetched(simulated):
    coverage = np.linspace(0, 0.5, 48).reshape(6, 8)
    park = np.full((6, 8), simulated.grid.cell_size_m**2)
    layers = {"building_coverage": coverage, "landuse_<script>$\\park$": park}
    write_layers(Store(simulated), simulated.grid, layers)
    nowcast("train", "--models=ca-lightgbm:updates=100")

    found = sections("--models=persistence,seasonal")

    assert len(found) == 10 and all("<img" in html or "<table" in html for html in found.values())
    page = Path("report.html").read_text("utf-8")
    assert "Simulated data" in page and "No data" not in page and "<script" not in page
    assert set(re.findall(r'(?:src|href)="(#|data:|.*?")', page)) == {"#", "data:"}
    backtest = nowcast("backtest", "--test-hours=24", "--models=seasonal")
    mae = float(re.search(r"seasonal</td><td>(.*?)<", found["Model comparison"])[1].replace(",", ""))
    assert mae == pytest.approx(float(re.search(r"seasonal\D+([\d.]+)", backtest)[1]), rel=1e-3)


def ingest_presence(counts, hours, name="town"):
    city = write_city('kind = "presence"', name=name, rows=1, cols=len(counts))
    rows = [
        f"{time_of(MONDAY + hour).isoformat()},{site},{count + (hour % 24) * (count > 15)}"
        for hour in range(hours)
        for site, count in enumerate(counts, 1)
    ]
    ingest(city, [write_csv(*rows)])


@pytest.mark.parametrize(("counts", "hours"), [([45, 60], 3), ([2, 3], 100)])
def test_a_section_without_data_says_so(counts, hours):
    ingest_presence(counts, hours)
    assert all("No data" in html for html in sections("--models=seasonal").values())
    with pytest.raises(NowcastError, match=r"\.html"):
        nowcast("report", "--out=city.toml")


def test_the_report_is_the_same_whatever_a_hidden_cell_holds():
    ingest_presence([45, 5, 80], 100, "five")
    five = sections("--models=seasonal")
    ingest_presence([45, 9, 80], 100, "nine")
    assert sections("--models=seasonal") == five and "<img" in five["Error maps"]


@pytest.fixture
def crowd():
    """Eight cells with one daily wave. It is warm when they are out, and rain halves them."""
    hours = np.arange(96)
    wave, rain = 2 + np.sin(hours * np.pi / 12), np.random.default_rng(0).random(96) < 0.3
    weather = np.full((96, len(QUANTITIES)), np.nan)
    weather[:, 0], weather[:, list(QUANTITIES).index("precipitation_mm")] = 5 + wave, rain
    values = (wave * np.where(rain, 0.5, 1))[:, None, None] * np.arange(10, 90, 10).reshape(2, 4)
    layers = {"building_coverage": np.arange(8).reshape(2, 4) / 10}
    return people.People(History(MONDAY, values, weather, Calendar("UTC"), layers=layers), "people", 100)


def only(kind, blocks):
    return next(block for block in blocks if isinstance(block, kind))


def test_weather_that_only_follows_the_clock_is_told_from_weather_that_matters(crowd):
    (_, _, warmth, warmth_alone), (_, _, _, rain_alone) = only(Table, people.weather(crowd)).rows
    assert warmth > 0.7 and abs(warmth_alone) < 0.2 and rain_alone < -0.7


@pytest.mark.filterwarnings("error")
def test_an_empty_city_has_no_correlation_with_the_weather(crowd):
    empty = replace(crowd, history=replace(crowd.history, values=0 * crowd.history.values))
    assert np.isnan([row[2:] for row in only(Table, people.weather(empty)).rows]).all()


def test_the_rank_test_counts_cells_and_not_hours(crowd):
    name, sparse, dense, u, p = only(Table, people.building_density(crowd)).rows[0]
    assert (name, dense / sparse, u, p) == ("all hours", pytest.approx(75 / 15), 4, pytest.approx(2 / 6))


@pytest.mark.filterwarnings("error")
def test_a_name_in_any_script_reaches_the_browser_as_text(crowd):
    crowd = replace(crowd, history=replace(crowd.history, layers={"landuse_商业区": np.full((2, 4), 1e4)}))
    with matplotlib.rc_context(STYLE):
        picture = only(Chart, people.daily_profiles(crowd)).url.partition(",")[2]
    assert "商业区 (8)</text>" in base64.b64decode(picture).decode()


def test_hours_without_frames_do_not_make_a_day(crowd):
    crowd.history.values[3:] = np.nan
    with pytest.raises(NoData):
        next(people.autocorrelation(crowd))


def test_a_daily_wave_repeats_after_a_day(crowd):
    days = np.tile(crowd.history.values[:24], (4, 1, 1))
    crowd = replace(crowd, history=replace(crowd.history, values=days))
    by_lag = only(Chart, people.autocorrelation(crowd)).figure.axes[0].lines[0].get_ydata()
    assert by_lag[23] == pytest.approx(1) and by_lag[11] < 0
    np.testing.assert_allclose(
        only(Chart, people.similar_days(crowd)).figure.axes[0].images[0].get_array(), 1
    )
