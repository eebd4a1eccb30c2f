"""`nowcast up` for tests and benchmarks: start it, feed it, find its processes, and ask its Prometheus."""

import json
import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil

from nowcast.city.servers import Ports
from nowcast.cli.ports import LOOPBACK, free_port
from nowcast.cli.stack.supervisor import started_pids
from nowcast.demo.simulation import write_simulated_city
from nowcast.home import home
from nowcast.hours import hour_of
from tests.support.http import PATIENT
from tests.support.kafka import LocalBroker
from tests.support.processes import NOWCAST, PATIENCE_SECONDS, wait_for


def write_stack_city(rows=6, cols=8, *, servers="", more="", path="city.toml", **options):
    """A simulated city whose stack takes free ports. `servers` goes in that section, and `more` after it."""
    more = f"\n[servers]\n{servers}{free_ports_section()}{more}"
    return write_simulated_city(Path(path), rows, cols, more=more, **options)


def free_ports_section():
    return "\n[servers.ports]\n" + "".join(f"{name} = {free_port()}\n" for name in Ports.model_fields)


class Stack:
    """`with Stack(city) as stack:` waits until it is up. `options` go to `up`, such as "--demo"."""

    def __init__(self, city, *options, path="city.toml", program=NOWCAST):
        self.city, self.ports, self.home = city, city.servers.ports, home()
        self._command = [program, "up", "-c", str(path), *map(str, options)]
        self._output = self.home / "up.out"
        self._client = httpx.Client(**PATIENT)
        self.kafka = f"{LOOPBACK}:{self.ports.kafka}"
        if "bootstrap" in city.kafka.model_fields_set:
            self.kafka = city.kafka.bootstrap

    def __enter__(self):
        with self._output.open("wb") as output:
            self.process = subprocess.Popen(
                self._command, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
            )
        try:
            self.wait_for(lambda: "Ctrl-C stops" in self.printed(), 400)
        except BaseException as error:
            self.__exit__(type(error))
            raise
        return self

    def __exit__(self, failure, *_):
        if failure:
            for log in [self._output, *sorted(self.home.glob("logs/*.log"))]:
                print(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}")
        self.stop()
        self._client.close()

    def stop(self):
        """Press Ctrl-C, and return the exit status."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(PATIENCE_SECONDS)

    def wait_for(self, condition, seconds=PATIENCE_SECONDS):
        def check():
            assert self.process.poll() is None, self.printed()
            return condition()

        return wait_for(check, seconds)

    def printed(self):
        return self._output.read_text()

    def program(self, name):
        """The current process of "worker", "kafka", "airflow-scheduler" and so on."""
        logs = (self.home / "run").glob("*.log")
        return psutil.Process(dict(start for log in logs for start in started_pids(log))[name])

    def processes(self):
        top = psutil.Process(self.process.pid)
        return [top, *top.children(recursive=True)]

    def listeners(self):
        """The (address, port) of every listening socket."""
        found = set()
        for process in self.processes():
            with suppress(psutil.Error):  # Airflow's tasks come and go
                found |= {one.laddr for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
        return found

    def memory_bytes(self, measure="pss"):
        """Of the whole stack. Unlike "rss", "pss" counts a page that processes share only once."""
        total = 0
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                total += getattr(process.memory_full_info(), measure)
        return total

    def get(self, server, path, **params):
        """`server` is a key of [servers.ports]."""
        return self._client.get(f"http://{LOOPBACK}:{getattr(self.ports, server)}{path}", params=params)

    def query(self, expression, seconds=0):
        """Prometheus's series now, or over the last `seconds`."""
        span = {"start": time.time() - seconds, "end": time.time(), "step": 2} if seconds else {}
        path = "/api/v1/query_range" if seconds else "/api/v1/query"
        answer = self.get("prometheus", path, query=expression, **span).json()
        assert answer["status"] == "success", (expression, answer)
        return answer["data"]["result"]

    def value(self, expression):
        """The sum of an expression's series; 0 if it has none."""
        return sum(float(series["value"][1]) for series in self.query(expression))

    def sample(self, expression):
        """The value of its one series. After a scrape that timed out there is none, until the next."""
        (series,) = self.wait_for(lambda: self.query(expression))
        return float(series["value"][1])

    def read(self, topic):
        """Every Kafka message on the city's "frames", "forecasts" or other topic."""
        broker = LocalBroker(self.home / "kafka")
        broker.address = self.kafka
        return broker.read(f"nowcast.{self.city.name}.{topic}")

    def missing_forecast_hours(self):
        """Between the first and the last, the hours that have no next-hour forecast on the topic."""
        forecasts = (json.loads(message.value) for message in self.read("forecasts"))
        hours = {
            hour_of(datetime.fromisoformat(one["time"])) for one in forecasts if one["time"] == one["issued"]
        }
        return sorted(set(range(min(hours), max(hours))) - hours)

    def connected_city(self):
        """The city with its broker named, for a sender in this process."""
        return self.city.model_copy(
            update={"kafka": self.city.kafka.model_copy(update={"bootstrap": self.kafka})}
        )


class Webhook(ThreadingHTTPServer):
    """Receives what Alertmanager sends."""

    def __init__(self):
        self.alerts = alerts = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                alerts.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def named(self, name):
        return [alert for alert in self.alerts if alert["labels"]["alertname"] == name]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
