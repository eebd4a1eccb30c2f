from tests.support.processes import nowcast


def test_the_demo_trains_registers_and_shows_its_live_error():
    lines = nowcast("demo", "--hours", 3).stdout.splitlines()
    assert any("version 1" in line for line in lines)
    assert sum("simulated" in line and "MAE" in line for line in lines) == 3
