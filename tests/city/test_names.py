import polars as pl

from nowcast.city.names import plain_ids


def test_the_spellings_of_an_id_are_one_and_other_ids_stay_apart():
    same = {
        "007": "7",
        " 7.0": "7",
        "7,00": "7",
        "7.000000": "7",
        "1e+05": "100000",
        "Cantu\u0300": "Cant\u00f9",
    }
    apart = ["7,000", "7.000", "12E4", "7.5", "1.25e+01", "0A", None]
    assert plain_ids(pl.Series([*same, *apart])).to_list() == [*same.values(), *apart]
