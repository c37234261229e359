#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""weir ship. ship_host.sh runs this in a guest, with OpenTelemetry's own decoder."""

import json
import os
import ssl
import threading
import time
from pathlib import Path

from harness import metric, records, restart, run_tests, said, start, topic, write
from receiver import partial_success, receiver
from tap import cleanup, eventually, has, run, same, weir

OK = 200, {}, b""


class Receiver:
    """judge(records) may give another answer than OK."""

    def __init__(self, judge=lambda records: OK, port=0, tls=None):
        self.judge, self.records, self.requests, self.times = judge, [], [], []
        server = receiver(port, self.answer)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        cleanup.callback(server.server_close)
        cleanup.callback(server.shutdown)

    def answer(self, request, records):
        self.requests.append(request)
        self.times.append(time.monotonic())
        answer = self.judge(records)
        if answer[0] == 200:
            self.records += records
        return answer

    def bodies(self):
        return [record["body"] for record in self.records]


def filled(count, *settings):
    name = topic(*settings)
    write(name, "".join(f"{number}\n" for number in range(count)))
    return name, [str(number) for number in range(count)]


def ship(name, sink, *more, **options):
    return weir("ship", name, "-g", name, "--otlp", sink.url, *more, **options)


def kept(name):
    return records("__weir_refused.0", "--where", f"weir.group = '{name}'")


def test_fields_map_to_opentelemetrys():
    name, sink = topic("--preset", "log", "--max-record", "1K"), Receiver()
    cgroup = Path("/sys/fs/cgroup/system.slice/web.service")
    cgroup.mkdir(parents=True, exist_ok=True)
    script = f"echo $$ >{cgroup}/cgroup.procs; echo $$; echo '<3>bad' >/dev/weir/{name}"
    pid = int(run("sh", "-c", script))
    write(name, b"\xff\n" + "é".encode() * 3000 + b"\n")
    headers = [["a", "1"], ["a", "2"], ["weir.topic", "lie"], ["path", "/x"], ["severity", "4"]]
    line = {"value": "v", "headers": headers, "event_time": "2020-01-01T00:00:00Z"}
    weir("produce", name, "--json", input=json.dumps(line))
    ship(name, sink)
    same(["bad", b"\xff", "é" * 3000, "v"], sink.bodies())
    first, second, _, last = sink.records
    same([[17, "err"], [0, ""], [13, "warning"]], [r["severity"] for r in (first, second, last)])
    resource = {"service.name": "web", "systemd.unit": "web.service", "process.pid": pid}
    resource |= {"process.real_user.id": 0, "weir.sender.attested": True}
    same(resource, {key: first["resource"][key] for key in resource})
    assert abs(first["time"] - time.time_ns()) < 60e9 and last["observed"] >= first["observed"]
    same(1577836800 * 10**9, last["time"])
    wanted = {"a": "2", "weir.topic": name, "header.weir.topic": "lie", "log.file.path": "/x"}
    same(wanted, {key: last["attributes"][key] for key in wanted})
    same(("/v1/logs", "gzip"), (sink.requests[0].path, sink.requests[0].headers["Content-Encoding"]))
    ship(name, sink)
    same((1, 4), (len(sink.requests), metric("ship_lines_total", name)))


def test_tls_and_headers_from_a_file():
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x"
    run("sh", "-c", command + " -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert", "key")
    (name, lines), sink = filled(3), Receiver(tls=tls)
    has(ship(name, sink, status=1), "certificate")
    Path("headers").write_bytes(b"Authorization Bearer hunter2\n")
    said = ship(name, sink, "-F", "headers", status=2)
    assert "line 1" in said and "hunter2" not in said, said
    Path("headers").write_bytes(b"\xef\xbb\xbf# A note\r\n\r\nAuthorization: Bearer x \r\nA: b")
    ship(name, sink, "-F", "headers", "--ca", "cert")
    same(lines, sink.bodies())
    same(["Bearer x", "b"], [sink.requests[0].headers[key] for key in ("Authorization", "A")])


def test_only_the_specs_statuses_are_retried_and_no_sooner_than_asked():
    for status in 502, 503, 504, 429:
        answers = [OK, (status, {"Retry-After": 2} if status == 429 else {}, b"")]
        (name, lines), sink = filled(3), Receiver(lambda _, answers=answers: answers.pop())
        ship(name, sink)
        same(lines, sink.bodies())
    assert sink.times[1] - sink.times[0] >= 2
    name, lines = filled(3)
    page = 200, {"Content-Type": "text/html"}, b"<p>Sign in"
    for answer in (401, {}, b""), (404, {}, b""), (302, {"Location": "/"}, b""), page:
        sink = Receiver(lambda _, answer=answer: answer)
        has(ship(name, sink, "-f", status=1), "Nothing of this batch is committed")
        same(1, len(sink.requests))
    for status in 400, 500:
        sink = Receiver(lambda _, status=status: (status, {}, b""))
        has(ship(name, sink, status=1), f"HTTP status {status}")
    ship(name, sink := Receiver())
    same(lines, sink.bodies())


def test_a_refused_line_is_kept_and_blocks_no_other():
    for status in 400, 500:
        refusal = status, {}, b"\x12\x03no!"
        name, lines = filled(20)
        sink = Receiver(lambda got, no=refusal: no if any(r["body"] == "7" for r in got) else OK)
        ship(name, sink)
        same(lines[:7] + lines[8:], sink.bodies())
        reasons = [(r["value"], r["headers"]["weir.reason"]) for r in kept(name)]
        same([("7", f"HTTP status {status}: no!")], reasons)
        same(1, metric("ship_refused_lines_total", name))


def test_a_batch_that_is_too_large_is_halved():
    (name, lines), sink = filled(100), Receiver(lambda got: (413, {}, b"") if got[30:] else OK)
    ship(name, sink)
    same(lines, sink.bodies())


def test_a_partial_success_is_not_sent_again():
    (name, lines), sink = filled(4), Receiver(lambda _: (200, {}, partial_success(1, "too old")))
    ship(name, sink)
    ship(name, sink)
    same(lines, sink.bodies())
    same(lines, [record["value"] for record in kept(name)])
    has(kept(name)[0]["headers"]["weir.reason"], "rejected 1 of 4 records: too old")
    same(1, metric("ship_refused_lines_total", name))


def test_an_outage_a_kill_and_a_restart_cost_nothing():
    name, lines = filled(500)
    command = "ship", name, "-g", name, "-f", "--batch", 100, "--otlp", "http://127.0.0.1:4318"
    shipper = start(*command)
    eventually(lambda: "will try again" in said())
    shipper.kill()
    shipper = start(*command)
    sink = Receiver(port=4318)
    eventually(lambda: sink.bodies() == lines)
    same(1, metric("ship_running", name))
    restart()
    write(name, "after\n")
    eventually(lambda: "after" in sink.bodies())
    same({*lines, "after"}, set(sink.bodies()))
    shipper.terminate()
    same((0, 0), (shipper.wait(), metric("ship_running", name)))


def test_an_overrun_is_reported_downstream():
    (name, _), sink = filled(1, "--size", "256K"), Receiver()
    ship(name, sink)
    write(name, ("x" * 999 + "\n") * 1000)
    has(ship(name, sink, status=1), "overrun")
    notice = sink.records[1]
    same(("overrun", 13), (notice["attributes"]["weir.cause"], notice["severity"][0]))
    same(1000, int(notice["attributes"]["weir.dropped"]) + len(sink.records) - 2)


def test_its_limits():
    name, _ = filled(1)
    Path("headers").write_text("#" * 65537)
    has(ship(name, Receiver(), "-F", "headers", status=2), "over 64 KiB")
    has(ship(name, Receiver(lambda _: (200, {}, bytes((4 << 20) + 1))), status=1), "over 4 MiB")
    line = {"value": "v", "headers": [[f"h{number}", "x"] for number in range(1025)]}
    weir("produce", name, "--json", input=json.dumps(line))
    sink = Receiver()
    ship(name, sink)
    same(1024, sum(key.startswith("h") for key in sink.records[-1]["attributes"]))


def test_a_command_commits_with_status_0_alone():
    name, lines = filled(10)

    def to(script, *more, **options):
        command = "ship", name, "-g", name, "--batch", 4, *more, "--", "sh", "-c", script
        return weir(*command, **options)

    has(to("cat >/dev/null; exit 3", status=1), "exited with status 3")
    has(to("sleep 60", "--timeout", "200ms", status=1), "did not finish in time")
    to("[ ! -e out ] && cat >out", status=1)
    to('batch=$(cat); case $batch in *\\"value\\":\\"6\\"*) exit 65; esac; echo "$batch" >>out')
    shipped = Path("out").read_text().splitlines()
    same(lines[:6] + lines[7:], [json.loads(line)["value"] for line in shipped])
    same(["6"], [record["value"] for record in kept(name)])
    weir("ship", "*", "-g", "all", "--", "sh", "-c", "cat >all")
    assert "__weir_" not in Path("all").read_text() and os.path.getsize("all")


run_tests(globals())
