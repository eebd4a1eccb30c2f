import io
import re
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyproj
import pytest
from PIL import Image
from playwright.sync_api import expect

from nowcast.city.publishing import Web
from nowcast.frames.store import Store
from nowcast.hours import time_of
from nowcast.web.backdrop import tiles
from nowcast.web.server import Server
from tests.support.browser import chromium, find_chromium
from tests.support.feed import store_grids
from tests.support.processes import PATIENCE_SECONDS, wait_for

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("needs Chromium: put it on PATH, or set CHROMIUM")
    with chromium() as running:
        yield running


@contextmanager
def opened(browser, town, token=None, **options):
    """The page, served for the length of the block. It must raise no error and ask no other host."""
    server, faults = Server("127.0.0.1", 0, token), []
    page = browser.new_page(**options)
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
    with server.running(town.app(token)):
        page.goto(server.url)
        yield page
    expect(page.locator("#banner")).to_contain_text("does not answer")
    page.close()
    assert not faults


def wait_until_drawn(page, hour):
    expect(page.locator("body")).to_have_attribute("data-drawn", f"{time_of(hour):%Y-%m-%dT%H}:00:00.000Z")


def spot(page, row, col):
    """A point in the cell, clear of its edges and of the zones' names."""
    box = page.locator("#map").bounding_box()
    size = min(box["width"] / 4, box["height"] / 3)
    return {"x": box["width"] / 2 + (col - 1.7) * size, "y": box["height"] / 2 + (0.8 - row) * size}


def colours(page):
    """(rows, cols, rgb), as they are on the screen."""
    image = Image.open(io.BytesIO(page.locator("#map").screenshot())).convert("RGB")
    return np.array(
        [[image.getpixel(tuple(spot(page, row, col).values())) for col in range(4)] for row in range(3)]
    )


def test_an_operator_reads_the_grid_a_cell_and_a_zone(browser, town):
    with opened(browser, town) as page:
        wait_until_drawn(page, town.now)
        expect(page.locator("#freshness")).to_contain_text("Live, data to Thu 8 Feb 09:00")
        expect(page.locator("#model")).to_contain_text("baseline")
        expect(page.locator("#score")).to_contain_text("than persistence")
        expect(page.locator("#alerts")).to_contain_text("West: over capacity")

        page.get_by_role("button", name="Observed").click()
        wait_until_drawn(page, town.now - 1)
        lightness = colours(page).sum(axis=-1).ravel()
        assert lightness.argsort().tolist() == [3, 0, 1, 2, *range(4, 12)]  # the hidden cell, then by value

        page.locator("#map").click(position=spot(page, 2, 1))
        expect(page.locator("#place")).to_have_text("Cell 2, 1 in West")
        expect(page.locator("#figure")).to_have_text("197 people observed")
        assert page.locator("#chart .interval").get_attribute("d")
        expect(page.locator("#why")).to_be_visible()
        page.locator("#map").click(position=spot(page, 0, 3))
        expect(page.locator("#figure")).to_have_text("Hidden")
        expect(page.locator("#why")).to_be_hidden()

        for layer, legend in {
            "Error": "Forecast minus observed",
            "Against usual": "against the usual",
        }.items():
            page.get_by_role("button", name=layer, exact=True).click()
            expect(page.locator("#legend-title")).to_contain_text(legend)
            expect(page.locator("#empty")).to_be_hidden()
        page.locator("#slider").fill("23")
        wait_until_drawn(page, town.now + 23)
        page.get_by_role("button", name="Zones").click()
        page.locator("#map").click(position=spot(page, 1, 2))
        expect(page.locator("#place")).to_have_text(town.hostile)
        expect(page.locator("#figure")).to_have_text(re.compile(r"\d+ people forecast, [\d,]+ to [\d,]+"))
        assert page.locator("img").count() == 0


def test_a_phone_asks_for_the_token_then_follows_the_feed(browser, town):
    token = "a-token-for-this-test"
    with opened(browser, town, token, viewport={"width": 360, "height": 740}, has_touch=True) as page:
        page.get_by_label("token").fill(token)
        page.keyboard.press("Enter")
        wait_until_drawn(page, town.now)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360
        page.locator("#map").tap(position=spot(page, 1, 0))
        expect(page.locator("#place")).to_have_text("Cell 1, 0 in West")

        store_grids(town.city, town.now, [town.grid(town.now)])
        town.live.take(town.now)
        wait_until_drawn(page, town.now + 1)
        town.seconds += 4 * 3600
        expect(page.locator("#banner")).to_contain_text("This feed is stale")


def test_a_trained_models_explainer_is_loaded_before_the_first_click(browser, town):
    forecasts = Store(town.city).forecasts
    forecasts.write(replace(forecasts.read(town.now), model_version="1"))
    server, page = Server("127.0.0.1", 0, None), browser.new_page()
    page.route("**/explanation?*", lambda route: route.abort())
    with server.running(town.app()):
        with page.expect_request("**/api/cells/0/0/explanation?*", timeout=PATIENCE_SECONDS * 1000):
            page.goto(server.url)
        page.close()


def test_basemap_tiles_lie_where_web_mercator_puts_them(town):
    assert tiles(town.city) == []
    found = tiles(town.city.model_copy(update={"web": Web(basemap="http://localhost:1/{z}/{x}/{y}.png")}))
    to_grid = pyproj.Transformer.from_crs(3857, 32632, always_xy=True).transform
    for tile in found:
        zoom, x, y = map(int, re.findall(r"/(\d+)", tile["url"]))
        east, north = to_grid(*(2 * np.pi * 6_378_137 * (np.array([x + 1, -y - 1]) / 2**zoom + [-0.5, 0.5])))
        far_corner = np.reshape(tile["matrix"], (3, 2)).sum(axis=0)
        assert far_corner == pytest.approx([(east - 500_000) / 100, (5_000_300 - north) / 100], abs=1e-3)
    assert 12 <= len(found) <= 81


def test_a_configured_basemap_shows_through_the_grid(browser, town):
    server, image = Server("127.0.0.1", 0, None), io.BytesIO()
    Image.new("RGB", (8, 8), (0, 200, 0)).save(image, "PNG")
    town.city = town.city.model_copy(update={"web": Web(basemap=server.url + "tiles/{z}/{x}/{y}")})
    page = browser.new_page()
    page.route(
        f"{server.url}tiles/**", lambda route: route.fulfill(body=image.getvalue(), content_type="image/png")
    )
    with server.running(town.app()):
        page.goto(server.url, wait_until="load")
        wait_until_drawn(page, town.now)
        wait_for(lambda: colours(page)[0, 3].argmax() == 1)  # green, through the hidden cell
        page.close()
