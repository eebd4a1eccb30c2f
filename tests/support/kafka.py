"""A real Kafka broker for tests and benchmarks."""

import socket
import subprocess
from contextlib import closing

import kafka

from nowcast.cli.broker import broker_command
from nowcast.cli.ports import LOOPBACK, free_port
from tests.support.processes import wait_for


class LocalBroker:
    def __init__(self, folder, settings=()):
        self._folder, self._settings = folder, settings
        self.port = free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.section = f'[kafka]\nbootstrap = "{self.address}"\n'  # for a city file

    def start(self):
        command = broker_command(self._folder, self.port, self._settings)
        with (self._folder / "broker.log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        wait_for(self._listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def read(self, topic):
        """Every message that is on `topic` now."""
        with closing(
            kafka.KafkaConsumer(bootstrap_servers=self.address, auto_offset_reset="earliest")
        ) as consumer:
            if topic not in consumer.topics():
                return []
            partitions = [
                kafka.TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)
            ]
            consumer.assign(partitions)
            ends, messages = consumer.end_offsets(partitions), []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                for batch in consumer.poll(200).values():
                    messages += batch
            return messages

    def _listens(self):
        assert self.process.poll() is None, (self._folder / "broker.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
