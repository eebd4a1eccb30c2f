"""Processes are killed, join and leave, and the broker restarts: the frames are those of a plain count."""

import json
import signal
import subprocess
from contextlib import closing

import kafka
import numpy as np
import polars as pl
import pytest
from kafka.admin import UserScramCredentialUpsertion

from nowcast.cli.ports import free_port
from nowcast.errors import NowcastError
from nowcast.frames.store import Store
from streams import clients
from streams.clients import Broker
from streams.sender import Sender, partitions_of
from streams.service import Service
from tests.support.cities import MONDAY, write_city
from tests.support.kafka import LocalBroker
from tests.support.processes import wait_for
from tests.support.streams import Pipeline, at, row, stream_city

PASSWORD = "a-test-password"
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")


def sightings(hours, seed=0):
    """Up to 20 minutes out of order, with each device seen about three times an hour."""
    random = np.random.default_rng(seed)
    time = np.sort(random.integers(at(0), at(hours), 900 * hours))
    rows = {
        "time": time,
        "site": random.integers(1, 7, len(time)),
        "device": random.integers(0, 300, len(time)),
    }
    rows = pl.DataFrame(rows).with_columns(pl.col("device").cast(pl.String))
    return rows[np.argsort(time + random.integers(0, 1_200_000, len(time)))]


def plain_count(rows):
    last = {(time // 3_600_000 - MONDAY, device): site for time, site, device in sorted(rows.iter_rows())}
    counts = np.zeros((max(last)[0] + 1, 6))
    for (hour, _), site in last.items():
        counts[hour, site - 1] += 1
    return counts.tolist()


def send(city, rows):
    for record in rows.iter_rows(named=True):
        city.producer.send(
            city.topics.topic("signalling"), json.dumps(record).encode(), record["device"].encode()
        )
    city.producer.flush()


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A broker of its own, which also listens with SASL over TLS, and with TLS for client certificates."""
    folder, sasl_port, mutual_port = tmp_path_factory.mktemp("secured"), free_port(), free_port()
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 "
        "-keyout key.pem -out ca.pem && cat key.pem ca.pem > broker.pem && "
        "openssl req -x509 -newkey rsa:2048 -subj /CN=city -CA ca.pem -CAkey key.pem "
        f"-passout pass:{PASSWORD} -keyout client.key -out client.pem",
        shell=True,
        cwd=folder,
        check=True,
        capture_output=True,
    )
    listeners = (
        "CLIENTS://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port},"
        f"SAFE://127.0.0.1:{sasl_port},MUTUAL://127.0.0.1:{mutual_port}"
    )
    settings = [
        f"listeners={listeners}",
        f"advertised.listeners={listeners}",
        "listener.security.protocol.map=CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT,SAFE:SASL_SSL,MUTUAL:SSL",
        f"sasl.enabled.mechanisms=PLAIN,{','.join(SCRAM)}",
        "listener.name.safe.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule "
        f'required user_city="{PASSWORD}";',
        *(
            f"listener.name.safe.{mechanism.lower()}.sasl.jaas.config="
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            for mechanism in SCRAM
        ),
        "connection.failed.authentication.delay.ms=0",
        "listener.name.mutual.ssl.client.auth=required",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder / 'broker.pem'}",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={folder / 'ca.pem'}",
    ]
    with LocalBroker(folder, settings) as broker:
        broker.sasl = f'[kafka]\nbootstrap = "127.0.0.1:{sasl_port}"\nsecurity_protocol = "SASL_SSL"\n'
        broker.safe = broker.sasl + 'sasl_mechanism = "PLAIN"\n'
        broker.mutual = f'[kafka]\nbootstrap = "127.0.0.1:{mutual_port}"\nsecurity_protocol = "SSL"\n'
        broker.trust = f'ca_file = "{folder / "ca.pem"}"\n'
        broker.certificate = f'cert_file = "{folder / "client.pem"}"\nkey_file = "{folder / "client.key"}"\n'
        yield broker


def test_kills_rebalances_and_a_broker_restart_change_nothing(secured, processes, monkeypatch):
    """The services reach the broker only by SASL over TLS."""
    monkeypatch.setenv("NOWCAST_KAFKA_USERNAME", "city")
    monkeypatch.setenv("NOWCAST_KAFKA_PASSWORD", PASSWORD)
    place = write_city('kind = "events"', more=secured.safe + secured.trust)
    rows, store = sightings(8), Store(place)
    parts = rows.iter_slices(len(rows) // 5 + 1)

    def has_closed(hour):
        return MONDAY + hour in store.counts.closed_hours()

    with closing(Pipeline(secured, place)) as city:
        aggregators = [processes.start("aggregate") for _ in range(3)]
        assembler = processes.start("assemble")
        send(city, next(parts))
        wait_for(lambda: has_closed(0) and all("Took up" in one.log.read_text() for one in aggregators))
        send(city, next(parts))
        aggregators[0].kill()
        assembler.kill()
        assembler = processes.start("assemble")
        send(city, next(parts))
        wait_for(lambda: has_closed(3))
        send(city, next(parts))
        secured.kill()
        secured.start()
        aggregators[1].terminate()
        send(city, next(parts))
        with closing(Sender(place)) as sender:
            sender.end(at(8))
            sender.confirm()
        wait_for(lambda: has_closed(7) and not store.files.names("partials"))
        assert [city.frame(hour).values.ravel().tolist() for hour in range(8)] == plain_count(rows)
        assert not city.rejected()
    assert aggregators[1].wait() in (0, -signal.SIGALRM)
    assert (aggregators[2].poll(), assembler.poll()) == (None, None)
    assert PASSWORD not in "".join(one.log.read_text() for one in [*aggregators, assembler])


@pytest.mark.parametrize("proof", [*SCRAM, "certificate"])
def test_every_client_logs_in_by_scram_or_by_certificate(secured, monkeypatch, proof):
    user = "CN=city,O=town"  # SCRAM has to escape both marks
    monkeypatch.setattr(clients, "_CONNECT_MS", 120_000)  # the broker learns of a new user in its own time
    for name, secret in (("USERNAME", user), ("PASSWORD", PASSWORD), ("KEY_PASSWORD", PASSWORD)):
        monkeypatch.setenv(f"NOWCAST_KAFKA_{name}", secret)
    section = secured.mutual + secured.certificate
    if proof in SCRAM:
        section = f'{secured.sasl}sasl_mechanism = "{proof}"\n'
        with closing(kafka.KafkaAdminClient(bootstrap_servers=secured.address)) as admin:
            admin.alter_user_scram_credentials([UserScramCredentialUpsertion(user, proof, PASSWORD)])
    broker = Broker(write_city(name=proof, more=section + secured.trust))
    with closing(broker.producer()) as producer, closing(broker.consumer(None)) as consumer:
        producer.send("weather", b"rain")
        producer.confirm()
        consumer.assign([kafka.TopicPartition(broker.topic("weather"), 0)])
        ((message,),) = wait_for(lambda: consumer.poll(200)).values()
    assert message.value == b"rain"


@pytest.mark.parametrize(
    ("sections", "password", "cause"),
    [
        (["safe", "trust"], "", "needs a login"),
        (["safe", "trust"], "guess", "refused the login"),
        (["sasl", "trust"], "guess", "refused the login"),
        (["safe"], PASSWORD, "TLS to Kafka"),
        (["mutual", "trust"], "", "wants a client certificate"),
        (["mutual", "trust", "certificate"], "guess", "the key's password"),
    ],
)
def test_a_connection_that_is_refused_names_its_cause(secured, monkeypatch, sections, password, cause):
    for name, secret in (("USERNAME", "city"), ("PASSWORD", password), ("KEY_PASSWORD", password)):
        monkeypatch.setenv(f"NOWCAST_KAFKA_{name}", secret)
    city = write_city(more="".join(getattr(secured, name) for name in sections))
    for patience_ms in (500, 2000, 10_000, 60_000):  # a busy broker may not have answered yet
        monkeypatch.setattr(clients, "_CONNECT_MS", patience_ms)
        with pytest.raises(NowcastError) as refusal:
            Broker(city)
        if cause in str(refusal.value):
            break
    refusal.match(cause)


def test_a_key_without_its_certificate_is_refused():
    with pytest.raises(NowcastError, match="key_file needs its certificate"):
        write_city(more='[kafka]\nsecurity_protocol = "SSL"\nkey_file = "city.toml"')


@pytest.mark.parametrize("order", ["slowly", "one partition after another", "never committing"])
def test_the_order_and_pace_of_a_replay_change_nothing(pipeline, monkeypatch, order):
    city, rows = pipeline('kind = "events"', "partitions = 3\nidle_seconds = 0.3"), sightings(6)
    parts = list(rows.iter_slices(len(rows) // 3))
    if order == "one partition after another":
        parts = rows.with_columns(key=partitions_of(rows["device"], 3)).partition_by("key", include_key=False)
    for part in parts:
        with monkeypatch.context() as patch:
            if order == "never committing":  # as if killed between publishing and committing
                patch.setattr(Service, "commit", lambda *_: False)
            send(city, part)
            read = city.metric("messages_total") + len(part)
            last_hour = part["time"].max() // 3_600_000 - MONDAY - 1
            city.run_until(lambda read=read: city.metric("messages_total") >= read)
            city.closed(last_hour - 1)
        if order == "never committing":
            city.start()
    city.end()
    city.run_until(lambda: not Store(city.city).files.names("partials"))
    assert [city.frame(hour).values.ravel().tolist() for hour in range(6)] == plain_count(rows)
    assert not any("partial" in city.frame(hour).flags for hour in range(6))


def test_a_frame_that_was_stored_but_not_sent_is_sent_after_a_restart(pipeline, monkeypatch):
    city = pipeline()
    city.send(*[row(10)] * 9)
    city.end()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("streams.assembler.encode_frame", lambda *_: 1 / 0)
        city.run_until(lambda: False)
    city.start().run_until(lambda: not Store(city.city).files.names("partials"))
    assert [one["value"][0][0] for one in city.messages("frames")] == [9]


def test_an_hour_is_never_overwritten_from_what_is_left_of_it(pipeline, broker):
    city = pipeline()
    city.send(*[row(10)] * 20, *[row(11)] * 9)
    city.closed(10)
    city.stop()
    with closing(kafka.KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        admin.delete_records({city.topics.partitions("signalling")[0]: 15})
    city.start().send(row(10))
    city.end()
    assert (city.closed(11).values[0, 0], city.frame(10).values[0, 0]) == (9, 20)


def test_compressed_batches_and_transactions_are_read_as_kafka_means_them(broker):
    with closing(Pipeline(broker, stream_city(broker, kafka="partitions = 1\nidle_seconds = 0.3"))) as city:
        for codec in ("gzip", "snappy", "lz4", "zstd"):
            options = {"compression_type": codec, "transactional_id": city.city.name + codec, "linger_ms": 50}
            with closing(kafka.KafkaProducer(bootstrap_servers=broker.address, **options)) as producer:
                producer.init_transactions()
                for finish in (producer.abort_transaction, producer.commit_transaction):
                    producer.begin_transaction()
                    for size in (0, 70, 9000):  # lengths of one, two and three bytes
                        message = json.dumps(row(10, note="x" * size)).encode()
                        producer.send(
                            city.topics.topic("signalling"), message, key=b"k" * min(size, 100) or None
                        )
                    producer.flush()
                    finish()
        assert city.start().closed(10).values[0, 0] == 12


def test_keys_go_where_kafkas_own_partitioner_sends_them():
    keys = ["", "7", "ab", "abc", "città", "222010000012345", *map(str, range(990, 1100))]
    expected = [(kafka.partitioner.murmur2(key.encode()) & 0x7FFFFFFF) % 12 for key in keys]
    assert partitions_of(pl.Series(keys), 12).tolist() == expected
