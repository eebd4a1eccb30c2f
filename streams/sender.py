"""Good records onto a city's topics, as a well-behaved feed would send them."""

import hashlib

import numpy as np
import polars as pl

from nowcast.arrays import Ints
from nowcast.city.file import City
from nowcast.frames.spool import by_hour
from nowcast.records.messages import encode, encode_end
from nowcast.records.sites import load_sites
from streams.batches import ID_HEADER
from streams.clients import Broker

_MESSAGE_ROWS = 20_000
_MURMUR_SEED, _MURMUR_FACTOR = np.uint32(0x9747B28C), np.uint32(0x5BD1E995)


class Sender:
    def __init__(self, city: City, patient: bool = True) -> None:
        self._sites, self.broker = load_sites(city), Broker(city)
        self._producer = self.broker.producer(patient)
        self._partitions = len(self.broker.partitions("signalling"))
        self._site_partitions = partitions_of(self._sites.ids, self._partitions)

    def records(self, records: pl.DataFrame) -> None:
        """Send them in time order. The same records make the same messages, with the same ids."""
        for _, hour in sorted(by_hour(records.sort("time", maintain_order=True)).items()):
            if "device" in hour.columns:
                partition = partitions_of(hour["device"].cast(pl.String), self._partitions)
            else:
                partition = self._site_partitions[hour["site"].to_numpy()]
            named = hour.with_columns(site=self._sites.ids.gather(hour["site"]), partition=partition)
            for (number,), rows in named.partition_by("partition", as_dict=True, include_key=False).items():
                for index, piece in enumerate(rows.iter_slices(_MESSAGE_ROWS)):
                    message = encode(piece.rechunk())
                    name = f"{hashlib.sha256(message).hexdigest()[:24]}-{index}".encode()
                    self._producer.send("signalling", message, partition=number, headers=[(ID_HEADER, name)])

    def weather(self, records: pl.DataFrame) -> None:
        for rows in records.iter_slices(_MESSAGE_ROWS):
            self._producer.send("weather", encode(rows))

    def end(self, until_ms: int) -> None:
        """Say on every partition that nothing stamped before `until_ms` is still to come."""
        for partition in range(self._partitions):
            self._producer.send("signalling", encode_end(until_ms), partition=partition)

    def confirm(self) -> None:
        self._producer.confirm()

    def close(self) -> None:
        self._producer.close()


def partitions_of(keys: pl.Series, partitions: int) -> Ints:
    """What Kafka's default partitioner, murmur2, makes of each key, for a whole column at once."""
    hashes, lengths = np.zeros(len(keys), np.uint32), keys.str.len_bytes().to_numpy()
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        padded = np.zeros((len(rows), length // 4 * 4 + 4), np.uint8)
        text = keys.gather(rows).str.join("").item().encode()
        padded[:, :length] = np.frombuffer(text, np.uint8).reshape(len(rows), length)
        *words, tail = padded.view("<u4").T
        state = np.full(len(rows), _MURMUR_SEED ^ np.uint32(length))
        for word in words:
            mixed = word * _MURMUR_FACTOR
            state = state * _MURMUR_FACTOR ^ (mixed ^ mixed >> 24) * _MURMUR_FACTOR
        if length % 4:
            state = (state ^ tail) * _MURMUR_FACTOR
        state = (state ^ state >> 13) * _MURMUR_FACTOR
        hashes[rows] = state ^ state >> 15
    return ((hashes & 0x7FFFFFFF) % partitions).astype(np.int32)
