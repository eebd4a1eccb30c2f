"""Moving the `champion` alias. A move by anyone but the gate pins it."""

from datetime import UTC, datetime

from nowcast.errors import NowcastError
from nowcast.lifecycle.package import RefusedError
from nowcast.lifecycle.registry import CHALLENGER, GATES_CHOICE, Registry, Version

_SINCE, ROLLED_BACK = "champion_since", "rolled_back"
_NOBODY = "none"


def crown(registry: Registry, version: str, by_gate: bool) -> None:
    note_reign(registry)
    registry.set_note(GATES_CHOICE, version if by_gate else _NOBODY)
    registry.set_alias(version)
    registry.tag(version, **{_SINCE: _now(), ROLLED_BACK: "false"})
    if registry.aliased(CHALLENGER) == version:
        registry.drop_alias(CHALLENGER)


def note_reign(registry: Registry) -> None:
    """MLflow keeps no history of an alias, so whoever sees a new champion records it for `rollback`."""
    reigns, standing = former_champions(registry), registry.standing()
    if standing.champion is None or (reigns and reigns[0].number == standing.champion):
        return
    registry.tag(standing.champion, **{_SINCE: _now()})
    if standing.pinned:  # so that moving it back by hand is a pin too
        registry.set_note(GATES_CHOICE, _NOBODY)
    if registry.aliased(CHALLENGER) == standing.champion:
        registry.drop_alias(CHALLENGER)


def former_champions(registry: Registry) -> list[Version]:
    """Every version that has been champion, the latest first."""
    reigned = [version for version in registry.versions() if _SINCE in version.tags]
    return sorted(reigned, key=lambda version: version.tags[_SINCE], reverse=True)


def predecessors(registry: Registry) -> list[str]:
    """Where `rollback` goes: the earlier champions that nobody has rolled back from, the latest first."""
    champion = registry.aliased()
    earlier = (version for version in former_champions(registry) if version.number != champion)
    return [version.number for version in earlier if version.tags.get(ROLLED_BACK) != "true"]


def promote(registry: Registry, version: str) -> str:
    """A person's choice. A version that could not serve is refused. Returns its number."""
    number = registry.version(version).number
    registry.load(number)
    crown(registry, number, by_gate=False)
    return number


def rollback(registry: Registry) -> str:
    champion = registry.aliased()
    for earlier in predecessors(registry):
        try:
            promote(registry, earlier)
        except RefusedError:
            continue
        if champion:
            registry.tag(champion, **{ROLLED_BACK: "true"})
        return earlier
    raise NowcastError(
        "There is no earlier champion that can serve; choose a version with `nowcast promote VERSION`."
    )


def unpin(registry: Registry) -> str | None:
    """Hand the champion back to the gate. Returns the version that was pinned, if any."""
    standing = registry.standing()
    if not (standing.champion and standing.pinned):
        return None
    registry.set_note(GATES_CHOICE, standing.champion)
    return standing.champion


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
