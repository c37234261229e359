# SPDX-License-Identifier: GPL-2.0
"""What is measured. Each scenario gives a result that report.py can show."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import logs
from ends import OUT, TOP, Figures, run
from measure import Subject, pace, running, saturate, take_turns
from places import Guest, Place
from transports import Load

Result = dict[str, Any]

SIZES = [16, 128, 1 << 10, 8 << 10, 64 << 10, 512 << 10, 4 << 20]
PROCESS_COUNTS = [1, 4, 16, 64]
PARTITION_COUNTS = [100, 1000]
BROKERS = ["gateway", "kafka"]
IDLE_CONNECTIONS = 1000
TRANSACTIONAL_PRODUCERS = 8
IPC_RING = 64 << 20
WAYS = ["direct", "staged", "write"]
PERCENTILES = ["p50", "p75", "p90", "p99", "p99.9"]

# Seconds, natively and emulated. The gateway's are for its clients to reach their full batches.
WARM_UPS: dict[str, tuple[float, float]] = {
    "aeron": (5, 5), "kafka": (30, 120), "gateway": (5, 10),
}
# The best of those that were tried: see docs/reference/performance.md.
BACKOFF = {"limit": 4000, "aeron": 400, "iceoryx2": 100, "pipe": 8000, "unix": 8000}
SMALL_RECORD_BACKOFF = BACKOFF | {"aeron": 4000}


@dataclass
class Setup:
    host: Place
    module: Place  # the host if weir is loaded there, and otherwise a guest
    lines: str


def label(place: Place, transport: str = "") -> str:
    about = place.ask("describe")
    stand_in = transport == "library" and not about["module"]
    return f"{about['label']}{', stand-in lease' if stand_in else ''}"


def prepare(place: Place, transport: str, load: Load, eager: bool = False) -> Subject:
    backoffs = SMALL_RECORD_BACKOFF if load.size <= 16 else BACKOFF
    backoff = 0 if eager or load.round_trips else backoffs.get(transport, 0)
    options = [*load.options, f"backoff={backoff}"]
    slow = label(place) == "emulated"
    warm_up = WARM_UPS.get(transport, (0.3, 1.5))[slow]
    lap = IPC_RING // load.size if transport == "direct" and load.receivers > 1 else 0
    return Subject(place, transport, replace(load, options=options), warm_up, lap)


def middle(laps: list[Figures], name: str = "rate") -> float:
    return median(lap[name] for lap in laps)


def compare(ours: Subject, theirs: Subject, seconds: float, rounds: int) -> Result:
    return summarize(ours, theirs, *saturate([ours, theirs], seconds, rounds))


def summarize(ours: Subject, theirs: Subject, own: list[Figures], other: list[Figures]) -> Result:
    ratios = sorted(a["rate"] / b["rate"] for a, b in zip(own, other))
    labels = label(ours.place, ours.transport), label(theirs.place)
    return {
        "label": labels[0] if ours.place is theirs.place else " beside ".join(labels),
        "ratio": median(ratios), "ratios": ratios, "weir": middle(own), "peer": middle(other),
    }


def natively(peer: str, load: Load, setup: Setup) -> Result:
    return compare(prepare(setup.host, "library", load), prepare(setup.host, peer, load), 0.25, 41)


def beside_prefetching_limit(load: Load, setup: Setup) -> Result:
    ahead = replace(load, options=["ahead=1"])
    ours = prepare(setup.host, "library", load)
    return compare(ours, prepare(setup.host, "limit", ahead), 0.25, 21)


def in_memory(peer: str, load: Load, setup: Setup) -> Result:
    ours = prepare(setup.module, "direct", load)
    return compare(ours, prepare(setup.module, peer, load), 0.5, 15)


def on_disk(way: str, peer: str, setup: Setup) -> Result:
    """Its laps are long enough for the flush that comes once a second."""
    return compare(prepare(setup.module, way, Load()), prepare(setup.module, peer, Load()), 2, 7)


def beside_native_kafka(setup: Setup) -> Result:
    ours = prepare(setup.module, "appended", Load())
    return compare(ours, prepare(setup.host, "kafka", Load()), 2, 7)


def beside_kafka(place: Place) -> Result:
    def subjects(option: str, warm_up: float) -> list[Subject]:
        return [
            Subject(place, name, Load(options=[option]), warm_up if name == "kafka" else 5)
            for name in BROKERS
        ]

    def rates(option: str, warm_up: float) -> Result:
        ours, theirs = subjects(option, warm_up)
        return compare(ours, theirs, 2, 3)

    first_record = [place.ask("start_broker", name) for name in BROKERS]
    pair = [prepare(place, name, Load()) for name in BROKERS]
    with running(pair):
        counts = [subject.warm(2) for subject in pair]
        own, other = take_turns(pair, counts, 7)
        result = summarize(pair[0], pair[1], own, other)
        costs = [
            place.ask("cost", subject.transport, subject.link, count)
            for subject, count in zip(pair, counts)
        ]
    synced = rates("synced=1", 5)
    # The JVM compiles what a request runs only after thousands of them.
    unbatched = rates("batch=1", pair[1].warm_up / 2)
    # So that no queue builds up in the slower of the two.
    pace_rate = max(int(min(unbatched["weir"], unbatched["peer"]) / 4), 1)
    paced = pace(subjects("linger=0", 5), pace_rate, 4, 3)
    return result | {
        "synced": synced,
        "unbatched": unbatched,
        "memory": [cost["memory"] for cost in costs],
        "cpu": [cost["cpu"] for cost in costs],
        "pace": pace_rate,
        "delays": {part: [middle(laps, part) for laps in paced] for part in ("p50", "p99")},
        "first_record": first_record,
        "idle": [place.ask("idle_connections", name, IDLE_CONNECTIONS) for name in BROKERS],
    }


def transactions(place: Place) -> Result:
    """Each record is a transaction, and both servers sync all that a commit depends on."""

    def rates(senders: int, warm_up: float) -> Result:
        load = Load(senders=senders, options=["transaction=1", "synced=1", "linger=0"])
        ours, theirs = Subject(place, "gateway", load, 5), Subject(place, "kafka", load, warm_up)
        return compare(ours, theirs, 3, 5)

    for name in BROKERS:
        place.ask("start_broker", name, True)
    warm_up = prepare(place, "kafka", Load()).warm_up
    # Several first, since they give the JVM more to compile from.
    several = rates(TRANSACTIONAL_PRODUCERS, warm_up)
    return rates(1, 5) | {"several": several}


def with_brokers(measure: Callable[[Place], Result], setup: Setup) -> Result:
    """One client against "weir serve" and Kafka. Each list has their figures in that order."""
    try:
        return measure(setup.module)
    finally:
        setup.module.ask("stop_brokers")


def sweep(
    points: list[int],
    subjects: Callable[[int], dict[str, Subject]],
    pairs: list[tuple[str, str]],
    seconds: float,
) -> Result:
    """At each point, every subject's rate, and the median ratio of each pair."""
    rates: dict[str, list[float]] = {}
    ratios: dict[str, list[float]] = {}
    for point in points:
        named = subjects(point)
        laps = dict(zip(named, saturate(list(named.values()), seconds, 3)))
        for name in named:
            rates.setdefault(name, []).append(middle(laps[name]))
        for ours, theirs in pairs:
            ratio = median(a["rate"] / b["rate"] for a, b in zip(laps[ours], laps[theirs]))
            ratios.setdefault(f"{ours} ÷ {theirs}", []).append(ratio)
    kind = label(named["direct"].place, named["direct"].transport)
    return {"label": kind, "points": points, "rates": rates, "ratios": ratios}


def sizes(place: Place, weir: str, peers: list[str], seconds: float) -> Result:
    def subjects(size: int) -> dict[str, Subject]:
        return {
            "direct": prepare(place, weir, Load(size)),
            "with checksums": prepare(place, weir, Load(size, checksums=True)),
            **{peer: prepare(place, peer, Load(size)) for peer in peers},
        }

    pairs = [*(("direct", peer) for peer in peers), ("with checksums", "direct")]
    return sweep(SIZES, subjects, pairs, seconds)


def scaling(field: str, peer: str, setup: Setup) -> Result:
    pairs = [("direct", peer), ("staged", "file")]

    def subjects(number: int) -> dict[str, Subject]:
        load = Load(senders=number) if field == "senders" else Load(receivers=number)
        return {name: prepare(setup.module, name, load) for pair in pairs for name in pair}

    return sweep(PROCESS_COUNTS, subjects, pairs, 0.7)


def many_partitions(setup: Setup) -> Result:
    """A topic has the same size whatever its partitions, so more of them have smaller segments."""
    cases = {
        "direct, in turn": ("direct", Load(settings=["--size=256M"])),
        "staged, in turn": ("staged", Load(settings=["--size=1G"])),
        "direct, one key": ("direct", Load(settings=["--size=256M"], options=["one-key=1"])),
        "sleeping round trips, one key": (
            "direct", replace(SLEEPING, settings=["--size=256M"], options=["spin=0", "one-key=1"])
        ),
    }

    def subject(transport: str, load: Load, number: int) -> Subject:
        settings = [*load.settings, "--max-record=4K", f"--partitions={number}"]
        options = [*load.options, f"partitions={number}"]
        return prepare(setup.module, transport, replace(load, settings=settings, options=options))

    result: Result = {"label": label(setup.module), "points": PARTITION_COUNTS, "cases": {}}
    for name, case in cases.items():
        subjects = [subject(*case, number) for number in PARTITION_COUNTS]
        with running(subjects):
            # The laps are long, since partitions that are filled in turn all roll together.
            counts = [subjects[0].warm(2)] * len(subjects)
            take_turns(subjects, counts, 1)
            few, many = take_turns(subjects, counts, 3)
        slower = median(a["rate"] / b["rate"] for a, b in zip(few, many))
        result["cases"][name] = {"rates": [middle(few), middle(many)], "slower": slower}
    return result


def real_lines(setup: Setup) -> Result:
    load = Load(lines=setup.lines)
    pairs = [("direct", "pipe"), ("write", "file"), ("staged", "journald"), ("staged", "rsyslog")]
    return {
        f"{way}-vs-{peer}": compare(
            prepare(setup.module, way, load), prepare(setup.module, peer, load), 1.5, 3
        )
        for way, peer in pairs
    }


def latency(place: Place, transports: list[str], load: Load, rate: int) -> Result:
    results = pace([prepare(place, name, load, eager=True) for name in transports], rate, 2, 5)
    delays = {
        name.replace("library", "direct"): [middle(laps, part) for part in PERCENTILES]
        for name, laps in zip(transports, results)
    }
    worst = [max(lap[PERCENTILES[-1]] for lap in laps) for laps in results]
    return {"label": label(place, transports[0]), "rate": rate, "delays": delays, "worst": worst}


def latency_with_module(setup: Setup) -> Result:
    """On small rings, so that even a slow machine rolls several times in a lap."""
    load = Load(settings=["--size=4M", "--max-record=4K"])
    rate = 10_000 if label(setup.module) == "emulated" else 200_000
    return latency(setup.module, [*WAYS, "pipe", "unix"], load, rate)


def events(setup: Setup) -> Result:
    names = [*WAYS, "pipe", "unix", "file"]
    load = Load(options=["calls=1"])
    results = saturate([prepare(setup.module, name, load) for name in names], 1, 3)
    return {
        name: {part: middle(laps, part) for part in ("calls", "faults")}
        for name, laps in zip(names, results)
    }


def instructions(_: Setup) -> Result:
    """Laps are short enough for a pipe to hold one, and together go round a ring."""
    load = Load(settings=["--size=8M", "--max-record=4K"])
    result = {}
    with ExitStack() as stack:
        guest = Guest(stack, "WEIR_ACCEL=count")
        for name in *WAYS, "pipe", "unix", "file":
            subject = Subject(guest, name, load)
            with running([subject]):
                for _round in range(2):
                    result[name] = guest.ask("work", subject.link, 4096, 16)
    return result


def overhead(setup: Setup) -> Result:
    cases: dict[str, tuple[list[str], list[str]]] = {
        "direct": (["--preset=ipc"], []),
        "direct, checksums": (["--preset=ipc", "--checksum"], []),
        "staged": ([], []),
        "write": ([], ["way=write"]),
    }
    return {
        name: {
            "stream": setup.module.ask("overhead", *case, 100_000, 0)["bytes"],
            "trickle": setup.module.ask("overhead", *case, 30, 50_000_000)["bytes"],
        }
        for name, case in cases.items()
    }


def memory(setup: Setup) -> Result:
    cases = [(10, 32), (100, 32), (10, 320), (100, 320)]
    return {
        "cases": [
            {"partitions": partitions, "megabytes": megabytes}
            | setup.module.ask("memory", partitions, megabytes)
            for partitions, megabytes in cases
        ]
    }


def from_seconds(setup: Setup, rounds: list[list[float]], work: float = 1) -> Result:
    """Each round has weir's time and then its peer's."""
    ratios = sorted(theirs / ours for ours, theirs in rounds)
    ours, theirs = (work / median(each) for each in zip(*rounds))
    about = {"label": label(setup.module), "ratio": median(ratios), "ratios": ratios}
    return about | {"weir": ours, "peer": theirs}


def search_logs(setup: Setup) -> Result:
    with TemporaryDirectory(dir=OUT) as journal:
        logs.write_journal(Path(setup.lines), Path(journal))
        measured = setup.module.ask("search_logs", journal)
    queries = {
        name: from_seconds(setup, query["rounds"]) | {"lines": query["lines"]}
        for name, query in measured["queries"].items()
    }
    least = min(list(queries.values())[:-1], key=lambda query: query["ratio"])
    return least | {"queries": queries, "disk": measured["disk"]}


def collect_logs(setup: Setup) -> Result:
    rounds = setup.module.ask("collect_logs", setup.lines)
    times = [[seconds for seconds, _ in pair] for pair in rounds]
    peaks = [max(peak for _, peak in each) for each in zip(*rounds)]
    return from_seconds(setup, times, logs.COLLECTED) | {"memory": peaks}


def python_beside(load: str, own: str, peer: str, setup: Setup) -> Result:
    path = run(TOP / "selftests" / "python" / "packages", *PYTHON_PEERS).strip()
    rounds = setup.module.ask("python", path, load, own, peer)
    return from_seconds(setup, [[1 / rate for rate in rates] for rates in rounds])


PYTHON_PEERS = ["numpy==2.2.6", "pyzmq==27.1.0", "rq==2.6.0"]
ROUND_TRIPS = Load(round_trips=True)
SLEEPING = Load(round_trips=True, options=["spin=0"])

# Those with a target are the contents of ratios.json.
RATIOS: dict[str, tuple[float | None, Callable[[Setup], Result]]] = {
    "native-vs-aeron": (2, partial(natively, "aeron", Load())),
    "native-16b-vs-aeron": (3, partial(natively, "aeron", Load(16))),
    "native-checksummed-vs-aeron": (1.2, partial(natively, "aeron", Load(checksums=True))),
    "native-rtt-vs-aeron": (1, partial(natively, "aeron", ROUND_TRIPS)),
    "native-vs-iceoryx2": (2, partial(natively, "iceoryx2", Load())),
    "native-vs-limit": (0.8, partial(natively, "limit", Load())),
    "native-rtt-vs-limit": (0.8, partial(natively, "limit", ROUND_TRIPS)),
    "direct-vs-pipe": (15, partial(in_memory, "pipe", Load())),
    "direct-vs-unix": (20, partial(in_memory, "unix", Load())),
    "sleeping-rtt-vs-unix": (1, partial(in_memory, "unix", SLEEPING)),
    "write-vs-file": (1, partial(on_disk, "write", "file")),
    "staged-vs-journald": (20, partial(on_disk, "staged", "journald")),
    "staged-vs-rsyslog": (10, partial(on_disk, "staged", "rsyslog")),
    "disk-vs-redis": (10, partial(on_disk, "appended", "redis")),
    "disk-vs-kafka": (4, partial(on_disk, "appended", "kafka")),
    "gateway-vs-kafka": (3, partial(with_brokers, beside_kafka)),
    "transactions-vs-kafka": (2, partial(with_brokers, transactions)),
    "logs-vs-journalctl": (5, search_logs),
    "collect-vs-rsyslog": (3, collect_logs),
    "python-vs-multiprocessing": (10, partial(python_beside, "small", "weir", "multiprocessing")),
    "python-vs-pyzmq": (3, partial(python_beside, "small", "weir", "pyzmq")),
    "python-arrays-vs-multiprocessing": (
        None, partial(python_beside, "arrays", "weir", "multiprocessing"),
    ),
    "python-arrays-vs-pyzmq": (None, partial(python_beside, "arrays", "weir", "pyzmq")),
    "python-jobs-vs-rq": (None, partial(python_beside, "jobs", "weir_jobs", "rq")),
    "disk-vs-native-kafka": (None, beside_native_kafka),
    "native-vs-prefetching-limit": (None, partial(beside_prefetching_limit, Load())),
    "native-rtt-vs-prefetching-limit": (None, partial(beside_prefetching_limit, ROUND_TRIPS)),
}

SCENARIOS: dict[str, Callable[[Setup], Result]] = {
    **{name: scenario for name, (_, scenario) in RATIOS.items()},
    "native-sizes": lambda setup: sizes(setup.host, "library", ["limit", "pipe"], 0.2),
    "sizes": lambda setup: sizes(setup.module, "direct", ["pipe"], 0.4),
    "lines": real_lines,
    "producers": partial(scaling, "senders", "pipe"),
    "readers": partial(scaling, "receivers", "tmpfs"),
    "partitions": many_partitions,
    "native-latency": lambda setup: latency(
        setup.host, ["library", "limit", "aeron", "iceoryx2", "pipe"], Load(), 250_000
    ),
    "latency": latency_with_module,
    "events": events,
    "instructions": instructions,
    "overhead": overhead,
    "memory": memory,
}
