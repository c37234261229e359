# SPDX-License-Identifier: GPL-2.0
"""From results to docs/reference/performance.md: each of its marked parts is written here."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from statistics import quantiles
from typing import Any

from ends import OUT, TOP
from matplotlib import rcParams
from matplotlib.figure import Figure
from scenarios import IDLE_CONNECTIONS, PERCENTILES, RATIOS, TRANSACTIONAL_PRODUCERS, Result

Results = dict[str, Result]
MARKED = re.compile(r"(<!-- make bench: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def number(value: float) -> str:
    """To three figures, but no finer than a millionth."""
    rounded = round(float(f"{value:.3g}"), 6)
    return f"{rounded:,.6f}".rstrip("0").rstrip(".")


def size(value: int) -> str:
    for unit, shift in ("MiB", 20), ("KiB", 10):
        if value >> shift:
            return f"{value >> shift} {unit}"
    return f"{value} B"


def table(heading: list[str], rows: Iterable[Iterable[Any]]) -> str:
    def line(cells: Iterable[Any]) -> str:
        return "| " + " | ".join(c if isinstance(c, str) else number(c) for c in cells) + " |\n"

    return line(heading) + "|---" * len(heading) + "|\n" + "".join(map(line, rows))


def plot(
    name: str, title: str, ticks: list[str], series: dict[str, list[float]], bars: bool = False
) -> str:
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": name, "font.size": 9})
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.add_subplot()
    places, width = range(len(ticks)), 0.8 / len(series)
    for index, (key, values) in enumerate(series.items()):
        if bars:
            axes.bar([at - 0.4 + width * (index + 0.5) for at in places], values, width, label=key)
        else:
            axes.plot(places, values, marker="o", label=key)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axes.yaxis.set_minor_formatter("")
    axes.set_xticks(places, ticks)
    axes.set_title(title)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    (OUT / "plots").mkdir(exist_ok=True)
    blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    figure.savefig(OUT / "plots" / f"{name}.svg", metadata=blank)
    return f"\n![{title}](plots/{name}.svg)\n"


def machine(results: Results) -> str:
    about = results["machine"]
    return (
        f"Measured on {about['cores']} cores of {about['processor']}. Figures for the real module"
        f" are **{about['label']}**, on Linux {about['kernel']}.\n"
    )


def ratio_cells(result: Result) -> list[Any]:
    ratios = result["ratios"]
    low, _, high = quantiles(ratios, method="inclusive")
    spread = f"{number(low)}–{number(high)} ({number(ratios[0])}–{number(ratios[-1])})"
    ratio = f"**{number(result['ratio'])}**"
    return [ratio, spread, result["weir"], result["peer"], result["label"]]


RATIO_HEADING = ["Ratio", "Middle half (all rounds)", "weir, a second", "Peer", "Kind"]


def ratios_table(results: Results) -> str:
    def target(name: str) -> str:
        wanted = RATIOS[name][0]
        if wanted is None:
            return ""
        return number(wanted) + ("" if results[name]["ratio"] >= wanted else ", **missed**")

    rows = ([name, target(name), *ratio_cells(results[name])] for name in RATIOS if name in results)
    return table(["Name", "Target", *RATIO_HEADING], rows)


def lines(results: Results) -> str:
    found = results["lines"]
    rates = {who: [pair[who] for pair in found.values()] for who in ("weir", "peer")}
    title = f"Log lines a second ({results['machine']['label']})"
    rows = ([name, *ratio_cells(pair)] for name, pair in found.items())
    return table(["Name", *RATIO_HEADING], rows) + plot("lines", title, list(found), rates, True)


def sweep(name: str, what: str, show: Callable[[int], str], results: Results) -> str:
    result = results[name]
    ticks = [show(point) for point in result["points"]]
    rows = ([pair, *ratios] for pair, ratios in result["ratios"].items())
    title = f"Records a second, by {what.lower()} ({result['label']})"
    heading = [f"{what} ({result['label']})", *ticks]
    return table(heading, rows) + plot(name, title, ticks, result["rates"])


def partitions(results: Results) -> str:
    result = results["partitions"]
    ticks = [f"{point:,} partitions" for point in result["points"]]
    rows = ([name, *case["rates"], case["slower"]] for name, case in result["cases"].items())
    return table([f"A second ({result['label']})", *ticks, "Times as slow"], rows)


def latency(name: str, results: Results) -> str:
    result = results[name]
    delays = {key: [ns / 1000 for ns in values] for key, values in result["delays"].items()}
    title = f"µs at {result['rate']:,} a second ({result['label']})"
    rows = ([key, *delays[key], worst / 1000] for key, worst in zip(delays, result["worst"]))
    heading = [title, *PERCENTILES, f"{PERCENTILES[-1]}, worst lap"]
    return table(heading, rows) + plot(name, title, PERCENTILES, delays)


def costs(results: Results) -> str:
    events, work = results["events"], results["instructions"]
    parts = {"send": "Instructions: sender", "receive": "Receiver", "workers": "Kernel workers"}
    rows = (
        [name, seen["calls"], seen["faults"], *(round(work[name][part]) for part in parts)]
        for name, seen in events.items()
    )
    series = {
        "instructions": [sum(work[name].values()) for name in events],
        "system calls": [seen["calls"] for seen in events.values()],
        "page faults": [seen["faults"] for seen in events.values()],
    }
    heading = ["For each record", "System calls", "Page faults", *parts.values()]
    return table(heading, rows) + plot("costs", "For each record", list(events), series, True)


def overhead(results: Results) -> str:
    found = results["overhead"]
    series = {pace: [case[pace] for case in found.values()] for pace in ("stream", "trickle")}
    rows = ([name, *case.values()] for name, case in found.items())
    title = "Bytes beyond the value"
    return table([title, "In a stream", "One at a time"], rows) + plot(
        "overhead", title, list(found), series, True
    )


def memory(results: Results) -> str:
    cases = results["memory"]["cases"]
    ticks = [f"{case['partitions']} partitions, {case['megabytes']} MiB" for case in cases]
    series = {kind: [case[kind] / 1024 for case in cases] for kind in ("pinned", "reclaimable")}
    rows = zip(ticks, *series.values())
    return table(["KiB", "Pinned", "Reclaimable"], rows) + plot(
        "memory", "KiB of memory", [tick.replace(", ", ",\n") for tick in ticks], series, True
    )


def gateway(results: Results) -> str:
    def row(name: str, values: Iterable[float], unit: float = 1) -> list[Any]:
        ours, theirs = (value / unit for value in values)
        return [name, ours, theirs, ours / theirs if ours > 0 and theirs > 0 else ""]

    def idle(name: str, part: str, unit: float = 1) -> list[Any]:
        return row(name, (figures[part] for figures in result["idle"]), unit)

    def rate(name: str, pair: Result) -> list[Any]:
        return [name, pair["weir"], pair["peer"], pair["ratio"]]

    result = results["gateway-vs-kafka"]
    pace = f"at {result['pace']:,} a second"
    missed = "" if 10 * result["memory"][0] < result["memory"][1] else ", **missed**"
    rows = [
        rate("Records a second, `acks=1`", result),
        rate("Records a second, synced", result["synced"]),
        rate("Records a second, `acks=1`, one in each request", result["unbatched"]),
        row("µs of the server's CPU for each record, at full rate", result["cpu"], 1000),
        row(f"MiB of memory at full rate (target: under 0.1{missed})", result["memory"], 1 << 20),
        *(row(f"ms to the consumer {pace}, {p}", ns, 1e6) for p, ns in result["delays"].items()),
        row("Seconds from the start to the first record", result["first_record"]),
        idle(f"{IDLE_CONNECTIONS:,} idle connections: seconds to open them", "seconds"),
        idle("MiB that they add", "memory", 1 << 20),
        idle("% of a core, with them", "cpu", 0.01),
        idle("% of a core, without them", "cpu_without", 0.01),
    ]
    return table([f"Measured ({result['label']})", "`weir serve`", "Kafka", "weir ÷ Kafka"], rows)


def transactions(results: Results) -> str:
    result = results["transactions-vs-kafka"]
    pairs = {"1 producer": result, f"{TRANSACTIONAL_PRODUCERS} producers": result["several"]}
    rows = [[name, pair["weir"], pair["peer"], pair["ratio"]] for name, pair in pairs.items()]
    heading = f"Commits a second ({result['label']})"
    return table([heading, "`weir serve`", "Kafka", "weir ÷ Kafka"], rows)


def search(results: Results) -> str:
    result = results["logs-vs-journalctl"]
    rows: list[list[Any]] = [
        [name, query["lines"], 1 / query["weir"], 1 / query["peer"], query["ratio"]]
        for name, query in result["queries"].items()
    ]
    own, other = result["disk"]
    rows.append(["MiB on disk", "", own / (1 << 20), other / (1 << 20), other / own])
    heading = [f"Seconds ({result['label']})", "Lines", "`weir logs`", "journalctl"]
    return table([*heading, "journalctl ÷ weir"], rows)


def collect(results: Results) -> str:
    result = results["collect-vs-rsyslog"]
    own, other = (peak / (1 << 20) for peak in result["memory"])
    rows = [
        ["lines a second", result["weir"], result["peer"], result["ratio"]],
        ["peak memory, MiB", own, other, own / other],
    ]
    return table([f"Measured ({result['label']})", "weir", "rsyslog", "weir ÷ rsyslog"], rows)


PARTS: dict[str, Callable[[Results], str]] = {
    "machine": machine,
    "ratios": ratios_table,
    "gateway-vs-kafka": gateway,
    "transactions-vs-kafka": transactions,
    "logs-vs-journalctl": search,
    "collect-vs-rsyslog": collect,
    "native-sizes": partial(sweep, "native-sizes", "Size", size),
    "sizes": partial(sweep, "sizes", "Size", size),
    "lines": lines,
    "producers": partial(sweep, "producers", "Producers", str),
    "readers": partial(sweep, "readers", "Readers", str),
    "partitions": partitions,
    "native-latency": partial(latency, "native-latency"),
    "latency": partial(latency, "latency"),
    "costs": costs,
    "overhead": overhead,
    "memory": memory,
}
# Any other part needs the result of its own name.
NEEDS = {"ratios": set(), "costs": {"events", "instructions"}}


def write_page(results: Results) -> None:
    def fill(marked: re.Match[str]) -> str:
        measured = results.keys() >= NEEDS.get(marked[2], {marked[2]})
        text = PARTS[marked[2]](results) if measured else "Not measured.\n"
        return marked[1] + text + marked[3]

    page = (TOP / "docs" / "reference" / "performance.md").read_text()
    (OUT / "performance.md").write_text(MARKED.sub(fill, page))
