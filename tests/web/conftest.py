from types import SimpleNamespace

import numpy as np
import pytest

from nowcast.feed.live import Live
from nowcast.frames.derive import Frames
from nowcast.monitoring import Monitor
from nowcast.web.app import create_app
from tests.support.cities import MONDAY, write_city
from tests.support.feed import store_grids
from tests.support.zones import write_zones

HOSTILE = '<img src=x onerror="document.title=1">/é'


@pytest.fixture
def town():
    """3 x 4 cells in two zones, with 80 hours stored and the last three forecast.

    A cell holds 100, plus ten times its flat index, plus the UTC hour. The south-east one is hidden.
    """
    write_zones({"West": (0, 0, 2, 3), HOSTILE: (2, 0, 4, 3)})
    settings = '[zones]\nfile = "zones.geojson"\ncapacity = { West = 500 }'
    city, now = write_city('kind = "presence"', rows=3, cols=4, more=settings), MONDAY + 80

    def grid(hour):
        values = 100.0 + 10 * np.arange(12).reshape(3, 4) + hour % 24
        values[0, 3] = 4
        return values

    store_grids(city, MONDAY, [grid(hour) for hour in range(MONDAY, now)])
    live = Live(Frames(city))
    for hour in range(now - 3, now):
        live.take(hour)
    town = SimpleNamespace(city=city, now=now, grid=grid, live=live, hostile=HOSTILE, seconds=now * 3600 + 60)
    town.monitor = Monitor("web")
    town.app = lambda token=None: create_app(town.city, town.monitor, token, lambda: town.seconds)
    return town
