"""Retention. Ages are counted back from the last stored frame, so a stopped feed loses nothing."""

from nowcast.city.file import City
from nowcast.frames.store import Store
from nowcast.hours import DAY_HOURS
from nowcast.lifecycle.aliases import former_champions, predecessors
from nowcast.lifecycle.ledger import Ledger
from nowcast.lifecycle.registry import Registry


def prune_store(city: City) -> None:
    """Delete whole days that are past their retention."""
    store, retention = Store(city), city.retention
    now = store.counts.closed_hours().stop
    first_kept = now - retention.forecast_days * DAY_HOURS
    store.forecasts.delete_before(first_kept)
    Ledger(store.files).delete_before(first_kept)
    if retention.frame_days:
        with store.lock:
            store.counts.delete_before(now - retention.frame_days * DAY_HOURS)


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
