#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Judge the history that crash_load.py wrote: crash_judge.py HISTORY.

Each line is a JSON array, in the order of events:

    fault KIND                              a kill, or with "cut" a power cut, is about to happen
    up                                      the gateway answers again
    acked PARTITION OFFSET VALUE            an idempotent producer was told so
    failed VALUE ERROR                      or it gave up
    assigned GROUP MEMBER PARTITION
    read GROUP MEMBER PARTITION OFFSET VALUE
    committed GROUP PARTITION OFFSET        a commit was acknowledged
    asking GROUP                            its offsets are about to be fetched
    fetched GROUP PARTITION OFFSET METADATA
    found PARTITION OFFSET VALUE            in the log at the end, read without the gateway

A VALUE is "PRODUCER:NUMBER". The producer "loose" does not wait for syncs, so cuts take its records.
The group "notes" has no members, and commits each offset with the metadata "at OFFSET".
"""

import json
import sys
from collections import Counter, defaultdict


def is_loose(value):
    return value.startswith("loose:")


class Judge:
    def __init__(self, history):
        self.findings, self.counts = defaultdict(list), Counter()
        self.log = {(e[1], e[2]): e[3] for e in history if e[0] == "found"}
        self.read = defaultdict(set)
        # By partition: below this, all was synced, since an acknowledged record lies just before.
        self.synced = Counter()
        # By group and partition: what no fetch may fall below, and the same when one was sent.
        self.floor, self.asked = Counter(), {}
        # By group, member and partition: the least that it may read next.
        self.least = {}
        # The same keys, for members that may have read records which a cut then took. With no
        # leader epochs, one that is past the end starts over, until it learns that it must rejoin.
        self.overtaken = set()
        for kind, *fields in history:
            self.counts[fields[0] if kind == "fault" else kind] += 1
            if hasattr(self, "on_" + kind):
                getattr(self, "on_" + kind)(*fields)
        self.check_log()

    def on_fault(self, kind):
        self.is_cut = kind == "cut"

    def on_up(self):
        if not self.is_cut:
            return
        # A commit of records that were not synced may be rewound with them.
        for group, partition in self.floor:
            self.floor[group, partition] = min(self.floor[group, partition], self.synced[partition])
        self.overtaken = {key for key, next_ in self.least.items() if next_ > self.synced[key[2]]}

    def on_acked(self, partition, offset, value):
        self.synced[partition] = max(self.synced[partition], offset + 1)
        if self.log.get((partition, offset)) != value:
            self.findings["acknowledged, but not at its offset"].append((partition, offset, value))

    def on_failed(self, value, error):
        self.findings["a producer gave up"].append((value, error))

    def on_assigned(self, group, member, partition):
        self.least[group, member, partition] = self.floor[group, partition]
        self.overtaken.discard((group, member, partition))

    def on_read(self, group, member, partition, offset, value):
        key = group, member, partition
        if offset < self.least[key] and key not in self.overtaken:
            self.findings["read again after its commit"].append((*key, offset))
        self.counts["replayed"] += key in self.overtaken and offset < self.floor[group, partition]
        self.least[key] = offset + 1
        self.read[group].add((partition, offset, value))
        self.counts["taken"] += self.log.get((partition, offset)) != value

    def on_committed(self, group, partition, offset):
        self.floor[group, partition] = offset

    def on_asking(self, group):
        self.asked[group] = self.floor.copy()

    def on_fetched(self, group, partition, offset, metadata):
        if max(offset, 0) < self.asked[group][group, partition]:
            self.findings["an acknowledged commit is gone"].append((group, partition, offset))
        if group == "notes" and offset >= 0 and metadata != f"at {offset}":
            self.findings["a commit has the wrong metadata"].append((partition, offset, metadata))

    def check_log(self):
        latest = {}
        for (partition, offset), value in sorted(self.log.items()):
            producer, number = value.split(":")
            place = partition, offset, value
            if is_loose(value):
                continue
            if int(number) <= latest.get((producer, partition), -1):
                self.findings["stored twice or out of order"].append(place)
            latest[producer, partition] = int(number)
            for group, read in self.read.items():
                if place not in read:
                    self.findings["never read by a group"].append((group, *place))
        for kind in "acked", "read", "committed", "fetched", "found":
            if not self.counts[kind]:
                self.findings["the history lacks events"].append(kind)


def main():
    with open(sys.argv[1]) as lines:
        judge = Judge([json.loads(line) for line in lines])
    counts = judge.counts
    print(
        f"{counts['all'] + counts['worker']} kills and {counts['cut']} cuts:",
        f"{counts['acked']} acknowledged records, {counts['committed']} commits,",
        f"{counts['assigned']} assignments; {counts['taken']} reads of records that a cut took,",
        f"and {counts['replayed']} repeats by the members that had read those",
    )
    for finding, cases in judge.findings.items():
        print(f"{finding}: {len(cases)}, as {cases[:3]}")
    sys.exit(bool(judge.findings))


if __name__ == "__main__":
    main()
