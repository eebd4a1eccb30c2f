"""A real S3-compatible server, SeaweedFS, on loopback."""

import json
import secrets
import shutil

import pytest
from pyarrow import fs

from nowcast.cli.ports import LOOPBACK, free_port
from tests.support.http import get
from tests.support.processes import wait_for


def start_s3(folder, processes, monkeypatch):
    """The server's process, and the URL of a store in a new bucket. The login is in the environment."""
    if not (weed := shutil.which("weed")):
        pytest.skip("needs SeaweedFS's `weed` on PATH; conda-forge has it as seaweedfs")
    login = {"accessKey": secrets.token_hex(8), "secretKey": secrets.token_hex(16)}
    for name, value in {
        "AWS_ACCESS_KEY_ID": login["accessKey"],
        "AWS_SECRET_ACCESS_KEY": login["secretKey"],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    folder.mkdir()
    identity = {"name": "nowcast", "credentials": [login], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.{kind}": free_port() for part in parts for kind in ("port", "port.grpc")}
    server = processes.start(
        "server",
        "-s3",
        f"-dir={folder}",
        f"-ip={LOOPBACK}",
        f"-ip.bind={LOOPBACK}",
        f"-s3.config={folder / 's3.json'}",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=16",
        "-master.electionTimeout=1s",
        "-volume.max=20",
        "-volume.minFreeSpace=100MiB",
        *(f"-{name}={port}" for name, port in ports.items()),
        program=weed,
    )
    endpoint = f"{LOOPBACK}:{ports['s3.port']}"

    def answers():
        assert server.poll() is None, server.log.read_text()
        cluster = get(ports["master.port"], "/dir/status")
        has_room = cluster and cluster.json()["Topology"]["Max"]  # once the volume server has joined
        return has_room and get(ports["s3.port"], "/status")

    wait_for(answers)
    fs.S3FileSystem(
        access_key=login["accessKey"],
        secret_key=login["secretKey"],
        region="us-east-1",
        scheme="http",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    ).create_dir("cities")
    return server, f"s3://cities/town?scheme=http&endpoint_override={endpoint}&region=us-east-1"
