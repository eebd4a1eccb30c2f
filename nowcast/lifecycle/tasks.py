"""What the DAGs' tasks do. They share nothing but the store, MLflow and a cut-off hour."""

from nowcast.city.file import City
from nowcast.lifecycle import gate
from nowcast.lifecycle.aliases import note_reign
from nowcast.lifecycle.registry import Registry
from nowcast.lifecycle.training import has_cooled_down, start_cooldown
from nowcast.logs import log
from nowcast.models.model import MIN_TRAINING_HOURS
from nowcast.models.table import check_name


def review(city: City) -> bool:
    """Run the gate, and tell whether to retrain now."""
    registry = Registry(city)
    stored = registry.frames.store.counts.closed_hours()
    if len(stored) < MIN_TRAINING_HOURS:
        return False
    note_reign(registry)
    if verdict := gate.judge(registry):
        log.info(verdict)
    reason = has_cooled_down(registry, stored.stop) and gate.reason_to_train(registry)
    if reason:
        log.info("retraining", reason=reason)
        start_cooldown(registry, stored.stop)
    return bool(reason)


def plan(city: City, only_if_needed: bool) -> int | None:
    """A round's cut-off, which is the end of the stored frames, or None if there is nothing to do."""
    for name in city.training.models:
        check_name(name)
    registry = Registry(city)
    stored = registry.frames.store.counts.closed_hours()
    if len(stored) < MIN_TRAINING_HOURS:
        log.info("too few frames to train on", stored=len(stored), needed=MIN_TRAINING_HOURS)
        return None
    if only_if_needed and not gate.reason_to_train(registry):
        log.info("an earlier round has met the need")
        return None
    start_cooldown(registry, stored.stop)
    return stored.stop
