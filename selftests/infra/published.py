#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""A server for a guest, and clients that check it through a published port: ACTION PORT."""

import os
import socket
import sys
import threading


def serve(port: int) -> None:
    """Each connection's first byte says what it wants."""
    closed = threading.Event()

    def answer(peer: socket.socket) -> None:
        with peer:
            wish = peer.recv(1)
            if wish == b"a":
                peer.sendall(peer.getpeername()[0].encode())
            elif wish == b"e":
                while data := peer.recv(65536):
                    peer.sendall(data)
            elif wish == b"f":
                try:
                    while True:
                        peer.sendall(bytes(65536))
                except ConnectionError:
                    closed.set()
            elif wish == b"w":
                closed.wait()
                peer.sendall(b"closed")
            elif wish == b"l":
                peer.sendall(b"goodbye")
                os._exit(0)

    listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    print("listening", flush=True)
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0],)).start()


def ask(port: int, wish: bytes) -> socket.socket:
    peer = socket.create_connection(("127.0.0.1", port), timeout=120)
    peer.sendall(wish)
    return peer


def read_all(peer: socket.socket) -> bytes:
    with peer, peer.makefile("rb") as stream:
        return stream.read()


def address(port: int) -> None:
    assert read_all(ask(port, b"a")) == b"127.0.0.1"


def many(port: int) -> None:
    peers = [ask(port, b"e%04d" % number) for number in range(500)]
    for number, peer in enumerate(peers):
        assert peer.makefile("rb").read(4) == b"%04d" % number


def stall(port: int) -> None:
    """Sends until every buffer on the way is full, and only then reads."""
    peer, block, sent = ask(port, b"e"), os.urandom(65521), bytearray()
    peer.settimeout(1)
    try:
        while True:
            sent += block[: peer.send(block)]
    except TimeoutError:
        peer.settimeout(120)
    address(port)
    peer.shutdown(socket.SHUT_WR)
    assert read_all(peer) == sent


def closes(port: int) -> None:
    peer = ask(port, b"ehalf")
    peer.shutdown(socket.SHUT_WR)
    assert read_all(peer) == b"half"
    with ask(port, b"f") as peer:
        peer.recv(1)
    assert read_all(ask(port, b"w")) == b"closed"


def last(port: int) -> None:
    assert read_all(ask(port, b"l")) == b"goodbye"


if sys.argv[1] == "free-port":
    print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])
else:
    globals()[sys.argv[1]](int(sys.argv[2]))
