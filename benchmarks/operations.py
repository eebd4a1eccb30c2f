"""The whole stack, on simulated cities, with nobody's hand on it."""

import time
from contextlib import chdir, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from unittest import mock

import kafka
import numpy as np

from benchmarks.figure import Figure, at_least, at_most
from nowcast.demo.backfill import backfill
from nowcast.demo.live import DEMO_SETTINGS, LiveCity
from nowcast.demo.simulation import Simulation
from nowcast.frames.store import Store
from nowcast.hours import DAY_HOURS, WEEK_HOURS, time_of
from nowcast.lifecycle.ledger import Ledger, summarise
from nowcast.lifecycle.registry import Registry
from nowcast.lifecycle.shadow import trials
from nowcast.lifecycle.training import train
from nowcast.models.scores import Scores
from nowcast.models.table import ENSEMBLE, FAMILIES, MEMBERS
from streams.sender import Sender
from tests.support.airflow import Airflow
from tests.support.cities import MONDAY
from tests.support.stack import Stack, Webhook, write_stack_city

_SECONDS_PER_HOUR = 1
_CALM_HOURS = 12
_LATENCY_HOURS = 30
_QUICK_DEMO = DEMO_SETTINGS.replace("ca-lstm", "ca-lstm:updates=1000")

_PARSE = """
from airflow.dag_processing.dagbag import DagBag
bag = DagBag()
assert bag.dags and not bag.import_errors, bag.import_errors
print(sum(file.duration.total_seconds() for file in bag.dagbag_stats))
"""


def run(options):
    for name, part in {"parse": parse, "loop": loop, "latency": latency}.items():
        if not options.only or name in options.only:
            Path(name).mkdir()
            with chdir(name), mock.patch.dict("os.environ", NOWCAST_HOME=str(Path("home").absolute())):
                yield from part()


def parse():
    """As Airflow's DAG processor does it: in a process that has imported Airflow, and nothing of nowcast."""
    write_stack_city(districts=True)
    airflow = Airflow(Path().absolute(), [Path("city.toml").absolute()])
    seconds = float(airflow.python("-c", _PARSE).splitlines()[-1])
    yield at_most("parsing the DAG files", seconds, "s", 2)


def loop():
    """A district shifts, drift fires, the DAG retrains, the gate promotes, and the worker swaps."""
    with Webhook() as webhook:
        city = write_stack_city(
            24, 32, servers=f'webhook = "{webhook.url}"', more=_QUICK_DEMO, districts=True
        )
        # A fixed date, so that every run sees the same hours.
        live = LiveCity(city, clock=lambda: (MONDAY + 11 * WEEK_HOURS) * 3600)
        shift = live.shift_hour
        backfill(city, live.simulation, range(live.next_hour, shift - _CALM_HOURS))
        train(city, city.training.models)
        started = time.monotonic()
        with Stack(city, "--demo", "--seconds-per-hour", _SECONDS_PER_HOUR) as stack:
            yield Figure("first start, to every service ready", time.monotonic() - started, "s")
            registry, ledger = Registry(city), Ledger(Store(city).files)

            def promoted_after_the_shift():
                champion = registry.aliased()
                return champion and registry.data_end(champion) > shift and champion

            new = stack.wait_for(promoted_after_the_shift, 900)
            promoted = time.monotonic()
            stack.wait_for(lambda: ledger.heartbeat().serving == new)
            swap_seconds = time.monotonic() - promoted
            end = ledger.latest().hour + DAY_HOURS + 3
            stack.wait_for(lambda: ledger.read(end), 300)
            missing, episodes = stack.missing_forecast_hours(), stack.read("drift")

    reports = ledger.span(range(shift - _CALM_HOURS, end + 1))
    drift = next(report.hour for report in reports if report.drift_since)
    swap = next(report.hour for report in reports if report.model_version == new)
    old = ledger.read(swap - 1).model_version
    if drift < shift:
        raise SystemExit("Drift fired before the shift.")
    if not (episodes and webhook.named("NowcastDrift")):
        raise SystemExit("The loop did not run as it should: the drift message or its alert is missing.")
    day_before, day_after = (
        summarise(ledger.span(range(at, at + DAY_HOURS))).mae for at in (swap - DAY_HOURS, swap)
    )
    replayed = trials(registry, (old, new), range(swap, swap + DAY_HOURS), DAY_HOURS)
    kept = sum((trial.champion for trial in replayed), Scores()).mae

    yield at_most("shift to drift", drift + 1 - shift, "data hours", 3)
    yield Figure("shift to the first forecast by a retrained champion", swap - shift, "data hours")
    yield Figure("versions trained up to that champion", int(new), "versions")
    yield at_most("promotion to swap", swap_seconds, "s", 30)
    yield at_most("hours without a forecast", len(missing), "hours", 0)
    yield Figure("MAE, the day before the swap", day_before, "people")
    yield Figure("MAE, the day after the swap", day_after, "people")
    yield Figure("MAE of the old champion on that same day", kept, "people")
    yield at_least("fall in error across the swap", 100 * (1 - day_after / day_before), "%", 0)
    yield at_least("fall in error against the old champion", 100 * (1 - day_after / kept), "%", 0)


def latency(side=100):
    """Close one hour at a time on 10,000 cells, and time each forecast's arrival at a consumer."""
    city = write_stack_city(side, side, districts=True, more="[training]\nwindow_days = 3")
    simulation, first = Simulation(city), MONDAY + 2 * WEEK_HOURS
    backfill(city, simulation, range(MONDAY, first))
    _crown_an_ensemble(city)
    ledger, arrivals, from_records, memory = Ledger(Store(city).files), {}, [], []
    with Stack(city) as stack:
        sender = Sender(stack.connected_city())
        topic = kafka.TopicPartition(f"nowcast.{city.name}.forecasts", 0)
        with closing(
            kafka.KafkaConsumer(bootstrap_servers=stack.kafka, auto_offset_reset="latest")
        ) as consumer:
            consumer.assign([topic])
            consumer.position(topic)
            for hour in range(first, first + _LATENCY_HOURS + 1):
                records = simulation.records(hour)  # these close the hour before them
                sender.weather(simulation.weather(range(hour, hour + 1)))
                sent = time.time()
                sender.records(records)
                sender.confirm()
                if hour > first:
                    arrivals[hour] = _arrival(consumer, hour)
                    from_records.append(arrivals[hour] - sent)
                    stack.wait_for(lambda closed=hour - 1: ledger.read(closed))
                    memory.append((stack.memory_bytes("rss"), stack.memory_bytes("pss")))
        stack.get("web", "/api/cells/50/50/explanation").raise_for_status()  # as an open map does
        with_map = stack.memory_bytes("rss") / 1e9
        closed = {message.key: message.timestamp / 1000 for message in reversed(stack.read("frames"))}
    from_frame = [at - closed[time_of(hour - 1).isoformat().encode()] for hour, at in arrivals.items()]
    rss, pss = np.max(memory, axis=0) / 1e9

    yield Figure("10,000 cells: frame to forecast, median", np.median(from_frame), "s")
    yield at_most("10,000 cells: frame to forecast, p95", np.percentile(from_frame, 95), "s", 1)
    yield Figure("10,000 cells: closing record to forecast, p95", np.percentile(from_records, 95), "s")
    yield at_most("10,000 cells: the stack's memory, sum of RSS", rss, "GB", 6)
    yield Figure("10,000 cells: the stack's memory, shared pages once", pss, "GB")
    yield at_most("10,000 cells: the sum of RSS, once a map is open", with_map, "GB", 6)


def _crown_an_ensemble(city):
    """The slowest model to serve. Its networks train only briefly, which makes them no quicker to run."""
    brief = {
        name: FAMILIES[name]._replace(served=replace(FAMILIES[name].served, updates=100))
        for name in ("ca-lstm", "convlstm", "gan")
    }
    with mock.patch.dict(FAMILIES, brief):
        *_, ensemble = train(city, [*MEMBERS, ENSEMBLE])
    Registry(city).set_alias(ensemble.version)


def _arrival(consumer, hour):
    """When the champion's next-hour forecast for `hour` arrives. Only each message's head is read."""
    stamp = time_of(hour).isoformat()
    wanted = f'"time":"{stamp}","issued":"{stamp}"'.encode()
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        for message in chain.from_iterable(consumer.poll(100).values()):
            if wanted in (head := message.value[:1000]):
                assert b'"model":"ensemble"' in head, head
                return time.time()
    raise SystemExit(f"No forecast came for {stamp}.")
