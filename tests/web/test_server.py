import subprocess
import sys

# In a process of its own, as Polars hooks into the signal only when it is first imported.
INTERRUPTED_QUERY = """
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
from fastapi import FastAPI

from nowcast.web.server import Server


def interrupt(rows):
    waiting.wait()
    signal.raise_signal(signal.SIGINT)
    return rows


waiting, table = threading.Event(), pl.LazyFrame({"site": range(100_000)})
with Server("127.0.0.1", 0, None).running(FastAPI()), ThreadPoolExecutor() as pool:
    query = pool.submit(table.map_batches(interrupt).join(table, on="site").collect)
    try:
        waiting.set()
        while True:
            time.sleep(0.01)
    except KeyboardInterrupt:
        print(repr(query.exception() or query.result().height))
"""


def test_ctrl_c_stops_the_main_thread_and_spares_a_query_beside_it():
    assert subprocess.check_output([sys.executable, "-c", INTERRUPTED_QUERY], text=True) == "100000\n"
