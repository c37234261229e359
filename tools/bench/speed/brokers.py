# SPDX-License-Identifier: GPL-2.0
"""The two servers of Kafka's protocol, each in a cgroup that shows what it costs."""

import os
import resource
import socket
import struct
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import peers
from ends import Failure, Figures, Link, Word, kernel_threads_cpu, process, run, wait_until
from footprint import new_cgroup, read_counts
from transports import WEIR, Load, connect, end, topic_name

API_VERSIONS = struct.pack(">ihhih", 10, 18, 0, 0, -1)
IDLE_SECONDS = 5


class Broker:
    """Kafka or "weir serve", which has carried one record by the time this is made."""

    def __init__(self, stack: ExitStack, name: str, synced: bool) -> None:
        self.name, self.stack = name, stack
        self.cgroup = new_cgroup(stack, name)
        if name == "kafka":
            command, self.port = peers.prepare_kafka(stack, synced)
        else:
            self.port, _ = peers.free_ports()
            command = [WEIR, "serve", "--listen", f"127.0.0.1:{self.port}"]
        enter: list[Word] = ["sh", "-ec", 'echo 0 >"$0/cgroup.procs"; exec "$@"', self.cgroup]
        began = time.monotonic()
        server = stack.enter_context(process([*enter, *command], stdout=sys.stderr))
        wait_until(lambda: peers.is_listening(self.port), server, name, interval=0.01)
        with ExitStack() as first:
            self.connect(first, Load(options=["linger=0"])).lap(1)
            self.first_record = time.monotonic() - began

    def connect(self, stack: ExitStack, load: Load) -> Link:
        """On a new topic, which the client makes."""
        topic = topic_name()
        command = end("kafka", load, f"topic={topic}")
        link = connect(stack, load, command, f"127.0.0.1:{self.port}")
        if self.name == "gateway":
            self.stack.callback(run, WEIR, "delete", topic)
        return link

    def memory(self) -> int:
        """All that the kernel cannot take back: not the page cache, but the module's share."""
        stat = read_counts(self.cgroup / "memory.stat")
        kernel = stat["kernel"] - stat["slab_reclaimable"] + stat["sock"]
        module = Path("/sys/module/weir/coresize").read_text() if self.name == "gateway" else 0
        return stat["anon"] + stat["shmem"] + kernel + int(module)

    def cpu(self) -> int:
        """In nanoseconds."""
        return read_counts(self.cgroup / "cpu.stat")["usage_usec"] * 1000

    def cost(self, link: Link, count: int) -> Figures:
        """Of one lap, which the sampling slows. The kernel's threads append and write back."""
        cpu = self.cpu() + kernel_threads_cpu()
        samples, done = [self.memory()], threading.Event()

        def sample() -> None:
            while not done.wait(0.02):
                samples.append(self.memory())

        sampler = threading.Thread(target=sample)
        sampler.start()
        try:
            link.lap(count)
        finally:
            done.set()
            sampler.join()
        os.sync()
        return {"memory": max(samples), "cpu": (self.cpu() + kernel_threads_cpu() - cpu) / count}

    def idle_cpu(self) -> float:
        """Its share of one core."""
        before = self.cpu()
        time.sleep(IDLE_SECONDS)
        return (self.cpu() - before) / 1e9 / IDLE_SECONDS

    def open_connection(self, stack: ExitStack) -> None:
        """Like any client, it first asks for the versions."""
        client = stack.enter_context(socket.create_connection(("127.0.0.1", self.port)))
        client.sendall(API_VERSIONS)
        length = int.from_bytes(client.recv(4, socket.MSG_WAITALL), "big")
        if not length or len(client.recv(length, socket.MSG_WAITALL)) < length:
            raise Failure(f"{self.name} closed a new connection")

    def idle_connections(self, count: int) -> Figures:
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        with ExitStack() as stack:
            # The gateway starts a worker for its first.
            self.open_connection(stack)
            figures = {"cpu_without": self.idle_cpu()}
            before, began = self.memory(), time.monotonic()
            for _ in range(count):
                self.open_connection(stack)
            figures["seconds"] = time.monotonic() - began
            return figures | {"cpu": self.idle_cpu(), "memory": self.memory() - before}
