"""Spreading masts over the grid, against the GPS positions of the same records in Hangzhou."""

from benchmarks.figure import Figure, at_least, real_data
from tests.support.hangzhou import errors


def run():
    for name, first_day in (("all days", 0), ("the last three days", 20211027)):
        spread, in_mast_cell = errors(real_data(), first_day)
        yield Figure(f"Hangzhou, {name}: RMSE in the mast's cell", in_mast_cell, "records")
        yield Figure(f"Hangzhou, {name}: RMSE spread", spread, "records")
        yield at_least(f"Hangzhou, {name}: RMSE cut by", 100 * (1 - spread / in_mast_cell), "%", 20)
