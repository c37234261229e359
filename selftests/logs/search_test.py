#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""weir logs, consume -n, and the filters that came with them. WEIR_SEED gives other random lines."""

import datetime
import json
import os
import pty
import random
import subprocess
from pathlib import Path

from harness import records, restart, run_tests, said, start, topic, write
from tap import cleanup, eventually, has, run, same, weir

START = 1_700_000_000


def cat(*arguments, **options):
    return weir("logs", "-o", "cat", *arguments, **options).splitlines()


def produce(name, objects):
    weir("produce", name, "--json", input="".join(json.dumps(o) + "\n" for o in objects))


def at(second):
    return datetime.datetime.fromtimestamp(START + second, datetime.UTC).isoformat()


def write_as(unit, name, text):
    cgroup = Path("/sys/fs/cgroup/system.slice", unit)
    cgroup.mkdir(parents=True, exist_ok=True)
    run("sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; printf %s "$0" >/dev/weir/{name}', text)


def test_a_prefix_is_the_severity_only_on_a_log_topic():
    text = "<3>bad\n<7>chatter\n<8>none\nplain\n<003>padded\n<4>\n<3\n"
    log, plain = topic(), topic("--at-end", "eof")
    for name in log, plain:
        write(name, text)
        same(text, Path("/dev/weir", name).read_text())
    same(["bad", "padded"], cat(log, "-p", "err"))
    same(["bad", "<8>none", "plain", "padded", "", "<3"], cat(log, "-p", "info"))
    same(["chatter"], cat(log, "-p", "7..debug"))
    same([3, 7, None, None, 3, 4, None], [r.get("severity") for r in records(log)])
    same("<3>bad\n<003>padded\n", weir("consume", log, "--where", "severity <= 'err'"))
    has(weir("logs", log, "-g", "^bad"), "] err: bad\n")
    same([], cat(plain, "-p", "err"))
    same("", weir("consume", plain, "--where", "severity <= 3"))


def test_units_and_programs():
    name = topic()
    for unit in "web.service", "web@2.service", "db.service":
        write_as(unit, name, f"from {unit}\n")
    produce(name, [{"value": "tagged", "headers": {"application": "cron", "UNIT": "db.service"}}])
    same(["from web.service"], cat(name, "-u", "web"))
    same(["from web.service", "from web@2.service"], cat(name, "-u", "web*"))
    same(["from web@2.service", "from db.service"], cat(name, "-u", "db.service", "-u", "web@2"))
    same(3, len(cat(name, "-u", "system.slice")))
    same(["tagged"], cat(name, "-t", "cron"))
    same(3, len(cat(name, "-t", "sh")))
    same([], cat(name, "-u", "db", "-t", "cron"))
    complete = Path(__file__).parent.parent / "cli" / "complete.sh"
    script = f". {complete}; completions logs -u web; completions logs -n -f {name}"
    same(f"web.service web@2.service\n{name}\n", run("bash", "-c", script))


def test_grep_has_journalctls_case_and_status():
    name = topic()
    write(name, b"Disk full\ndisk \xff ok\n\xc3\x89clair\n")
    same(2, len(records(name, "-g", "disk")))
    same(["Disk full"], cat(name, "-g", "Disk"))
    same(1, len(records(name, "-g", "disk.*", "--case-sensitive")))
    same(1, len(records(name, "-g", "ok$")))
    same(["Éclair"], cat(name, "-g", "^éc"))
    weir("logs", name, "-g", "nothing", status=1)
    has(weir("logs", name, "-g", "a(", status=2), "-g, column 3: missing closing parenthesis")


def test_topics_merge_by_the_time_of_the_event():
    first, second = topic("--partitions", "2"), topic()
    lines = [{"value": str(i), "event_time": at(i), "partition": i % 2} for i in range(6000)]
    produce(first, [line for line in lines if int(line["value"]) % 3])
    produce(second, [line | {"partition": 0} for line in lines[::3]])
    every = [str(i) for i in range(6000)]
    same(every, cat(first, second))
    same(every[::-1], cat(first, second, "-r"))
    same(every[-10:], cat(first, second, "-n"))
    same(every[-700:], cat("-n", "700", first, second))
    same(every[:-4:-1], cat(first, second, "-rn3"))
    same(every[:3], cat(first, second, "-n", "+3"))
    span = "--since", at(2000), "--until", at(2500)
    same(every[2000:2501], cat(first, second, *span))
    same(every[2500:1999:-1], cat(first, second, "-r", *span))
    same(every[2498:2501], cat(first, second, "-n", "3", *span))


def test_the_last_lines_are_those_of_a_full_read():
    """Two writers' long lines are split into pieces, which lie among each other's."""
    chance = random.Random(int(os.environ.get("WEIR_SEED", "1")))
    name = topic("--max-record", "64")
    script = "import sys\nfor part in sys.stdin: open(1, 'wb', 0, closefd=False).write(eval(part))"
    parts = [[], []]
    for number in range(1500):
        length = 30000 if number == 1400 else chance.choice([0, 0, 0, 0, 0, 100, 500])
        parts[number % 2].append(f"{number} {chance.choice('ab')}{'.' * length}\n".encode())
    with open(f"/dev/weir/{name}", "wb") as node:
        writers = [
            subprocess.Popen(["python3", "-Sc", script], stdin=subprocess.PIPE, stdout=node)
            for _ in parts
        ]
    for pair in zip(*parts):
        for writer, part in zip(writers, pair):
            os.write(writer.stdin.fileno(), f"{part[:70]!r}\n{part[70:]!r}\n".encode())
    for writer in writers:
        writer.communicate()
    every = cat(name)
    same(sorted(part.decode()[:-1] for part in parts[0] + parts[1]), sorted(every))
    same(every[::-1], cat(name, "-r"))
    wanted = [line for line in every if " a" in line]
    for count in 0, 1, 77, 600, 5000:
        same(every[max(len(every) - count, 0) :], cat(name, "-n", count))
        got = weir("consume", name, "-n", count, "--where", "value CONTAINS ' a'")
        same(wanted[max(len(wanted) - count, 0) :], got.splitlines())


def test_the_last_lines_cost_no_more_in_a_long_history():
    quiet, busy = topic(), topic()
    write(quiet, "old\n" * 300000)
    write(busy, "old\n" * 300000 + "new\n" * 5)
    for command in ["logs", "-g", "new", "-o", "cat"], ["consume", "--where", "value = 'new'"]:
        same("new\n" * 5, run("strace", "-o", "calls", "weir", *command, "-n", "5", quiet, busy))
        # All of a topic takes over a hundred fetches.
        assert Path("calls").read_text().count("ioctl(") < 70, Path("calls").read_text()


def test_json_nests_up_to_128_deep():
    name = topic()
    write(name, "".join('{"a":1,"b":' + "[" * depth + "]" * depth + "}\n" for depth in (127, 128)))
    same([0], [record["offset"] for record in records(name, "--where", "json.a = 1")])


def test_where_reads_json_and_patterns():
    name = topic()
    lines = [
        '{"http": {"status": 503, "path": "/a\\u00e9\\n"}, "id": 18446744073709551615}',
        '<3>{"http": {"status": 200}, "ok": true, "odd key": [0, {"x": null}, "z"]}',
        '{"http": {"status": 503}} trailing',
        '{"http": {"status": 1}, "http": 2}',
        "[" * 5000,
        "50% off_é",
    ]
    write(name, "\n".join(lines) + "\n")
    for sql, offsets in {
        "json.http.status >= 500": [0],
        "json.http.status IS NULL": [2, 3, 4, 5],
        "json.id > 18446744073709551614": [0],
        "json.http.path = '/aé\n'": [0],
        "json.ok = TRUE AND json.\"odd key\".2 = 'z' AND json.\"odd key\".1.x IS NULL": [1],
        "json.http.path LIKE '/a__'": [0],
        "value LIKE '50!% off!__' ESCAPE '!'": [5],
        "value NOT LIKE '%status%'": [4, 5],
        "value LIKE '%[%[%[%[%[%[%[%x'": [],
        "value REGEXP '^\\d+% .{5}$'": [5],
        "like IS NULL AND size < 12": [5],
    }.items():
        same((sql, offsets), (sql, [r["offset"] for r in records(name, "--where", sql)]))
    has(weir("logs", name, "--where", "value REGEXP 'a''['", status=2), "column 19")


def test_count_by():
    name = topic()
    write_as("loud.service", name, '<3>{"user": "a\\u001b"}\n' * 3)
    write_as("shy.service", name, '{"user": "b"}\nplain\n')

    def counts(*arguments):
        return weir("logs", name, "--count-by", *arguments).split()

    same(["3", "loud.service", "2", "shy.service"], counts("unit"))
    same(["3", "a\\x1b", "1", "b", "1", "-"], counts("json.user"))
    same(["3", "err", "2", "info"], counts("severity"))
    same(["2", "0"], counts("uid", "-u", "shy"))
    same([{"value": name, "count": 5}], records(name, "--count-by", "topic"))
    has(weir("logs", "--count-by", "1", status=2), "--count-by takes one field")


def test_with_no_topic_it_reads_what_the_user_may():
    write(topic("--mode", "0644"), "public\n")
    write(topic(), "secret\n")
    same(["public", "secret"], cat())
    Path("weir").write_bytes(Path(run("sh", "-c", "command -v weir").strip()).read_bytes())
    os.chmod("weir", 0o755)
    said = run("sh", "-c", "./weir logs -o cat 2>&1", uid=65534)
    same("public\n", said)


def test_a_terminal_gets_a_pager_colour_and_no_control_characters():
    name = topic()
    write(name, "<3>bad \x1b[2J\n")
    terminal, other_end = pty.openpty()
    cleanup.callback(os.close, terminal)
    cleanup.callback(os.close, other_end)
    environment = os.environ | {"PAGER": "cat >paged", "TERM": "xterm"}
    subprocess.run(["weir", "logs", name], stdout=other_end, env=environment, check=True)
    has(Path("paged").read_text(), "\x1b[31merr: bad \\x1b[2J")


def test_follow_goes_on_through_a_restart_and_new_topics():
    name = topic()
    write(name, "".join(f"{i}\n" for i in range(20)))
    with open("out", "w") as out:
        start("logs", "-f", "-o", "cat", stdout=out)
    expected = [str(i) for i in range(10, 20)]

    def shows(*more):
        expected.extend(more)
        eventually(lambda: Path("out").read_text().split() == expected)

    shows()
    write(name, "live\n")
    shows("live")
    write(topic(), "fresh\n")
    shows("fresh")
    restart()
    write(name, "after\n")
    shows("after")


def test_followers_that_start_during_a_stop_wait_for_its_end():
    name, children = topic(), []
    Path("a.log").write_text("line\n")
    commands = [
        ("logs", name, "-f", "-o", "cat"),
        ("ship", name, "-f", "-g", "g", "--", "cat"),
        ("collect", "file", name, "-f", "a.log"),
    ]

    def start_all():
        for command in commands * 2:
            with open(command[0], "a") as out:
                children.append(start(*command, stdout=out))
        eventually(lambda: said().count("waiting for 'weir start'") == 6)
        for child in children[:3]:
            child.terminate()
            same(0, child.wait())
        has(weir("logs", name, status=1), "weir start")

    restart(start_all)
    eventually(lambda: all("line" in Path(out).read_text() for out in ["logs", "ship"]))
    same(6, len(said().splitlines()))
    for command in commands:
        has(weir(*["missing" if word == name else word for word in command], status=1), "no such topic")


def test_a_follower_that_cannot_see_a_start_ends_at_the_stop():
    name = topic()
    write(name, "line\n")
    command = ["unshare", "--net", "weir", "logs", name, "-f", "-o", "cat"]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    cleanup.callback(child.kill)
    write(name, "live\n")
    same(["line\n", "live\n"], [child.stdout.readline(), child.stdout.readline()])
    write(name, "later\n")
    same("later\n", child.stdout.readline())
    restart()
    has(child.communicate(timeout=60)[1], "network namespace")
    same(1, child.returncode)


run_tests(globals())
