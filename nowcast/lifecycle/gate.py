"""The gate: who becomes challenger, when a challenger becomes champion, and when to train again."""

from collections.abc import Sequence

from nowcast.hours import WEEK_HOURS, hour_of
from nowcast.inputs import stored_hours
from nowcast.lifecycle.aliases import crown
from nowcast.lifecycle.ledger import Ledger, Standing, Trial
from nowcast.lifecycle.package import RefusedError
from nowcast.lifecycle.registry import CHALLENGER, VERDICT, Registry, Version
from nowcast.lifecycle.shadow import trials
from nowcast.models.scores import Scores

_PINNED = "version {} is pinned; `nowcast unpin` releases it"


def nominate(registry: Registry, fits: Sequence[Version]) -> str:
    """Put the best of one round's fits forward, and say what became of it."""
    best = min(fits, key=lambda fit: float(fit.tags["validation_mae"]))
    if "gate" in best.tags:  # a retry: the outcome, or what a person has made of it since, stands
        return best.tags["gate_reason"]
    for fit in fits:
        if fit is not best:
            reason = f"Version {best.number} had a lower validation error."
            registry.tag(fit.number, gate="passed over", gate_reason=reason)
    standing = registry.standing()
    if standing.champion == best.number:
        return f"Version {best.number} is champion."
    vacancy = not standing.pinned and _vacancy(registry, standing)
    if vacancy and registry.aliased() == standing.champion:  # loading took long enough for a person to act
        crown(registry, best.number, by_gate=True)
        return _record(registry, best.number, "promoted", f"is champion: {vacancy}")
    if standing.challenger not in (None, best.number) and _is_mid_trial(registry, standing):
        return _record(
            registry, best.number, "passed over", f"waits: {standing.challenger} is still on trial"
        )
    if standing.challenger and standing.challenger != best.number:
        _record(registry, standing.challenger, "replaced", f"gave way to the newer version {best.number}")
    registry.set_alias(best.number, CHALLENGER)
    reason = (
        f"is the challenger: it must beat version {standing.champion} and the seasonal baseline "
        f"over {registry.city.promotion.hours} new hours"
    )
    if standing.pinned:
        reason += f", and {_PINNED.format(standing.champion)}"
    return _record(registry, best.number, "on trial", reason)


def judge(registry: Registry) -> str | None:
    """Promote or reject the challenger if its trial is complete, and say why."""
    standing = registry.standing()
    champion, challenger = standing.champion, standing.challenger
    if champion is None or challenger is None:
        return None
    try:
        if reason := registry.misfit(challenger):
            raise RefusedError(reason)
        if registry.misfit(champion):
            registry.load(challenger)
            return _decide(registry, standing, True, "the champion does not fit today's frames")
        wanted, stored = registry.city.promotion.hours, stored_hours(registry.frames)
        unseen = range(max(map(registry.data_end, (champion, challenger))), stored.stop)[-WEEK_HOURS:]
        scored = trials(registry, (champion, challenger), unseen, wanted)
    except RefusedError as error:
        return _decide(registry, standing, _refusal(registry, challenger) is None, str(error).rstrip("."))
    if len(scored) < wanted:
        return None
    return _decide(registry, standing, *_compare(scored, registry.city.promotion.margin))


def reason_to_train(registry: Registry) -> str | None:
    """Why the city needs new models before the schedule brings them, if it does."""
    standing = registry.standing()
    if standing.champion is None:
        return "There is no champion."
    if (reason := registry.misfit(standing.champion)) and not (standing.pinned and standing.challenger):
        return reason
    report = Ledger(registry.frames.store.files).latest()
    if not (report and report.drift_since):
        return None
    newest = max(report.findings, key=lambda finding: finding.since)
    if registry.data_end(standing.champion) > hour_of(newest.since):
        return None
    if standing.challenger and registry.data_end(standing.challenger) > hour_of(report.drift_since):
        return None  # if it is rejected, the next review tries again
    return f"Drift in {newest.area}: {newest.detail}."


def _compare(scored: list[Trial], margin: float) -> tuple[bool, str]:
    mine, champion, seasonal = (
        sum((getattr(trial, name) for trial in scored), Scores()).mae or 0.0
        for name in ("challenger", "champion", "seasonal")
    )
    return mine < (1 - margin) * min(champion, seasonal), (
        f"over {len(scored)} unseen hours its MAE was {mine:.4g}, against {champion:.4g} for version "
        f"{scored[0].versions[0]} and {seasonal:.4g} for the seasonal baseline, "
        f"and the margin is {margin * 100:g}%"
    )


def _decide(registry: Registry, judged: Standing, won: bool, reason: str) -> str | None:
    standing = registry.standing()
    challenger = standing.challenger
    if challenger is None or (standing.champion, challenger) != (judged.champion, judged.challenger):
        return None  # somebody moved an alias while the hours were being scored
    if not won:
        registry.drop_alias(CHALLENGER)
        return _record(registry, challenger, "rejected", f"was rejected: {reason}")
    if standing.pinned:
        return _record(
            registry, challenger, "held", f"won ({reason}), but {_PINNED.format(standing.champion)}"
        )
    crown(registry, challenger, by_gate=True)
    return _record(registry, challenger, "promoted", f"was promoted: {reason}")


def _vacancy(registry: Registry, standing: Standing) -> str | None:
    if standing.champion is None:
        return "there was none"
    return f"version {standing.champion} cannot serve" if _refusal(registry, standing.champion) else None


def _refusal(registry: Registry, version: str) -> str | None:
    try:
        registry.load(version)
    except RefusedError as error:
        return str(error)
    return None


def _is_mid_trial(registry: Registry, standing: Standing) -> bool:
    """Were each round to replace the challenger, a frequent schedule would let no trial finish."""
    assert standing.challenger
    if registry.version(standing.challenger).tags.get("gate") == "held":
        return False
    end = registry.data_end(standing.challenger)
    report = Ledger(registry.frames.store.files).latest()
    predates_drift = report and report.drift_since and end <= hour_of(report.drift_since)
    return end < stored_hours(registry.frames).stop and not predates_drift


def _record(registry: Registry, version: str, outcome: str, reason: str) -> str:
    verdict = f"Version {version} {reason}."
    registry.tag(version, gate_reason=verdict, gate=outcome)
    if outcome in ("promoted", "rejected", "held"):
        registry.set_note(VERDICT, verdict)
    return verdict
