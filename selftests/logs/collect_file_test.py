#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""weir collect file. WEIR_SEED and WEIR_STEPS give other and longer runs of the random rotations.

Every *.log in the directory $WEIR_LOGS is tried too.
"""

import gzip
import os
import random
import resource
import shutil
import time
from pathlib import Path

from harness import metric, records, restart, run_tests, said, start, topic, values, write
from tap import eventually, has, run, same, weir


def append(path, text):
    with open(path, "ab") as file:
        file.write(text.encode() if isinstance(text, str) else text)


def numbered(first, end):
    return "".join(f"line {number} {'.' * (number % 90)}\n" for number in range(first, end))


def lines_of(text):
    return text.encode().splitlines()


def collect(name, *arguments, **options):
    weir("collect", "file", name, *arguments, **options)
    return values(name)


def notices(name):
    return records(name, "--where", "weir.cause = 'rotated'")


def test_it_says_what_it_could_not_collect():
    def news(*globs):
        before = len(said())
        same(0, start("collect", "file", name, *globs).wait())
        return said()[before:]

    name = topic()
    append("a.log", "one\nunfinished")
    has(news("a.log", "typo"), "a.log waits for its newline", "/typo")
    has(weir("collect", "file", name, "other*", status=1), "no file matches")
    append("a.log", "\nlost\n")
    Path("a.log.1.gz").write_bytes(gzip.compress(Path("a.log").read_bytes()))
    os.remove("a.log")
    append("a.log", "new\n")
    has(news("a.log"), "any lines after its byte 4 are lost")
    same("", news("a.log"))
    same(["one", "rotated", "new"], [r["headers"].get("weir.cause", r["value"]) for r in records(name)])
    notice = records(name, "-t", "a.log")[1]
    same("0", notice["headers"]["weir.dropped"])
    has(notice["value"], "a.log went", "after its byte 4")
    os.truncate("a.log", 0)
    has(news("a.log"), "a.log was truncated")
    same("", news("a.log"))
    same(2, len(notices(name)))


def test_a_file_that_was_rotated_or_compressed_goes_with_no_notice():
    name = topic()
    append("a.log", "one\n")
    collect(name, "a.log*")
    rename("a.log")
    Path("a.log-20250301.gz").write_bytes(gzip.compress(b"packed\n"))
    collect(name, "a.log*")
    os.remove("a.log.1")
    os.remove("a.log-20250301.gz")
    same([b"one"], collect(name, "a.log*"))


def test_notices_that_overfill_a_transaction_are_summed_up():
    name, directory = topic("--size", "512K", "--max-record", "4K"), Path(*["d" * 250] * 4)
    directory.mkdir(parents=True)
    for number in range(200):
        append(directory / str(number), "")
    collect(name, directory / "*")
    for path in directory.iterdir():
        path.unlink()
    append(directory / "new", "new\n")
    same(b"new", collect(name, directory / "*")[-1])
    *named, rest = notices(name)
    has(rest["value"], f" {200 - len(named)} more files")


def test_a_joined_record_ends_at_1_mib():
    name, text = topic("--max-record", "4M"), "x\n" + (" " + "y" * 1022 + "\n") * 1100
    append("a.log", text)
    same(lines_of(text), collect(name, "a.log", "--multiline", "indent"))
    same([True, True], [len(record["value"]) <= 1 << 20 for record in records(name)])


def shift(path):
    """Make room for path.1, as logrotate does."""
    for old in sorted(Path().glob(f"{path}.*"), key=lambda p: -int(p.suffix[1:])):
        old.rename(f"{path}.{int(old.suffix[1:]) + 1}")


def rename(path):
    shift(path)
    os.rename(path, f"{path}.1")
    append(path, "")


def copytruncate(path):
    shift(path)
    shutil.copy(path, f"{path}.1")
    os.truncate(path, 0)


def test_lines_as_people_save_them():
    name = topic("--preset", "log", "--max-record", "4K")
    long = "é".encode() * 700000
    append("a.log", b"\xef\xbb\xbfbom\r\n\xff\xfe\x00\n\n" + long + b"\r\nlone\rcr\nunfini")
    Path("b.log").write_bytes(gzip.compress(b"packed\n"))
    expected = [b"bom", b"\xff\xfe\x00", b"", long, b"lone\rcr"]
    same(expected, collect(name, "*.log"))
    same(expected, collect(name, "./*.log", "a.*"))
    append("a.log", "shed\n")
    same([*expected, b"unfinished"], collect(name, os.getcwd() + "/*.log"))
    same({os.path.abspath("a.log")}, {r["headers"]["path"] for r in records(name)})
    same(6, len(records(name, "-t", "a.log")))
    Path("c.log").write_text("wide\n", encoding="utf-16")
    has(weir("collect", "file", name, "c.log", status=1), "c.log: it is UTF-16")
    has(weir("collect", "file", topic(), "none", status=1), "no file matches")


def test_real_logs():
    for path in [Path(__file__), *Path(os.environ.get("WEIR_LOGS", "/none")).glob("*.log")]:
        whole = path.read_bytes().rpartition(b"\n")[0]
        same([line.removesuffix(b"\r") for line in whole.split(b"\n")], collect(topic(), path))


def test_rotations_while_it_does_not_run():
    for rotate in rename, copytruncate:
        for glob in "", "*":
            name, path = topic(), f"{rotate.__name__}{len(glob)}.log"
            append(path, numbered(0, 50))
            collect(name, path + glob)
            for first in 50, 100, 150:
                append(path, numbered(first, first + 50))
                rotate(path)
            append(path, numbered(200, 400))
            same(lines_of(numbered(0, 400)), collect(name, path + glob))
            same(lines_of(numbered(0, 400)), collect(name, path + glob))


def test_a_successor_comes_and_goes_unseen():
    name = topic()
    append("app.log", numbered(0, 10))
    collect(name, "app.log")
    os.rename("app.log", "app.log.1")
    collect(name, "app.log")
    append("app.log", numbered(10, 20))
    rename("app.log")
    same(lines_of(numbered(0, 20)), collect(name, "app.log"))


def test_a_copy_is_not_read_before_the_truncation_or_after():
    name = topic()
    append("app.log", numbered(0, 30))
    shutil.copy("app.log", "app.log.1")
    append("app.log", numbered(30, 40))
    same(lines_of(numbered(0, 40)), collect(name, "app.log*"))
    Path("app.log").write_text(numbered(40, 90))
    same(lines_of(numbered(0, 90)), collect(name, "app.log*"))


def test_so_is_one_with_its_number_before_the_extension():
    name = topic()
    append("app.log", numbered(0, 30))
    collect(name, "*.log")
    shutil.copy("app.log", "app-20250301.log")
    same(lines_of(numbered(0, 30)), collect(name, "*.log"))
    Path("app.log").write_text(numbered(30, 35))
    same(lines_of(numbered(0, 35)), collect(name, "*.log"))


def test_an_empty_file_is_written_and_truncated_unseen():
    name = topic()
    append("app.log", "")
    collect(name, "app.log")
    time.sleep(0.02)
    append("app.log", numbered(0, 30))
    copytruncate("app.log")
    same(lines_of(numbered(0, 30)), collect(name, "app.log"))


def test_logs_with_one_banner_keep_their_own_paths():
    name = topic()
    for log in "ab":
        append(f"{log}.log", "banner\n")
    collect(name, "*.log")
    for log in "ba":
        append(f"{log}.log", f"{log}\n")
        copytruncate(f"{log}.log")
    collect(name, "*.log")
    got = sorted((Path(r["headers"]["path"]).stem, r["value"]) for r in records(name))
    same([("a", "a"), ("a", "banner"), ("b", "b"), ("b", "banner")], got)


def test_new_files_that_look_like_old_ones_are_read():
    name = topic()
    for count in 1, 2, 3:
        Path("app.log").unlink(missing_ok=True)
        time.sleep(0.02)
        append("app.log", "started\n")
        same(count, collect(name, "*.log").count(b"started"))
    append("twin.log", "started\n")
    same((4, 2), (collect(name, "*.log").count(b"started"), len(notices(name))))


def test_a_file_that_an_editor_saved_is_not():
    name = topic()
    append("app.log", numbered(0, 100))
    collect(name, "app.log")
    append("new", numbered(0, 101))
    os.rename("new", "app.log")
    same(lines_of(numbered(0, 101)), collect(name, "app.log"))


def test_a_writer_without_append_leaves_a_hole():
    name = topic()
    with open("app.log", "wb", 0) as log:
        log.write(numbered(0, 100).encode())
        collect(name, "app.log")
        os.truncate("app.log", 0)
        log.write(numbered(100, 110).encode())
    expected = lines_of(numbered(0, 110))
    got = collect(name, "app.log")
    has(got[100], b"was truncated")
    expected.insert(100, got[100])
    same(expected, got)
    os.truncate("app.log", 1 << 40)
    append("app.log", numbered(110, 120))
    same(expected + lines_of(numbered(110, 120)), collect(name, "app.log"))


def test_a_deleted_file_is_read_to_its_writers_end_and_let_go():
    name = topic()
    with open("app.log", "wb", 0) as log:
        log.write(b"first\n")
        collector = start("collect", "file", name, "app.log", "-f")
        eventually(lambda: values(name) == [b"first"])
        os.unlink("app.log")
        log.write(b"second\nthi")
        eventually(lambda: values(name) == [b"first", b"second"])
        log.write(b"rd")
    eventually(lambda: values(name) == [b"first", b"second", b"third"])
    descriptors = Path(f"/proc/{collector.pid}/fd")
    eventually(lambda: "app.log" not in run("sh", "-c", f"ls -l {descriptors} || :"))


def test_stack_traces():
    trace = "Exception: x\n\tat a\r\n\tat b\nCaused by: y\n  at c"
    append("java.log", f"one\n{trace}\ntwo\n")
    name = topic()
    weir("collect", "file", name, "java.log", "--multiline", "indent")
    same(["one", trace.replace("\r", ""), "two"], [r["value"] for r in records(name)])

    name = topic()
    append("py.log", "10:00 a\n10:01 Traceback\n  File x\n")
    start("collect", "file", name, "py.log", "-f", "--multiline", r"^\d\d:")
    append("py.log", "\nValueError\n")
    expected = ["10:00 a", "10:01 Traceback\n  File x\n\nValueError"]
    eventually(lambda: [r["value"] for r in records(name)] == expected)


def test_a_thousand_files_with_few_descriptors():
    name = topic("--preset", "log", "--partitions", "3")
    for turn in "ab":
        for number in range(1000):
            append(f"{number}.log", f"{number}{turn}\n")
        limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        got = collect(name, "*.log", preexec_fn=limit)
    same(sorted(f"{number}{turn}".encode() for number in range(1000) for turn in "ab"), sorted(got))
    same((1000, 2000), (metric("collect_files", name), metric("collect_lines_total", name)))


def test_many_files_with_like_names_are_rotated_at_once():
    name, expected = topic(), []
    paths = [Path(f"{directory}/log{number}") for number in range(1, 120) for directory in "ab"]
    for directory in "ab":
        os.mkdir(directory)
    for turn in range(3):
        for number, path in enumerate(paths):
            if turn:
                expected.append(f"{path} before {turn}".encode())
                append(path, expected[-1] + b"\n")
                if number % 3:
                    shutil.copy(path, f"{path}.{turn}")
                    os.truncate(path, 0)
                else:
                    path.rename(f"{path}-{turn}")
            expected.append(f"{path} after {turn}".encode())
            append(path, expected[-1] + b"\n")
        same(sorted(expected), sorted(collect(name, "?/log?", "?/log?[0-9]", "?/log?[0-9][0-9]")))


def test_a_small_ring_and_a_rate_cost_no_line():
    append("app.log", numbered(0, 20000))
    name = topic("--size", "512K", "--when-full", "block", "--hold-for", "g")
    with open("out", "w") as out:
        start("consume", name, "-g", "g", "-f", stdout=out)
    weir("collect", "file", name, "app.log")
    eventually(lambda: Path("out").read_text() == numbered(0, 20000))

    name = topic("--preset", "log", "--rate", "10000/s")
    collect(name, "app.log")
    append("app.log", "last\n")
    same(lines_of(numbered(0, 20000) + "last"), collect(name, "app.log"))


def test_another_users_link_is_not_followed():
    name = topic()
    append("secret", "password\n")
    os.symlink("secret", "theirs.log")
    os.lchown("theirs.log", 65534, 65534)
    has(weir("collect", "file", name, "theirs.log", status=1), "a link that its owner")
    os.symlink(".", "logs")
    os.lchown("logs", 65534, 65534)
    os.symlink("theirs.log", "indirect.log")
    for path in "logs/secret", "indirect.log":
        has(weir("collect", "file", name, path, status=1), "a link that its owner")
    os.symlink("secret", "roots.log")
    same([b"password"], collect(name, "roots.log"))


def test_a_second_collector_replaces_the_first():
    name = topic()
    append("app.log", "a\n")
    first = start("collect", "file", name, "app.log", "-f")
    eventually(lambda: values(name) == [b"a"])
    collect(name, "app.log")
    append("app.log", "b\n")
    same(1, first.wait())
    has(said(), "has taken over")
    same([b"a", b"b"], collect(name, "app.log"))


def test_a_topic_that_is_made_again_starts_afresh():
    name = topic()
    append("app.log", "a\n")
    collect(name, "app.log")
    weir("delete", name)
    weir("create", name, "--storage", "memory", "--size", "1M")
    same([b"a"], collect(name, "app.log"))
    same([b"a"], collect(name, "app.log"))
    weir("delete", name)
    weir("create", name, "--size", "1M")
    write(name, "own\n")
    same([b"own", b"a"], collect(name, "app.log"))


def test_random_rotations_kills_and_restarts():
    chance = random.Random(int(os.environ.get("WEIR_SEED", "1")))
    for glob in "narrow.log", "wide.log*":
        name, path, count = topic(), glob.rstrip("*"), 1
        append(path, numbered(0, 1))
        collector = start("collect", "file", name, glob, "-f")
        eventually(lambda name=name: values(name))
        for _ in range(int(os.environ.get("WEIR_STEPS", "50"))):
            text = numbered(count, count := count + chance.randrange(1, 200))
            cut = chance.randrange(len(text))
            append(path, text[:cut])
            time.sleep(chance.random() / 10)
            append(path, text[cut:])
            step = chance.randrange(20)
            if step < 6:
                chance.choice([rename, copytruncate])(path)
            elif step < 9:
                collector.kill()
                collector.wait()
                collector = start("collect", "file", name, glob, "-f")
            elif step == 9:
                restart()
        collector.kill()
        collector.wait()
        got, expected = collect(name, glob), lines_of(numbered(0, count))
        same([], sorted(set(expected) ^ set(got)))
        same(len(expected), len(got))


run_tests(globals())
