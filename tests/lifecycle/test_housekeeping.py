from nowcast.lifecycle import aliases
from nowcast.lifecycle.housekeeping import prune_store, prune_versions
from nowcast.lifecycle.ledger import Ledger
from tests.support.cities import MONDAY


def test_old_forecasts_go_and_frames_stay_unless_they_have_a_retention(town):
    town.configure("[retention]\nforecast_days = 9")
    old, recent = town.now - 10 * 24, town.now - 9 * 24
    live, store = town.start(), town.frames.store
    for hour in (recent, old):
        live.take(hour, behind=True)
    prune_store(town.city)
    assert list(store.forecasts.issue_times()) == [(recent + 1, 0)]
    assert [report.hour for report in Ledger(store.files).span(range(old, town.now))] == [recent]
    assert store.counts.closed_hours().start == MONDAY

    town.configure("frame_days = 7")
    prune_store(town.city)
    assert len(store.counts.closed_hours()) == 7 * 24


def test_old_versions_go_with_their_files_but_never_the_champion_or_its_predecessor(town):
    town.configure("[retention]\nversions = 5")
    town.train("seasonal")
    registry = town.registry
    model = registry.load("1").model
    for _ in range(9):
        registry.register(model)
    aliases.promote(registry, "2")
    registry.set_alias("3")
    registry.set_alias("4", "audited")
    files = town.files_of("5")
    assert prune_versions(town.city) == ["5"]
    assert not files.exists()
    aliases.promote(registry, "3")
    assert prune_versions(town.city) == ["1"]
    assert aliases.rollback(registry) == "2"
