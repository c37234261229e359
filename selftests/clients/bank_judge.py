#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""bank_judge.py HISTORY: check what bank_load.py recorded."""

import json
import sys
from collections import Counter, defaultdict

# Each group, and the topics that it reads.
STEPS = {"tellers": ["transfers"], "clerks": ["debits", "credits"]}


def outputs_of(topic, value):
    if value == "note":
        return []
    if topic == "transfers":
        return [("debits", f"-{value}"), ("credits", f"+{value}")]
    return [("book", value)]


def check_survey(log, offsets, findings):
    """The outputs are those of exactly the inputs below their groups' offsets."""
    committed = {tuple(place): offset or 0 for *place, offset in offsets}
    found = Counter((place[0], value) for place, value in log.items() if value != "note")
    fed = sum(count for (topic, _), count in found.items() if topic == "transfers")
    due = Counter(("transfers", str(number)) for number in range(fed))
    for (topic, partition, offset), value in log.items():
        for group, topics in STEPS.items():
            if topic in topics and offset < committed.get((group, topic, partition), 0):
                due.update(outputs_of(topic, value))
    findings["an offset was committed without its records"] += list(due - found)
    findings["stored twice, aborted, or without its offset"] += list(found - due)


def judge(events):
    findings, seen, log = defaultdict(list), {}, {}
    for kind, *details in events:
        if kind in ("acked", "read", "followed") and details[3] != "note":
            seen[tuple(details)] = kind
        elif kind == "survey":
            log = {tuple(place): value for *place, value in details[0]}
            check_survey(log, details[1], findings)
            findings["not at its offset"] += [e for e in seen if log.get(e[:3]) != e[3]]
    findings["not at its offset"] += [e for e in seen if log.get(e[:3]) != e[3]]
    sizes = Counter(place[0] for place, value in log.items() if value != "note")
    if sizes["book"] != 2 * sizes["transfers"]:
        findings["the book is not whole"].append(dict(sizes))
    return findings, sizes["transfers"]


def main():
    with open(sys.argv[1]) as lines:
        events = [json.loads(line) for line in lines]
    findings, transfers = judge(events)
    counts = Counter(event[1] if event[0] == "fault" else event[0] for event in events)
    findings["the history lacks events"] = [
        kind for kind in ("acked", "read", "followed", "survey") if not counts[kind]
    ]
    print(
        f"{counts['all'] + counts['worker']} kills and {counts['cut']} cuts: {transfers} transfers,",
        f"{counts['aborted']} aborts, {counts['fenced']} fenced producers,",
        f"and {counts['followed']} records that a native reader followed",
    )
    for finding, cases in findings.items():
        if cases:
            print(f"{finding}: {len(cases)}, as {cases[:3]}")
    sys.exit(any(findings.values()))


if __name__ == "__main__":
    main()
