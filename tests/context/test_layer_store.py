import numpy as np

from nowcast.context.layer_store import read_layers, write_layers
from nowcast.frames.store import Store
from tests.support.cities import write_city


def test_layers_are_read_back_for_their_own_grid_only():
    city = write_city()
    store, cafes = Store(city), np.arange(6.0).reshape(2, 3)
    assert read_layers(store, city.grid) == {}

    write_layers(store, city.grid, {"poi_food": cafes})

    np.testing.assert_array_equal(read_layers(store, city.grid)["poi_food"], cafes)
    assert read_layers(store, city.grid.model_copy(update={"origin": (500100, 5000000)})) == {}
