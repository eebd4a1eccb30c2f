"""An operator's feed into a real broker, with the aggregator and the assembler stepped in this process."""

import json
import time
import uuid
from collections import Counter

import kafka

from nowcast.frames.derive import Frames
from nowcast.frames.store import Store
from nowcast.hours import HOUR_MS, MINUTE_MS
from nowcast.monitoring import Monitor
from streams.aggregator import Aggregator
from streams.assembler import Assembler
from streams.clients import Broker
from tests.support.cities import MONDAY, write_city
from tests.support.processes import PATIENCE_SECONDS


def at(hour, minute=0):
    """Epoch milliseconds, so long after the start of Monday."""
    return (MONDAY + hour) * HOUR_MS + int(minute * MINUTE_MS)


def row(hour, minute=0, site=1, value=1, **more):
    return {"time": at(hour, minute), "site": site, "value": value, **more}


def stream_city(broker, signalling='kind = "activity"', kafka="", **options):
    name = f"town-{uuid.uuid4().hex[:8]}"
    return write_city(signalling, name=name, more=broker.section + kafka, **options)


class Pipeline:
    def __init__(self, broker, city):
        self.broker, self.city, self.topics = broker, city, Broker(city)
        self.producer = kafka.KafkaProducer(bootstrap_servers=broker.address, max_request_size=2**25)
        self.aggregator = self.assembler = None

    def start(self):
        """Start the services anew. Those that ran before get no chance to save anything."""
        self.stop()
        self.aggregator = Aggregator(self.city, Monitor("aggregator"))
        self.assembler = Assembler(self.city, Monitor("assembler"))
        return self

    def stop(self):
        for service in filter(None, (self.aggregator, self.assembler)):
            service.close()
        self.aggregator = self.assembler = None

    def send(self, *records, topic="signalling", partition=0, **options):
        for record in records:
            value = json.dumps(record).encode() if isinstance(record, dict) else record
            self.producer.send(self.topics.topic(topic), value, partition=partition, **options)
        self.producer.flush()

    def end(self):
        for partition in range(self.city.kafka.partitions):
            self.send({"nowcast": "end-of-replay"}, partition=partition)

    def run_until(self, condition, seconds=PATIENCE_SECONDS):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"still waiting after {seconds} s"
            self.aggregator.step()
            self.assembler.step()
        return result

    def closed(self, hour, revision=0):
        """The raw frame of that hour, once it has closed with that revision."""

        def is_closed():
            counts = Store(self.city).counts.read(MONDAY + hour)
            return counts and counts.minutes == 60 and counts.revision >= revision

        self.run_until(is_closed)
        return self.frame(hour)

    def frame(self, hour):
        return Frames(self.city, raw=True).read(MONDAY + hour)

    def messages(self, topic):
        return [json.loads(message.value) for message in self.broker.read(self.topics.topic(topic))]

    def rejected(self, awaited=0):
        """Rows by reason, once there are `awaited` in all."""
        if awaited:
            self.run_until(lambda: self.rejected().total() >= awaited)
        reasons = Counter()
        for letter in self.messages("dead-letters"):
            reasons[letter["reason"]] += letter["rows"]
        return reasons

    def metric(self, name, **labels):
        values = [
            service.monitor.registry.get_sample_value(f"nowcast_{name}", labels)
            for service in (self.aggregator, self.assembler)
        ]
        return sum(filter(None, values))

    def close(self):
        self.stop()
        self.producer.close()
