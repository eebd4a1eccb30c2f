"""Once the city shrinks to a third, persistence beats the seasonal baseline. Until then it does not."""

import pytest

from nowcast.errors import NowcastError
from nowcast.lifecycle import aliases, gate, tasks
from nowcast.lifecycle.shadow import trials

SHRUNK = 0.33


@pytest.fixture
def trial(town):
    town.train("seasonal")
    assert "is the challenger" in town.train("persistence")
    return town


def test_a_challenger_is_promoted_after_24_unseen_hours_and_no_sooner(trial):
    registry, live = trial.registry, trial.start()
    live.take(trial.now - 1)
    trial.pass_hours(23, SHRUNK, live)
    assert gate.judge(registry) is None
    trial.pass_hours(1, SHRUNK, live)
    assert "was promoted: over 24 unseen hours" in gate.judge(registry)
    standing = registry.standing()
    assert (standing.champion, standing.challenger, standing.pinned) == ("2", None, False)
    assert registry.version("2").tags["gate_reason"] == standing.verdict
    assert {message["model_version"] for message in trial.topics["forecasts"]} == {"1"}


def test_hours_that_no_worker_scored_are_replayed_to_the_same_scores(trial):
    hours, live = range(trial.now, trial.now + 3), trial.start()
    trial.pass_hours(3)
    replayed = trials(trial.registry, ("1", "2"), hours, 3)
    live.take(hours.start - 1)
    assert [live.take(hour).trial for hour in hours] == replayed


def test_beating_the_champion_is_not_enough_without_beating_the_seasonal_baseline(town):
    town.train("persistence")
    town.train("seasonal")
    town.pass_hours(24)
    scored = trials(town.registry, ("1", "2"), range(town.now - 24, town.now), 24)
    assert sum(one.challenger.mae - one.champion.mae for one in scored) < 0
    assert "was rejected" in gate.judge(town.registry)
    assert town.registry.aliases() == {"champion": "1"}
    assert town.registry.version("2").tags["gate"] == "rejected"


def test_hours_that_the_champion_was_trained_on_do_not_count(trial):
    trial.pass_hours(24, SHRUNK)
    trial.registry.drop_alias("challenger")
    trial.train("seasonal")
    aliases.promote(trial.registry, "3")
    trial.registry.set_alias("2", "challenger")
    assert gate.judge(trial.registry) is None


def test_a_move_in_mlflow_is_a_pin_that_holds_until_it_is_released(trial):
    registry = trial.registry
    trial.train("seasonal")
    registry.client.set_registered_model_alias(registry.name, "champion", "3")
    registry.client.set_registered_model_alias(registry.name, "challenger", "2")
    trial.pass_hours(24, SHRUNK)
    assert "is pinned" in gate.judge(registry)
    assert registry.aliased() == "3"
    assert aliases.unpin(registry) == "3"
    assert "was promoted" in gate.judge(registry)


def test_promoting_the_challenger_by_hand_and_moving_back_is_a_pin_and_ends_its_trial(trial):
    registry, live = trial.registry, trial.start()
    for version in ("2", "1"):
        registry.set_alias(version)
        live.models.follow()
    standing = registry.standing()
    assert (standing.champion, standing.challenger, standing.pinned) == ("1", None, True)


def test_a_move_while_the_gate_scores_is_not_undone(trial, monkeypatch):
    trial.train("seasonal")
    trial.registry.set_alias("2", "challenger")
    trial.pass_hours(24, SHRUNK)

    def interrupted(*args):
        trial.registry.set_alias("3")
        return trials(*args)

    monkeypatch.setattr(gate, "trials", interrupted)
    assert gate.judge(trial.registry) is None
    assert trial.registry.aliased() == "3"


def test_rollback_walks_back_and_no_review_undoes_it(trial):
    registry = trial.registry
    with pytest.raises(NowcastError, match="no earlier champion"):
        aliases.rollback(registry)
    trial.pass_hours(24, SHRUNK)
    gate.judge(registry)
    trial.train("seasonal")
    registry.set_alias("3")
    assert [aliases.rollback(registry), aliases.rollback(registry)] == ["2", "1"]
    trial.train("persistence")
    trial.pass_hours(24, SHRUNK)
    tasks.review(trial.city)
    assert (registry.aliased(), registry.version("4").tags["gate"]) == ("1", "held")


def test_a_trial_under_way_is_not_cut_short_by_the_next_round(trial):
    trial.pass_hours(5)
    assert "2 is still on trial" in trial.train("seasonal")
    assert trial.registry.aliased("challenger") == "2"


def test_drift_retrains_after_the_cooldown_and_again_after_a_rejection(town):
    assert tasks.review(town.city)  # there is no champion
    town.train("seasonal")
    live = town.start()
    assert town.pass_hours(11, SHRUNK, live)[-1].findings
    assert not tasks.review(town.city)
    town.pass_hours(1, SHRUNK, live)
    assert tasks.review(town.city)
    assert not tasks.review(town.city)
    assert tasks.plan(town.city, only_if_needed=True) == town.now
    town.train("seasonal")
    assert tasks.plan(town.city, only_if_needed=True) is None

    town.pass_hours(23, SHRUNK, live)
    assert not tasks.review(town.city)
    town.pass_hours(1, SHRUNK, live)
    assert tasks.review(town.city)
    assert town.registry.version("2").tags["gate"] == "rejected"


def test_a_corrupt_challenger_is_rejected(trial):
    (trial.files_of("2") / "card.json").write_text("{")
    trial.pass_hours(24, SHRUNK)
    assert "was rejected: Version 2 is corrupt" in gate.judge(trial.registry)
