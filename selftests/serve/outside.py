# SPDX-License-Identifier: GPL-2.0
"""What the suites of the authenticator share: an address that is not loopback, keys and users."""

import functools
import os
import socket
import ssl
import tempfile
from pathlib import Path

from harness import Gateway, cleanup, eventually, produce, run, same, weir
from scram import Scram
from wire import Client, Error

# The guest gets the whole network, so that clients can come from several addresses.
HOST, FLOODER = "192.0.2.1", "192.0.2.66"
ALICE, BILLING, GUEST = 1001, 1002, 1003
PASSWORD = "pass, wörd=1"
FILES = Path(tempfile.mkdtemp())
TLS = f"[TLS]\nCertificate={FILES}/server.pem\nKey={FILES}/server.key\n"
SASL = f"[SASL]\nPasswords={FILES}/passwords\n[SASL-Users]\nalice={ALICE}\nb,c={BILLING}\n"
CERTIFICATES = f"[TLS]\nClientCA={FILES}/server.pem\n[Certificate-Users]\nbilling={BILLING}\n"


def make_certificate(name, subject, issuer=None, curve="P-256"):
    signing = ["-CA", FILES / f"{issuer}.pem", "-CAkey", FILES / f"{issuer}.key"] if issuer else []
    run(
        *("openssl", "req", "-x509", "-noenc"),
        *("-newkey", "ec", "-pkeyopt", f"ec_paramgen_curve:{curve}"),
        *("-subj", subject, "-addext", f"subjectAltName=IP:{HOST}", *signing),
        *("-keyout", FILES / f"{name}.key", "-out", FILES / f"{name}.pem"),
    )


def settings_file(text):
    fd, path = tempfile.mkstemp(dir=FILES)
    with open(fd, "w") as file:
        file.write(text)
    return path


def set_password(name, password, settings=TLS + SASL, **options):
    path = settings_file(settings)
    return weir("serve", "-F", path, "--set-password", name, input=password + "\n", **options)


def set_up():
    """Each user has a topic that only it can write. The server's certificate is its own issuer."""
    run("ip", "address", "replace", f"{HOST}/24", "dev", "lo")
    make_certificate("server", "/CN=broker")
    set_password("alice", PASSWORD)
    for uid in (ALICE, BILLING, GUEST):
        weir("create", f"of-{uid}", "--size", "16M", "--allow", f"user:{uid}:rw")


def serve(settings, *options, port=9094, **more):
    listen = ("--listen", f"0.0.0.0:{port}")
    return Gateway("-F", settings_file(settings), *listen, *options, port=port, **more)


def dial(gateway, source=HOST):
    sock = socket.create_connection((HOST, gateway.port), 60, (source, 0))
    cleanup.callback(sock.close)
    return sock


@functools.cache
def context_of(certificate=None, version=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(FILES / "server.pem")
    if certificate:
        context.load_cert_chain(FILES / f"{certificate}.pem", FILES / f"{certificate}.key")
    if version:
        context.set_ciphers("ALL:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
    return context


def connect(gateway, certificate=None, version=None, source=HOST):
    sock = context_of(certificate, version).wrap_socket(dial(gateway, source), server_hostname=HOST)
    cleanup.callback(sock.close)
    return Client(sock=sock)


def begin_sasl(client, mechanism):
    """Gives a function that sends a token and gives the answer."""
    same(Error.NONE, client.call("SaslHandshake", mechanism=mechanism).error_code)
    return lambda token, version=None: client.call("SaslAuthenticate", version, auth_bytes=token)


def log_in(client, mechanism="PLAIN", name="alice", password=PASSWORD):
    """Gives the last answer."""
    exchange = begin_sasl(client, mechanism)
    if mechanism == "PLAIN":
        return exchange(f"\0{name}\0{password}".encode())
    scram = Scram(mechanism, name, password)
    answer = exchange(scram.final(exchange(scram.first).auth_bytes))
    same(b"" if answer.error_code else scram.verdict, answer.auth_bytes)
    return answer


def logged_in(gateway, *arguments):
    client = connect(gateway)
    same(Error.NONE, log_in(client, *arguments).error_code)
    return client


def user_of(client):
    users = (ALICE, BILLING, GUEST)
    [uid] = [uid for uid in users if not produce(client, f"of-{uid}", [b"x"]).error_code]
    return uid


def authenticator_of(gateway):
    """It is the one child that has a seccomp filter."""
    # It enters its filter only once it has read its keys, which may be after the gateway listens.
    [pid] = eventually(
        lambda: [pid for pid in gateway.children() if status_of(pid)["Seccomp"] == "2"]
    )
    return pid


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def count_descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))
