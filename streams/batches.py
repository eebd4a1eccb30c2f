"""Reading a topic by the record batch.

kafka-python builds two objects for every message, which takes longer than all that we do with it.
Here it hands over each batch as one record, and still does the fetching, the checksums, the
decompression and the transactions. That reaches into its fetcher and its transport, so its major version
is pinned.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import kafka
from kafka.consumer.fetcher import Fetcher
from kafka.net import KafkaTCPTransport, manager
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from nowcast.memory import reuse_large_buffers

ID_HEADER = "id"
_READ_BYTES = 2**20


class Batch(NamedTuple):
    offsets: Sequence[int]
    values: list[bytes | None]
    ids: dict[int, bytes]  # by offset
    arrival_ms: int | None  # by the broker's clock, if the topic keeps that


def read_in_batches(consumer: kafka.KafkaConsumer) -> None:
    """From now on, each polled record's value is a `Batch`. The first may begin before the position."""
    consumer._fetcher.PartitionRecords = _PartitionBatches
    manager.KafkaTCPTransport = _LargeReads
    reuse_large_buffers()  # kafka-python copies each fetch several times


class _LargeReads(KafkaTCPTransport):  # type: ignore[misc]
    """kafka-python reads 4 kB at a time, and has to wait for the interpreter after each."""

    def _sock_recv(self) -> Any:
        with suppress(OSError):
            if received := self._sock.recv(_READ_BYTES):
                return received, None
        return super()._sock_recv()  # which finds out why there is nothing


class _PartitionBatches(Fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(
        self, fetch_offset: int, partition: kafka.TopicPartition, records: Any, **options: Any
    ) -> None:
        super().__init__(fetch_offset, partition, _WholeBatches(records), **options)


class _WholeBatches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        if batch is not None and not batch.is_control_batch:
            batch.__class__ = _WholeBatch
        return batch


class _WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ()

    def __iter__(self) -> Iterator[DefaultRecord]:
        self._maybe_uncompress()
        arrival_ms = self.max_timestamp if self.timestamp_type == self.LOG_APPEND_TIME else None
        offsets, ids = range(self.base_offset, self.next_offset), {}
        is_dense = self.records_count == len(offsets) > 1
        values = _plain_values(bytes(self._buffer), self._pos, len(offsets)) if is_dense else None
        if values is None:
            records = [self._read_msg() for _ in range(self.records_count)]
            ids = {
                one.offset: text for one in records for key, text in one.headers if key == ID_HEADER and text
            }
            batch = Batch([one.offset for one in records], [one.value for one in records], ids, arrival_ms)
        else:
            batch = Batch(offsets, values, ids, arrival_ms)
        yield DefaultRecord(self.size_in_bytes, self.last_offset, 0, 0, None, batch, [])


def _plain_values(buffer: bytes, at: int, count: int) -> list[bytes | None] | None:
    """The records' values, or None if any has headers.

    A record is its length, a byte of attributes, a time, an offset, a sized key, a sized value and the
    number of headers. Numbers are varints: doubled, 7 bits to a byte, the top bit set on all but the last.
    """
    values: list[bytes | None] = []
    for _ in range(count):
        while buffer[at] > 127:
            at += 1
        at += 2
        while buffer[at] > 127:
            at += 1
        at += 1
        while buffer[at] > 127:
            at += 1
        size = buffer[at + 1]
        if size < 128:
            at += 2 + (size >> 1)
        else:
            size, at = decode_varint(buffer, at + 1)
            at += size
        size = buffer[at]
        if size < 128:
            start, size = at + 1, size >> 1
        elif buffer[at + 1] < 128:
            start, size = at + 2, (size - 128 >> 1) + (buffer[at + 1] << 6)
        else:
            size, start = decode_varint(buffer, at)
        at = start + size + 1
        if buffer[at - 1]:
            return None
        values.append(buffer[start : at - 1])
    return values
