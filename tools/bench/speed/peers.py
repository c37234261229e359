# SPDX-License-Identifier: GPL-2.0
"""The peers that have a server or a runtime: fetching, building, and tuning as their docs say."""

import os
import shutil
import socket
import subprocess
import sys
import zlib
from contextlib import ExitStack
from pathlib import Path

from ends import OUT, TOP, Child, Link, Word, process, run, wait_until
from transports import Load, connect, datagram_socket, end, in_memory, on_disk

ENDS = TOP / "tools" / "bench" / "ends"
KAFKA_POM = TOP / "selftests" / "kafka" / "pom.xml"
AERON_POM = ENDS / "aeron" / "pom.xml"


def cache() -> Path:
    """As selftests/vm/common.sh has it. A guest is told by its host."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("WEIR_CACHE") or home / "weir")


def jars(pom: Path) -> str:
    place = cache() / f"bench-jars-{zlib.crc32(pom.read_bytes()):08x}"
    if not place.is_dir():
        print(f"fetching the jars of {pom.relative_to(TOP)} into {place}", file=sys.stderr)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
        run("mvn", "-B", "-q", "-f", pom, goal, f"-DoutputDirectory={place}.part")
        Path(f"{place}.part").rename(place)
    return f"{place}/*"


def aeron(stack: ExitStack, load: Load) -> Link:
    classes, place = OUT / "aeron", in_memory(stack) / "aeron"
    run("javac", "-Xlint:all", "-Werror", "-cp", jars(AERON_POM), "-d", classes,
        ENDS / "aeron" / "End.java")
    java: list[Word] = [
        "java", "--add-opens", "java.base/jdk.internal.misc=ALL-UNNAMED", "-XX:+UseParallelGC",
        "-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=300000",
        "-Dagrona.disable.bounds.checks=true", "-Daeron.pre.touch.mapped.memory=true",
        "-cp", f"{classes}:{jars(AERON_POM)}",
    ]
    # One thread that mostly sleeps, so that the cores are left to the two ends.
    settings = [
        f"-Daeron.dir={place}", "-Daeron.threading.mode=SHARED",
        "-Daeron.shared.idle.strategy=sleep-ns", "-Daeron.term.buffer.sparse.file=false",
    ]
    driver = stack.enter_context(
        process([*java, *settings, "io.aeron.driver.MediaDriver"], stdout=subprocess.DEVNULL)
    )
    wait_until((place / "cnc.dat").exists, driver, "Aeron's media driver")
    return connect(stack, load, [*java, f"-Dsize={load.size}", "End", *load.options], place, place)


def remove_shared_memory(prefix: str) -> None:
    for path in Path("/dev/shm").glob(f"{prefix}*"):
        path.unlink()


def iceoryx2(stack: ExitStack, load: Load) -> Link:
    # Built from a copy, so that no lock file appears in the source.
    source = cache() / "bench-iceoryx2"
    shutil.copytree(ENDS / "iceoryx2", source, dirs_exist_ok=True)
    run("cargo", "build", "--quiet", "--release", cwd=source)
    program = source / "target" / "release" / "end-iceoryx2"
    prefix = f"weir-bench-{os.getpid()}-"
    stack.callback(remove_shared_memory, prefix)
    command: list[Word] = [program, "buffer=16384", f"prefix={prefix}", *load.options]
    return connect(stack, load, command, in_memory(stack))


def log_sender(stack: ExitStack, load: Load, path: Path, *options: str) -> Child:
    client = datagram_socket(stack, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    client.connect(str(path))
    command = end("descriptor", load, f"to={client.fileno()}", *options)
    return Child(stack, command, [client.fileno()])


def with_long_queues(script: str, *arguments: Word) -> list[Word]:
    """In namespaces of its own, where a socket's queue is as long as systemd would make it."""
    setup = "echo 512 >/proc/sys/net/unix/max_dgram_qlen"
    return ["unshare", "--mount", "--net", "sh", "-ec", f"{setup}\n{script}", "sh", *arguments]


def journald(stack: ExitStack, load: Load) -> Link:
    logs, runtime = on_disk(stack), in_memory(stack)
    (logs / "journal").mkdir()
    (runtime / "systemd" / "journald.conf.d").mkdir(parents=True)
    (runtime / "systemd" / "journald.conf.d" / "zz-bench.conf").write_text(
        "[Journal]\nStorage=persistent\nRateLimitIntervalSec=0\nRateLimitBurst=0\n"
        "SyncIntervalSec=1\nCompress=no\nSeal=no\nSplitMode=none\nReadKMsg=no\nAudit=\n"
        "ForwardToSyslog=no\nForwardToWall=no\nSystemMaxUse=1G\nSystemMaxFileSize=128M\n"
    )
    (runtime / "machine-id").write_text(os.urandom(16).hex() + "\n")
    script = """
        mount --bind "$2/machine-id" /etc/machine-id
        mount --bind "$1" /var/log
        mount --bind "$2" /run
        mkdir /run/systemd/journal
        touch /run/systemd/journal/flushed
        exec /lib/systemd/systemd-journald"""
    server = stack.enter_context(process(with_long_queues(script, logs, runtime)))
    wait_until(lambda: any(logs.glob("journal/*/system.journal")), server, "journald")
    (directory,) = logs.glob("journal/*")
    receiver = Child(stack, end("journal", load, f"from={directory}"))
    address = runtime / "systemd" / "journal" / "socket"
    return Link([log_sender(stack, load, address, "prefix=MESSAGE=", "newline=1")], [receiver])


def rsyslog(stack: ExitStack, load: Load) -> Link:
    place = on_disk(stack)
    (place / "log").touch()
    (place / "conf").write_text(f"""
        global(parser.escapeControlCharactersOnReceive="off" maxMessageSize="8k")
        main_queue(queue.type="FixedArray" queue.size="200000" queue.dequeueBatchSize="4096"
            queue.workerThreads="1")
        module(load="imuxsock" SysSock.Use="off")
        input(type="imuxsock" Socket="{place}/socket" FlowControl="on" RateLimit.Interval="0"
            UseSysTimeStamp="off" IgnoreTimestamp="on" ruleset="bench")
        template(name="bare" type="string" string="%msg:2:$%\\n")
        ruleset(name="bench") {{
            action(type="omfile" file="{place}/log" template="bare" ioBufferSize="256k")
        }}
    """)
    script = 'exec rsyslogd -n -i "$1/pid" -f "$1/conf"'
    server = stack.enter_context(process(with_long_queues(script, place)))
    wait_until((place / "socket").exists, server, "rsyslogd")
    fd = stack.enter_context((place / "log").open("rb")).fileno()
    receiver = Child(stack, end("descriptor", load, f"from={fd}", "newline=1"), [fd])
    return Link([log_sender(stack, load, place / "socket", "prefix=<14>bench: ")], [receiver])


def redis(stack: ExitStack, load: Load) -> Link:
    place = on_disk(stack)
    settings: list[Word] = [
        "--port", "0", "--unixsocket", place / "socket", "--dir", place, "--save", "",
        "--appendonly", "yes", "--appendfsync", "everysec", "--auto-aof-rewrite-percentage", "0",
    ]
    server = stack.enter_context(process(["redis-server", *settings], stdout=subprocess.DEVNULL))
    wait_until((place / "socket").exists, server, "Redis")
    return connect(stack, load, end("redis", load), place / "socket")


def free_ports() -> tuple[int, int]:
    anywhere = "127.0.0.1", 0
    with socket.create_server(anywhere) as one, socket.create_server(anywhere) as other:
        return one.getsockname()[1], other.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def prepare_kafka(stack: ExitStack, synced: bool = False) -> tuple[list[Word], int]:
    """Gives the command that starts a new broker, and its port."""
    place = on_disk(stack)
    port, controller_port = free_ports()
    # Like weir's disk topic, it keeps little. Unless `synced` it never syncs, as Kafka advises.
    (place / "properties").write_text(f"""
        node.id=1
        process.roles=broker,controller
        log.dirs={place}/data
        controller.quorum.voters=1@127.0.0.1:{controller_port}
        controller.listener.names=CONTROLLER
        listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}
        broker.session.timeout.ms=120000
        initial.broker.registration.timeout.ms=600000
        num.network.threads=2
        num.io.threads=2
        socket.send.buffer.bytes=1048576
        socket.receive.buffer.bytes=1048576
        log.cleaner.enable=false
        log.segment.bytes=134217728
        log.retention.bytes=1073741824
        log.retention.check.interval.ms=2000
        log.initial.task.delay.ms=2000
        log.segment.delete.delay.ms=0
        log.flush.interval.messages={1 if synced else 2**63 - 1}
        offsets.topic.replication.factor=1
        transaction.state.log.replication.factor=1
        transaction.state.log.min.isr=1
        transaction.state.log.num.partitions=8
    """)
    # It looks up its own name, and a guest has nobody to ask.
    (place / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    java: list[Word] = [
        "java", f"-Djdk.net.hosts.file={place}/hosts",
        "-Xms512m", "-Xmx512m", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
        "-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        "-cp", jars(KAFKA_POM),
    ]
    run(*java, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format",
        "-c", place / "properties", "-t", f"A{os.urandom(10).hex()}A")
    return [*java, "kafka.Kafka", place / "properties"], port


def kafka(stack: ExitStack, load: Load) -> Link:
    command, port = prepare_kafka(stack)
    broker = stack.enter_context(process(command, stdout=sys.stderr))
    wait_until(lambda: is_listening(port), broker, "Kafka")
    return connect(stack, load, end("kafka", load), f"127.0.0.1:{port}")
