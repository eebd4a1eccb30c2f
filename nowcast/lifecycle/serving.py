"""The models in use: those that the aliases name, or else the last that was good."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nowcast.errors import NowcastError
from nowcast.frames.derive import Frames
from nowcast.lifecycle.kept import UNUSABLE, KeptChampion
from nowcast.lifecycle.ledger import Standing
from nowcast.lifecycle.location import RegistryError, has_registry, registered_name
from nowcast.lifecycle.package import RefusedError, unpack
from nowcast.logs import log
from nowcast.models.history import History
from nowcast.models.issuer import Issuer, Prediction
from nowcast.models.model import Model

if TYPE_CHECKING:
    from nowcast.lifecycle.registry import Registry

_RETRY_SECONDS = 60


@dataclass(frozen=True)
class Served:
    version: str
    run_id: str  # a registry that is set up anew uses the same numbers again
    model: Model
    issuer: Issuer

    def issue(self, history: History, horizons: int) -> Prediction:
        try:
            return self.issuer.issue(history, horizons)
        except Exception as error:  # whatever is wrong with a model, the feed must go on
            cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
            raise RefusedError(
                f"Version {self.version} fails to forecast ({cause}); run `nowcast rollback`."
            ) from error


class Serving:
    """`follow` may run on a thread of its own: a model is loaded and tried before it is put in place."""

    def __init__(
        self,
        frames: Frames,
        recent: Callable[[], History | None] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._frames, self._recent, self._clock = frames, recent, clock
        self._copy = KeptChampion(frames.city.folder)
        self._registry: Registry | None = None
        self._previous: Served | None = None
        self._refused: dict[tuple[str, str], tuple[float, str]] = {}
        self._swapping = threading.Lock()
        self.champion: Served | None = None
        self.challenger: Served | None = None
        self.standing = Standing()
        self.newest_data_end: int | None = None
        self.refusal: str | None = None  # why the registry's champion is not the one that serves
        self.registry_fault: str | None = None

    def follow(self, shadow: bool = True) -> None:
        """Catch up with the registry. Whatever fails, what serves goes on serving."""
        refusal = self.refusal
        try:
            if self._registry or has_registry(self._frames.city):
                self._follow_registry(shadow)
            else:
                self._miss_registry()
            fault = None
        except NowcastError as error:
            fault = str(error)
        if fault and not self.registry_fault:
            log.warning("the registry cannot be read", reason=fault)
        if self.refusal not in (None, refusal):
            log.error("the champion is refused", reason=self.refusal)
        self.registry_fault = fault
        if fault or self.refusal:
            self.restore()

    def restore(self) -> None:
        """If nothing serves, fall back on this machine's copy of the last good champion."""
        if self.champion:
            return
        try:
            with suppress(FileNotFoundError), self._copy.opened() as package:
                self._serve(self._tried(*package))
        except UNUSABLE:
            self._copy.delete()

    def refuse(self, served: Served, error: RefusedError) -> None:
        """A model that was in use has failed."""
        log.error("a model has failed", reason=str(error))
        self._note_refusal(served.version, served.run_id, error)
        with self._swapping:
            if served is self.champion:
                self.champion, self._previous, self.refusal = self._previous, None, str(error)
                self._copy.delete()
            if served is self.challenger:
                self.challenger = None

    def _follow_registry(self, shadow: bool) -> None:
        from nowcast.lifecycle.registry import Registry  # with MLflow, which takes seconds

        registry = self._registry = self._registry or Registry(self._frames.city)
        self.standing = registry.standing()
        self._follow_champion(registry)
        if shadow:
            self._follow_challenger(registry)
            self.newest_data_end = next((one.end for one in registry.versions(1)), None)

    def _miss_registry(self) -> None:
        """Nothing is registered for the city, which is a fault only if something once was."""
        name = registered_name(self._frames.city)
        fault = f"The registry has no {name}; check MLFLOW_TRACKING_URI, or run `nowcast train`."
        self.refusal = fault if self.champion or self._copy.exists() else None

    def _follow_champion(self, registry: "Registry") -> None:
        from nowcast.lifecycle.aliases import note_reign

        if self.standing.champion is None:
            if registry.exists():
                self.refusal = None
                self._serve(None)
                self._copy.delete()
            else:
                self._miss_registry()
            return
        try:
            served = self._load(registry, self.standing.champion, self.champion, keep=True)
        except (RefusedError, RegistryError) as error:
            registry.standing()  # raises if it is the whole registry that is down
            self.refusal = str(error)
            return
        self.refusal = None
        if served is not self.champion:
            self._serve(served)
            note_reign(registry)

    def _follow_challenger(self, registry: "Registry") -> None:
        wanted = self.standing.challenger
        try:
            self.challenger = self._load(registry, wanted, self.challenger, keep=False) if wanted else None
        except (RefusedError, RegistryError):
            self.challenger = None  # the gate records why

    def _load(self, registry: "Registry", number: str, current: Served | None, keep: bool) -> Served:
        run_id = registry.version(number).run_id
        if current and (current.version, current.run_id) == (number, run_id):
            return current
        self._check_not_refused(number, run_id)
        with registry.fetched(number) as folder:
            try:
                served = self._tried(number, run_id, folder)
            except RefusedError as error:
                self._note_refusal(number, run_id, error)
                raise
            if keep:
                self._copy.write(number, run_id, folder)
        return served

    def _tried(self, version: str, run_id: str, folder: Path) -> Served:
        model = unpack(version, self._frames, folder)
        served = Served(version, run_id, model, model.issuer())
        if history := self._recent():
            served.issue(history, 1)
        return served

    def _serve(self, served: Served | None) -> None:
        with self._swapping:
            self._previous, self.champion = self.champion, served

    def _check_not_refused(self, version: str, run_id: str) -> None:
        until, reason = self._refused.get((version, run_id), (0, ""))
        if reason and self._clock() < until:
            raise RefusedError(reason)

    def _note_refusal(self, version: str, run_id: str, error: RefusedError) -> None:
        self._refused[version, run_id] = self._clock() + _RETRY_SECONDS, str(error)
