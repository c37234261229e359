# SPDX-License-Identifier: GPL-2.0
"""Counts what one test asks of the broker, while others run beside it.

Every client is told the same address for the broker. So the test gets a network namespace of its
own, in which this relay has that address.
"""

import contextlib
import ctypes
import socket
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

CLONE_NEWNET = 0x40000000


class Observer:
    def __init__(self, port: int, start: Callable[[], subprocess.Popen[bytes]]) -> None:
        self.address = ("127.0.0.1", port)
        self.requests = 0
        # Only the thread that unshares leaves this namespace, with the children that it starts.
        with ThreadPoolExecutor(1) as thread:
            self.listener, self.process = thread.submit(self.enter, start).result()
        threading.Thread(target=self.accept, daemon=True).start()

    def enter(
        self, start: Callable[[], subprocess.Popen[bytes]]
    ) -> tuple[socket.socket, subprocess.Popen[bytes]]:
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        subprocess.run(["busybox", "ip", "link", "set", "lo", "up"], check=True)
        return socket.create_server(self.address, backlog=1024), start()

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                threading.Thread(target=self.relay, args=(client,), daemon=True).start()

    def relay(self, client: socket.socket) -> None:
        with client, socket.create_connection(self.address) as broker:
            for end in client, broker:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=pass_replies, args=(broker, client), daemon=True)
            replies.start()
            with contextlib.suppress(OSError), client.makefile("rb") as requests:
                while size := requests.read(4):
                    request = requests.read(int.from_bytes(size, "big"))
                    self.requests += 1
                    broker.sendall(size + request)
            with contextlib.suppress(OSError):
                broker.shutdown(socket.SHUT_WR)
            replies.join()


def pass_replies(broker: socket.socket, client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := broker.recv(1 << 18):
            client.sendall(data)
    with contextlib.suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)
