"""How often drift fires when it should not, how soon when it should, and how often on real cities."""

from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from benchmarks.figure import Figure, at_least, at_most, real_data
from nowcast.city.file import load_city
from nowcast.city.weather import QUANTITIES
from nowcast.city.zones import load_zones
from nowcast.demo.backfill import backfill
from nowcast.demo.simulation import Simulation, write_simulated_city
from nowcast.feed.areas import drift_areas
from nowcast.feed.drift import MEMORY_HOURS, DriftJudge, Said
from nowcast.frames.derive import Frames
from nowcast.frames.ingest import ingest, store_records
from nowcast.hours import WEEK_HOURS, time_of
from nowcast.inputs import load_history, stored_hours
from nowcast.lifecycle.ledger import Report
from nowcast.models.model import fit_model
from nowcast.records.sites import load_sites
from tests.support.cities import MONDAY

FAMILY = "ca-lstm"
FALL, GIVE_UP_HOURS = 0.3, 6
# The data, its weather, and the weeks to train on.
REAL = {
    "seoul": ("seoul/population.csv.gz", None, 1),
    "milan": ("milan/month.txt.gz", "milan/weather.csv", 1),
    "bikenyc": ("bikenyc/starts.csv.gz", "bikenyc/weather.csv", 4),
}


def run(options):
    parts = {"ordinary": ordinary_weeks, "fall": falls, **{name: real(name) for name in REAL}}
    for name in options.only or parts:
        yield from parts[name]()


def watch(city, training_weeks):
    """Train on the first weeks, then forecast and judge each later hour. Returns each episode's start."""
    frames = Frames(city)
    stored = stored_hours(frames)
    history, hours = load_history(frames, stored), stored[training_weeks * WEEK_HOURS :]
    model = fit_model(FAMILY, history.until(hours.start))
    issuer, floor = model.issuer(), frames.floor()
    judge, past, starts = DriftJudge(city.drift, drift_areas(city.grid, load_zones(city))), {}, {}
    for hour in hours:
        before, report = history.until(hour).recent(), Report(hour=hour)
        said = Said(issuer.issue(before, 1), before.values[-1], model.card.validation["mae"])
        judge.judge(report, history.until(hour + 1), floor, said, past)
        past[hour] = report
        past.pop(hour - MEMORY_HOURS, None)
        if report.drift_since:
            starts.setdefault(report.drift_since, report.findings[0])
    return starts, len(hours)


def show(city, starts):
    for since, finding in starts.items():
        local = since.astimezone(ZoneInfo(city.timezone))
        print(f"  {local:%a %d %b %Y %H:%M}, {finding.area}: {finding.detail}")


def simulated(name, weeks):
    city = write_simulated_city(Path(f"{name}.toml"), name=name, districts=True)
    simulation = Simulation(city)
    backfill(city, simulation, range(MONDAY, MONDAY + weeks * WEEK_HOURS))
    return city, simulation


def ordinary_weeks():
    city, _ = simulated("ordinary", 10)
    starts, _ = watch(city, 2)
    show(city, starts)
    yield at_most("simulated: false alarms in eight ordinary weeks", len(starts), "episodes", 1)


def falls():
    """Each district in turn loses 30%, from twelve starts spread over the third week's days and hours."""
    city, simulation = simulated("fall", 3)
    frames, zones, sites = Frames(city), load_zones(city), load_sites(city)
    usual = load_history(frames, stored_hours(frames))
    judge, floor, waits = DriftJudge(city.drift, drift_areas(city.grid, zones)), frames.floor(), []
    for start in range(MONDAY + 2 * WEEK_HOURS, usual.end - GIVE_UP_HOURS, 14):
        hours = range(start, start + GIVE_UP_HOURS)
        for zone, name in enumerate(zones.names):
            share = zones.matrix[[zone]].toarray().reshape(city.grid.shape)
            if (share * (usual.values[start - usual.start] - floor)).sum() <= 0:
                continue  # under the privacy threshold, where no change may be seen
            store_records(city, sites, [simulation.records(one, 1 - FALL * share) for one in hours], True)
            before, after = usual.until(start), load_history(frames, hours)
            shifted = replace(usual, values=np.concatenate([before.values, after.values]))
            past, wait = {}, np.inf
            for hour in hours:
                report = Report(hour=hour)
                judge.judge(report, shifted.until(hour + 1), floor, None, past)
                past[hour] = report
                if any(finding.area == name for finding in report.findings):
                    wait = hour + 1 - start
                    break
            waits.append(wait)
            if wait > 3:
                rain = shifted.weather[start - usual.start :][:3, list(QUANTITIES).index("precipitation_mm")]
                print(
                    f"  {time_of(start):%a %H:%M} UTC, {name}: {wait} hours, with {rain.sum():.1f} mm of rain"
                )
    yield at_most("simulated: hours to catch a 30% fall in a district, median", np.median(waits), "hours", 3)
    caught = 100 * np.mean(np.array(waits) <= 3)
    yield at_least(f"simulated: falls caught within 3 hours, of {len(waits)}", caught, "%", 100)


def real(name):
    def figures():
        data, weather, weeks = REAL[name]
        path = real_data() / data
        city = load_city(path.with_name(f"{path.name.split('.')[0]}.toml"))
        ingest(city, [path], [real_data() / weather] if weather else [])
        starts, hours = watch(city, weeks)
        yield Figure(f"{name}: drift episodes in {hours // 24} days", len(starts), "episodes")
        show(city, starts)

    return figures
