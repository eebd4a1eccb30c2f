"""Fit on the stored frames, and register. `train` runs the steps in a row; the DAG runs them as tasks."""

import json
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from nowcast.city.file import City
from nowcast.errors import NowcastError
from nowcast.evaluation.explain import rank_trained
from nowcast.frames.derive import Frames
from nowcast.hours import DAY_HOURS
from nowcast.inputs import load_history, stored_hours
from nowcast.lifecycle import gate
from nowcast.lifecycle.aliases import ROLLED_BACK
from nowcast.lifecycle.location import RegistryError
from nowcast.lifecycle.plots import plot_fit
from nowcast.lifecycle.registry import Registered, Registry, Version
from nowcast.logs import log
from nowcast.models.history import History
from nowcast.models.model import Model, fit_model, validation_hours_of
from nowcast.models.table import ENSEMBLE, MEMBERS, check_name

_LAST_CUTOFF = "last_training_hour"


class Round:
    """Fits on the hours before `cutoff`. The registry holds all its state, under `key`."""

    def __init__(self, city: City, cutoff: int, key: str) -> None:
        self.registry, self._cutoff, self._key = Registry(city), cutoff, key

    def fits(self) -> list[Version]:
        return [version for version in self.registry.versions() if version.tags.get("round") == self._key]

    def check(self) -> None:
        """Say once, rather than for every family, that there is too little to learn from."""
        history = self._history
        try:
            validation_hours_of(history)
        except NowcastError as error:
            if history.start == stored_hours(self.registry.frames).start:
                raise
            days = self.registry.city.training.window_days
            raise NowcastError(
                f"{error} Only the last {days} days are used; raise training.window_days to use older ones."
            ) from None

    def fit(self, name: str) -> Registered:
        """A second call registers nothing more."""
        done = {version.family: version.number for version in self.fits()}
        if name in done:
            return self.registry.load(done[name])
        if name == ENSEMBLE:
            members = [self.registry.load(done[member]).model for member in MEMBERS if member in done]
            model = fit_model(name, self._history, members=members)
        else:
            model = fit_model(name, self._history, self._previous(name))
        with tempfile.TemporaryDirectory() as extras:
            plot_fit(model, self._history, self.registry.frames.unit, Path(extras, "fit.png"))
            shares = self._explain(model, Path(extras, "shap.json"))
            return Registered(
                self.registry.register(model, {"round": self._key}, shares, Path(extras)), model
            )

    def finish(self) -> list[str]:
        """Settle the trial that is under way if it is complete, then put this round's best forward."""
        fits = self.fits()
        if not fits:
            raise NowcastError("No model could be trained; see each family's error.")
        verdict = gate.judge(self.registry)
        return [*([verdict] if verdict else []), gate.nominate(self.registry, fits)]

    @cached_property
    def _history(self) -> History:
        frames = self.registry.frames
        hours = range(stored_hours(frames).start, self._cutoff)
        return load_history(frames, hours[-frames.city.training.window_days * DAY_HOURS :])

    def _explain(self, model: Model, path: Path) -> dict[str, float]:
        try:
            ranking = rank_trained(model, self._history)
        except Exception as error:  # a good fit is worth more than its explanation
            log.warning("the version has no SHAP ranking", family=model.card.name, reason=repr(error))
            return {}
        path.write_text(json.dumps(ranking.as_dict(), indent=1), encoding="utf-8")
        return ranking.metrics()

    def _previous(self, name: str) -> Model | None:
        """The family's last fit, to start from."""
        for version in self.registry.versions():
            usable = version.tags.get(ROLLED_BACK) != "true" and (version.end or 0) <= self._cutoff
            if version.family == name and usable:
                with suppress(NowcastError):
                    return self.registry.load(version.number).model
                break
        return None


def train(city: City, names: Sequence[str], say: Callable[[str], None] = lambda _: None) -> list[Registered]:
    """Register a fit of each name. The best becomes champion if there is none, and else the challenger."""
    for name in names:
        check_name(name)
    cutoff = stored_hours(Frames(city)).stop
    training = Round(city, cutoff, f"train-{uuid.uuid4().hex}")
    training.check()
    start_cooldown(training.registry, cutoff)
    fits, failures = [], []
    order = sorted(dict.fromkeys(names), key=lambda name: name == ENSEMBLE)
    for position, name in enumerate(order, 1):
        say(f"[{position}/{len(order)}] Training {name} ...")
        began = time.monotonic()
        try:
            fits.append(training.fit(name))
        except RegistryError:
            raise
        except Exception as error:  # one family's failure must not cost the others their turn
            cause = str(error).partition("\n")[0] or type(error).__name__
            failures.append(f"{name} failed: {cause}")
            say(f"      {failures[-1]}")
        else:
            say(f"      {_describe(fits[-1])} ({time.monotonic() - began:.0f} s)")
    for verdict in training.finish() if fits else ():
        say(verdict)
    if failures:
        raise NowcastError(" ".join(failures))
    return fits


def start_cooldown(registry: Registry, cutoff: int) -> None:
    registry.set_note(_LAST_CUTOFF, str(cutoff))


def has_cooled_down(registry: Registry, now: int) -> bool:
    return now - int(registry.note(_LAST_CUTOFF) or 0) >= registry.city.training.cooldown_hours


def _describe(fit: Registered) -> str:
    scores = fit.model.card.validation
    return (
        f"Version {fit.version}: validation MAE {scores['mae']:.4g}, against "
        f"{scores['persistence_mae']:.4g} for persistence and {scores['seasonal_mae']:.4g} for seasonal"
    )
