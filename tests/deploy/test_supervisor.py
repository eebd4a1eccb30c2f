import os
import signal
import sys
from pathlib import Path

import pytest

from nowcast.cli.stack.running import await_ready
from nowcast.cli.stack.supervisor import Program, Supervisor, started_pids
from nowcast.errors import NowcastError
from tests.support.processes import is_alive, wait_for

# Like the MLflow server: a parent, and a child that does not notice when the parent dies.
FAMILY = Program(
    "family", ["sh", "-c", 'sleep 600 & echo $! >>"$NOTES"; wait'], env={"NOTES": "kids 100%;.txt"}
)


def children(count):
    notes = Path(FAMILY.env["NOTES"])
    wait_for(lambda: notes.exists() and len(notes.read_text().split()) == count)
    return [int(pid) for pid in notes.read_text().split()]


def test_a_killed_program_comes_back_without_its_orphans_and_nothing_outlives_the_block(tmp_path):
    home = tmp_path / "a 100% odd ; folder's #name"
    home.mkdir()
    with Supervisor("servers", [FAMILY], home, os.environ) as supervisor:
        children(1)
        started = wait_for(lambda: started_pids(home / "run" / "servers.log"))
        assert supervisor.restarted() == []
        os.kill(dict(started)["family"], signal.SIGKILL)
        orphan, second = children(2)
        assert wait_for(supervisor.restarted) == ["family"]
        wait_for(lambda: not is_alive(orphan))
        assert is_alive(second)
    assert not is_alive(second)


def test_programs_stop_when_their_starter_is_killed(tmp_path, processes):
    script = (
        "import os, pathlib, time\nfrom nowcast.cli.stack.supervisor import *\n"
        f"with Supervisor('servers', [{FAMILY!r}], pathlib.Path.cwd(), os.environ): time.sleep(600)"
    )
    starter = processes.start("-c", script, program=sys.executable)
    (child,) = children(1)
    starter.kill()
    wait_for(lambda: not is_alive(child))


def test_a_program_that_cannot_start_is_named_with_its_last_words(tmp_path):
    broken = Program("broken", ["sh", "-c", "echo no login for db://me:hunter2@host; exit 1"], lambda: False)
    with (
        Supervisor("servers", [broken], tmp_path, os.environ) as supervisor,
        pytest.raises(NowcastError, match=r"broken keeps stopping.*broken.log.*db://\*\*\*@host"),
    ):
        await_ready([supervisor], tmp_path)
