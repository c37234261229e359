#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Who a client of another address is taken for: TLS, SASL, certificates and anonymous clients."""

import json
import os
import pty
import signal
import ssl
import warnings
from functools import partial

from harness import cleanup, eventually, has, has_exited, run, run_tests, same, weir
from outside import (
    ALICE,
    BILLING,
    CERTIFICATES,
    FILES,
    GUEST,
    HOST,
    PASSWORD,
    SASL,
    TLS,
    authenticator_of,
    begin_sasl,
    connect,
    dial,
    log_in,
    logged_in,
    make_certificate,
    serve,
    set_password,
    set_up,
    settings_file,
    user_of,
)
from scram import HASHES, Scram, attributes
from wire import Client, Error, encode_request, frame

MECHANISMS = [*HASHES, "PLAIN"]
FAILED = Error.SASL_AUTHENTICATION_FAILED
warnings.simplefilter("ignore", DeprecationWarning)

set_up()
set_password("b,c", "other")
make_certificate("billing", "/O=shop/CN=billing", "server")
make_certificate("alice", "/CN=alice", "server")
make_certificate("twice", "/CN=billing/CN=billing", "server")
make_certificate("forged", "/CN=billing")
gateway = serve(TLS + SASL + CERTIFICATES, port=9093, shared=True)


def is_refused(attempt):
    """TLS 1.3 gives its verdict on a certificate only after the client's handshake has ended."""
    try:
        client = attempt()
        client.send("Metadata")
        return client.was_closed()
    except (ssl.SSLError, ConnectionError):
        return True


def test_kcat_logs_in_every_way_and_its_records_carry_the_user():
    kcat = ["kcat", "-b", f"{HOST}:{gateway.port}", f"-Xssl.ca.location={FILES}/server.pem"]
    kcat += ["-Xssl.endpoint.identification.algorithm=none"]
    sasl = ["-Xsecurity.protocol=SASL_SSL", "-Xsasl.username=alice", f"-Xsasl.password={PASSWORD}"]
    weir("create", "both", *(f"--allow=user:{uid}:rw" for uid in (ALICE, BILLING)))
    for mechanism in MECHANISMS:
        run(*kcat, *sasl, f"-Xsasl.mechanism={mechanism}", "-Pt", "both", input=mechanism + "\n")
    kcat += ["-Xsecurity.protocol=SSL", f"-Xssl.key.location={FILES}/billing.key"]
    kcat += [f"-Xssl.certificate.location={FILES}/billing.pem"]
    run(*kcat, "-Pt", "both", input="certificate\n")
    same([*MECHANISMS, "certificate"], run(*kcat, "-Cc4", "-t", "both").split())
    records = weir("consume", "both", "--json").splitlines()
    same([ALICE] * 3 + [BILLING], [json.loads(line)["sender"]["uid"] for line in records])


def test_each_name_has_its_own_user():
    for mechanism in MECHANISMS:
        same(BILLING, user_of(logged_in(gateway, mechanism, "b,c", "other")))
    same(ALICE, user_of(logged_in(gateway)))


def test_api_versions_is_the_same_before_and_after_and_requests_may_be_pipelined():
    client = connect(gateway)
    before = client.call("ApiVersions", 0)
    client.socket.sendall(
        encode_request("SaslHandshake", 1, {"mechanism": "PLAIN"})
        + encode_request("SaslAuthenticate", 0, {"auth_bytes": f"alice\0alice\0{PASSWORD}"})
        + encode_request("ApiVersions", 0, {})
    )
    client.awaited = [("SaslHandshake", 1, 0), ("SaslAuthenticate", 0, 0), ("ApiVersions", 0, 0)]
    same(MECHANISMS, client.receive().mechanisms)
    same(Error.NONE, client.receive().error_code)
    same(before, client.receive())


def test_tokens_are_bare_after_handshake_version_0():
    def exchange(token):
        client.socket.sendall(frame(token))
        return client.read_frame()

    for mechanism in ("PLAIN", "SCRAM-SHA-512"):
        client = connect(gateway)
        same(Error.NONE, client.call("SaslHandshake", 0, mechanism=mechanism).error_code)
        if mechanism == "PLAIN":
            same(b"", exchange(f"\0alice\0{PASSWORD}".encode()))
        else:
            scram = Scram(mechanism, "alice", PASSWORD, header="y,a=alice,", extensions=",x=y")
            answer = exchange(scram.final(exchange(scram.first)))
            same(scram.verdict, answer)
        same(ALICE, user_of(client))
    client = connect(gateway)
    client.call("SaslHandshake", 0, mechanism="PLAIN")
    client.socket.sendall(frame(b"\0alice\0wrong"))
    assert client.was_closed()


def salt_of(server, name):
    exchange = begin_sasl(connect(server), "SCRAM-SHA-256")
    challenge = attributes(exchange(Scram("SCRAM-SHA-256", name, "").first).auth_bytes)
    same((32, "4096"), (len(challenge["s"]), challenge["i"]))
    return challenge["s"]


def test_an_unknown_user_looks_like_a_wrong_password():
    for mechanism in MECHANISMS:
        clients = connect(gateway), connect(gateway)
        wrong = log_in(clients[0], mechanism, "alice", "other")
        same(FAILED, wrong.error_code)
        same(wrong, log_in(clients[1], mechanism, "eve\x1b[2J\n", PASSWORD))
        assert all(client.was_closed() for client in clients)
    gateway.has_logged("'alice': the password is wrong")
    gateway.has_logged("that name has no password")
    assert "\x1b" not in gateway.log() and PASSWORD not in gateway.log()
    same(salt_of(gateway, "eve"), salt_of(serve(TLS + SASL), "eve"))
    same(3, len({salt_of(gateway, name) for name in ("alice", "eve", "mallory")}))


def test_a_proof_holds_only_for_its_own_exchange():
    for bend in ({"nonce": "{}x"}, {"nonce": "x{}"}, {"nonce": "nonce"}, {"header": "y,,"}):
        scram = Scram("SCRAM-SHA-256", "alice", PASSWORD)
        exchange = begin_sasl(connect(gateway), "SCRAM-SHA-256")
        same(FAILED, exchange(scram.final(exchange(scram.first).auth_bytes, **bend)).error_code)
    for expected in (Error.NONE, FAILED):
        exchange = begin_sasl(connect(gateway), "SCRAM-SHA-256")
        challenge = exchange(scram.first).auth_bytes
        if not expected:
            overheard = scram.final(challenge)
        same(expected, exchange(overheard).error_code)


def test_wrong_tokens_are_refused():
    password = PASSWORD.encode()
    for mechanism, tokens in {
        "PLAIN": [b"", b"\0alice\0", b"b,c\0alice\0" + password, b"\0alice\0%s\0" % password],
        "SCRAM-SHA-256": [
            b"p=tls-unique,,n=alice,r=x",
            b"n,,m=must,n=alice,r=x",
            b"n,a=b=2Cc,n=alice,r=x",
            b"n,,n=alice=,r=x",
            b"n,,n=alice",
        ],
    }.items():
        for token in tokens:
            same(
                (token, FAILED), (token, begin_sasl(connect(gateway), mechanism)(token).error_code)
            )
    client = connect(gateway)
    answer = client.call("SaslHandshake", mechanism="GSSAPI")
    same((Error.UNSUPPORTED_SASL_MECHANISM, MECHANISMS), (answer.error_code, answer.mechanisms))
    assert client.was_closed()


def test_nothing_is_served_before_the_login():
    def halfway():
        client = connect(gateway, "billing")
        begin_sasl(client, "PLAIN")
        return client

    assert is_refused(lambda: connect(gateway))
    assert is_refused(halfway)
    assert is_refused(lambda: Client(sock=dial(gateway)))
    gateway.has_logged("set its security.protocol to SASL_SSL")


def test_tls_is_1_2_or_later():
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        same(BILLING, user_of(connect(gateway, "billing", version)))
    assert is_refused(lambda: connect(gateway, "billing", ssl.TLSVersion.TLSv1_1))
    gateway.has_logged("unsupported protocol")


def test_a_certificate_needs_the_issuer_and_one_listed_name():
    for server in (gateway, serve(TLS + CERTIFICATES)):
        for certificate in ("forged", "alice", "twice", None):
            assert is_refused(partial(connect, server, certificate)), certificate
        same(BILLING, user_of(connect(server, "billing")))
    server.has_logged("certificate 'alice': its certificate's name is not under [Certificate-Users]")


def test_a_certificate_may_have_any_of_the_usual_curves():
    for curve in ("P-384", "P-521"):
        make_certificate(curve, "/CN=billing", "server", curve)
        same(BILLING, user_of(connect(gateway, curve, ssl.TLSVersion.TLSv1_2)))


def test_sasl_overrides_a_certificate():
    client = connect(gateway, "billing")
    log_in(client)
    same(ALICE, user_of(client))


def test_anonymous_clients_get_the_named_user():
    server = serve(TLS + SASL, "--anonymous", GUEST)
    assert is_refused(lambda: Client(sock=dial(server)))
    same(GUEST, user_of(connect(server)))
    same(ALICE, user_of(logged_in(server)))
    client = connect(server)
    same(FAILED, log_in(client, password="wrong").error_code)
    assert client.was_closed()
    same(GUEST, user_of(Client(sock=dial(serve("", "--anonymous", GUEST, port=9095)))))


def test_the_file_of_passwords_has_only_salted_verifiers():
    path = FILES / "passwords"
    before = path.read_text().splitlines()
    set_password("alice", PASSWORD)
    after = path.read_text().splitlines()
    same([True, False, True], [old == new for old, new in zip(before, after, strict=True)])
    assert "pass" not in after[1]
    same(0o600, path.stat().st_mode & 0o777)
    has(set_password("eve", "x", status=1), "[SASL-Users]")
    has(set_password("alice", "", status=1), "1 to 1024 bytes")
    has(set_password("alice", "a\0b", status=1), "cannot have a NUL")


def type_passwords(settings, *passwords):
    """Returns the exit status, and all that the terminal showed."""
    command = ["weir", "serve", "-F", settings_file(settings), "--set-password", "alice"]
    pid, terminal = pty.fork()
    if not pid:
        os.execvp(command[0], command)
    shown = b""
    for prompt, password in zip((b"Password: ", b"again: "), passwords, strict=True):
        while not shown.endswith(prompt):
            shown += os.read(terminal, 999)
        os.write(terminal, password + b"\n")
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    shown += os.read(terminal, 999)
    os.close(terminal)
    return status, shown


def test_a_terminal_is_asked_twice_and_shows_no_password():
    text = (TLS + SASL).replace("/passwords", "/typed")
    status, shown = type_passwords(text, b"secret", b"secreT")
    same((1, False), (status, (FILES / "typed").exists()))
    assert b"secre" not in shown
    same(0, type_passwords(text, b"secret", b"secret")[0])
    same(0, log_in(connect(serve(text)), password="secret").error_code)


def test_a_key_that_cannot_be_used_is_refused_with_its_cause():
    def refusal(key):
        path = settings_file((TLS + CERTIFICATES).replace("server.key", key))
        return weir("serve", "-F", path, "--listen", "0.0.0.0:9094", status=1)

    server_key = "-in", FILES / "server.key"
    run("openssl", "pkey", *server_key, "-aes128", "-passout", "pass:word", "-out", FILES / "locked")
    has(refusal("locked"), "needs a passphrase")
    os.chown(FILES / "locked", ALICE, ALICE)
    has(refusal("locked"), "who could change it")
    os.mkfifo(FILES / "fifo")
    has(refusal("fifo"), "is not a regular file")
    has(refusal("missing"), "No such file")


def test_a_hangup_reloads_and_keeps_established_clients():
    text = (TLS + SASL).replace("/passwords", "/reloaded")
    set_password("alice", PASSWORD, text)
    server = serve(text)
    established, old = logged_in(server), authenticator_of(server)
    set_password("alice", "new", text)
    server.process.send_signal(signal.SIGHUP)
    server.has_logged("reloaded")
    same(FAILED, log_in(connect(server)).error_code)
    same(ALICE, user_of(established))
    established.close()
    eventually(lambda: has_exited(old))
    (FILES / "reloaded").write_text("damaged\n")
    server.process.send_signal(signal.SIGHUP)
    server.has_logged("reloaded:1: ")
    same(ALICE, user_of(logged_in(server, "PLAIN", "alice", "new")))


def refusal(text, status):
    return weir("serve", "-F", settings_file(text), "--listen", f"{HOST}:9094", status=status)


def test_files_that_others_can_read_or_change_are_refused():
    for name, mode, advice in (
        ("server.key", 0o640, "chmod 600"),
        ("passwords", 0o604, "chmod 600"),
        ("server.pem", 0o666, "chmod go-w"),
    ):
        with cleanup:
            cleanup.callback((FILES / name).chmod, 0o600)
            (FILES / name).chmod(mode)
            has(refusal(TLS + SASL, 1), name, advice)
    has(refusal(TLS.replace("server.key", "alice.key") + SASL, 1), "alice.key", "mismatch")


def test_no_client_is_root_and_no_password_is_in_the_clear():
    text = f"Anonymous=root\n{TLS}{SASL}eve=0\n{CERTIFICATES}mallory=root\n"
    same(3, refusal(text, 2).count("cannot be root"))
    has(refusal(SASL, 2), "needs TLS")


run_tests(globals())
