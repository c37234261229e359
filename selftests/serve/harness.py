# SPDX-License-Identifier: GPL-2.0
"""What the suites of this folder share: gateways, and the usual requests."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile

from batches import batch, read_records
from tap import as_user, cleanup, eventually, has, run, run_cases, same, weir
from wire import Client, Error

__all__ = ["as_user", "cleanup", "eventually", "has", "run", "same", "weir"]


def socket_of(uid):
    """A socket belongs to the effective user of its maker."""
    os.seteuid(uid)
    try:
        return socket.socket()
    finally:
        os.seteuid(0)


def is_listening(port):
    with open("/proc/net/tcp") as table:
        return re.search(f":{port:04X} 0+:0000 0A", table.read())


class Gateway:
    """A "weir serve", which is killed with its case unless it is @shared among cases."""

    def __init__(self, *options, uid=None, port=9092, shared=False):
        self.options, self.uid, self.port = [str(word) for word in options], uid, port
        if port != 9092 and "--listen" not in options:
            self.options += ["--listen", f"127.0.0.1:{port}"]
        self.errors = tempfile.NamedTemporaryFile("a")  # noqa: SIM115 (it outlives restarts)
        (shared_gateways if shared else gateways).append(self)
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            ["weir", "serve", *self.options],
            stderr=self.errors,
            start_new_session=True,
            **as_user(self.uid),
        )
        eventually(lambda: self.process.poll() is not None or is_listening(self.port))
        assert self.process.poll() is None, self.log()

    def children(self):
        found = subprocess.run(
            ["pgrep", "-P", str(self.process.pid)], stdout=subprocess.PIPE, check=False
        )
        return [int(pid) for pid in found.stdout.split()]

    def kill(self):
        """Returns once its processes have closed their files."""
        if self.process.poll() is None:
            children = self.children()
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            eventually(lambda: all(has_exited(pid) for pid in children))

    def restart(self):
        self.kill()
        self.start()

    def log(self):
        with open(self.errors.name, errors="replace") as errors:
            return errors.read()

    def has_logged(self, *parts):
        """A worker's lines pass through the supervisor, so they may come after its response."""
        eventually(lambda: all(part in self.log() for part in parts))

    def client(self, uid=0, **options):
        sock = socket_of(uid)
        cleanup.callback(sock.close)
        sock.connect(("127.0.0.1", self.port))
        return Client(sock=sock, **options)


gateways, shared_gateways = [], []


def has_exited(pid):
    try:
        with open(f"/proc/{pid}/status") as status:
            return re.search(r"State:\t[ZX].*Threads:\t1\n", status.read(), re.DOTALL)
    except (FileNotFoundError, ProcessLookupError):
        return True


def create_topic(client, name, partitions=1, configs=None):
    configs = [{"name": key, "value": str(value)} for key, value in (configs or {}).items()]
    topic = {"name": name, "num_partitions": partitions, "replication_factor": 1}
    answer = client.call("CreateTopics", topics=[{**topic, "configs": configs}], timeout_ms=60000)
    assert answer.topics[0].error_code == Error.NONE, answer.topics[0]


def produce(client, topic, records, partition=0, acks=-1, version=None):
    """@records is an encoded batch, or a list for batch(). Gives the partition's answer."""
    data = {"index": partition, "records": batch(records) if isinstance(records, list) else records}
    topics = [{"name": topic, "partition_data": [data]}]
    answer = client.call("Produce", version, acks=acks, timeout_ms=60000, topic_data=topics)
    return answer.responses[0].partition_responses[0]


def fetch(client, topic, offset=0, partition=0, version=None, **fields):
    """Gives the partition's answer."""
    wanted = {"partition": partition, "fetch_offset": offset, "partition_max_bytes": 1 << 20}
    fields = {"replica_id": -1, "min_bytes": 1, "max_bytes": 50 << 20, **fields}
    answer = client.call("Fetch", version, topics=[{"topic": topic, "partitions": [wanted]}], **fields)
    return answer.responses[0].partitions[0]


def fetch_values(client, topic, offset=0, partition=0):
    answer = fetch(client, topic, offset, partition)
    same(Error.NONE, answer.error_code)
    return [item.value for item in read_records(answer.records)]


def logs_of_gateways():
    return "".join(gateway.log()[-3000:] for gateway in gateways + shared_gateways)


def kill_gateways():
    while gateways:
        gateways.pop().kill()


def run_tests(module):
    """Call it with globals()."""
    failed = run_cases(module, logs_of_gateways, kill_gateways)
    for gateway in shared_gateways:
        gateway.kill()
    sys.exit(failed)
