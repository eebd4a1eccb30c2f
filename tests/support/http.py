"""Asking the servers that a test has started."""

import math
from collections import defaultdict

import httpx
from prometheus_client.parser import text_string_to_metric_families

from nowcast.cli.ports import LOOPBACK
from tests.support.processes import PATIENCE_SECONDS

# No proxy, and no haste: a server answers nothing while it loads torch.
PATIENT = {"trust_env": False, "timeout": PATIENCE_SECONDS}


def get(port, path):
    """The answer if it is a success. None if it is not, or if nothing listens yet."""
    try:
        answer = httpx.get(f"http://{LOOPBACK}:{port}{path}", **PATIENT)
    except httpx.TransportError:
        return None
    return answer if answer.is_success else None


def scrape(port):
    """A service's metrics, by their name and the values of their labels. One that is absent is NaN."""
    answer, values = get(port, "/metrics"), defaultdict(lambda: math.nan)
    for family in text_string_to_metric_families(answer.text if answer else ""):
        for sample in family.samples:
            values[" ".join([sample.name.removeprefix("nowcast_"), *sample.labels.values()])] = sample.value
    return values
