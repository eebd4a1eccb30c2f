import json

import pytest
from typer.testing import CliRunner

from nowcast.cli.main import app
from nowcast.errors import NowcastError
from nowcast.feed.status import read_status
from nowcast.models.baselines import Persistence
from tests.support.cities import write_city
from tests.support.processes import nowcast


def run(*args):
    return CliRunner().invoke(app, args, catch_exceptions=False).output


def test_train_says_only_what_it_did(town):
    done = nowcast("train", "--models", "seasonal")
    assert done.stderr == ""
    starts = ["[1/1] Training seasonal", "      Version 1: validation MAE", "Version 1 is champion"]
    assert all(map(str.startswith, done.stdout.splitlines(), starts))
    assert len(done.stdout.splitlines()) == len(starts)


def test_a_family_that_fails_does_not_stop_the_others_but_fails_the_command(town, monkeypatch):
    monkeypatch.setattr(Persistence, "save", lambda *_: 1 / 0)
    with pytest.raises(NowcastError, match="persistence failed: division by zero"):
        run("train", "--models", "persistence,seasonal")
    assert town.registry.version(town.registry.aliased()).family == "seasonal"


def test_promote_rollback_and_unpin_show_in_status(town):
    assert "Run `nowcast train`" in run("status")
    run("train", "--models", "seasonal,persistence")
    assert "pinned" not in run("status")
    with pytest.raises(NowcastError, match=r"no version 9; the newest are 2 \(persistence\), 1 \(seasonal\)"):
        run("promote", "9")
    run("promote", "2")
    assert "version 2, pinned" in run("status")
    assert "Version 1 is champion" in run("rollback")
    run("unpin")
    status = json.loads(run("status", "--json"))
    assert (status["champion"], status["pinned"]) == ("1", False)
    assert run("unpin") == "Nothing was pinned.\n"


def test_status_of_an_empty_city_says_how_to_begin():
    [problem] = read_status(write_city(), ask_registry=False).problems
    assert "nowcast ingest" in problem.fix


def test_status_is_clean_while_all_is_well_and_notices_a_dead_worker_and_feed(town):
    town.train("seasonal")
    now = (town.now + 3) * 3600
    live = town.start(clock=lambda: now)
    town.pass_hours(3, live=live)
    status = read_status(town.city, ask_registry=False, now=now)
    assert (status.problems, status.serving, status.live.hours) == ([], "1", 2)
    stale, dead = read_status(town.city, now=now + 3 * 3600).problems
    assert stale.what == "The last frame ended 3 hours ago."
    assert dead.what.startswith("No worker")
