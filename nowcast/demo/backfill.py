"""Simulated hours into the store."""

from nowcast.city.file import City
from nowcast.demo.simulation import Simulation
from nowcast.frames.ingest import store_records
from nowcast.frames.store import Store
from nowcast.records.sites import load_sites


def backfill(city: City, simulation: Simulation, hours: range) -> None:
    store_records(city, load_sites(city), map(simulation.records, hours))
    store = Store(city)
    with store.lock:
        store.weather.write(simulation.weather(hours))
