"""Retention. Ages are counted back from the last stored frame, so a stopped feed loses nothing."""

from nowcast.city.file import City
from nowcast.frames.store import Store
from nowcast.hours import DAY_HOURS, time_of
from nowcast.lifecycle import ledger
from nowcast.lifecycle.aliases import former_champions, predecessors
from nowcast.lifecycle.registry import Registry


def prune_store(city: City) -> dict[str, int]:
    """Delete whole days that are past their retention. Returns how many, by folder."""
    store, retention = Store(city), city.retention
    now = store.counts.closed_hours().stop
    days_kept = {"forecasts": retention.forecast_days, ledger.FOLDER: retention.forecast_days}
    if retention.frame_days:
        days_kept["counts"] = retention.frame_days
    deleted = {}
    for folder, days in days_kept.items():
        first_kept = f"{time_of(now - days * DAY_HOURS):%Y-%m-%d}"
        expired = [day for day in store.files.names(folder) if day < first_kept]
        for day in expired:
            with store.lock:
                store.files.delete_folder(f"{folder}/{day}")
        deleted[folder] = len(expired)
    return deleted


def prune_versions(city: City) -> list[str]:
    """Delete all but the newest versions, those with an alias, and the champion's predecessor."""
    registry = Registry(city)
    protected = {*predecessors(registry)[:1], *(version.number for version in former_champions(registry)[:2])}
    deleted = []
    for version in registry.versions()[city.retention.versions :]:
        if version.number not in {*protected, *registry.aliases().values()}:
            registry.delete(version)
            deleted.append(version.number)
    return deleted
