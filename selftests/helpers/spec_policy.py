# SPDX-License-Identifier: GPL-2.0
"""spec_policy.py SPEC: compare the loaded module's netlink policy with its spec.

Each side becomes a line for each attribute that a request may carry. The lines that differ are
printed, and make the exit status 1.
"""

import os
import socket
import struct
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import yaml

# From linux/netlink.h and linux/genetlink.h.
NETLINK_GENERIC, GENL_ID_CTRL, CTRL_CMD_GETPOLICY = 16, 16, 10
NLM_F_REQUEST, NLM_F_DUMP, NLMSG_ERROR, NLMSG_DONE, NLA_TYPE_MASK = 1, 0x300, 2, 3, 0x3FFF
CTRL_ATTR_FAMILY_NAME, CTRL_ATTR_POLICY, CTRL_ATTR_OP_POLICY = 2, 8, 9
# NL_POLICY_TYPE_ATTR_* and NL_ATTR_TYPE_*, with the names that a spec has for them.
TYPE, POLICY_IDX = 1, 8
CHECKS = {4: "min", 5: "max", 6: "min-len", 7: "max-len", 12: "flags-mask"}
TYPES = {1: "flag", 2: "u8", 3: "u16", 4: "u32", 5: "u64", 12: "string", 13: "nest"}

# By a policy's index and an attribute's number: its NL_POLICY_TYPE_ATTR_* values.
Policies = dict[int, dict[int, dict[int, int]]]


def attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    while data:
        length, kind = struct.unpack_from("HH", data)
        yield kind & NLA_TYPE_MASK, data[4:length]
        data = data[(length + 3) & ~3 :]


def number(data: bytes) -> int:
    return int.from_bytes(data, sys.byteorder, signed=False)


def dump_policy(family: str) -> Iterator[dict[int, bytes]]:
    name = family.encode() + bytes(4 - len(family) % 4)
    body = struct.pack("BBxxHH", CTRL_CMD_GETPOLICY, 1, 4 + len(name), CTRL_ATTR_FAMILY_NAME) + name
    header = struct.pack("IHHII", 16 + len(body), GENL_ID_CTRL, NLM_F_REQUEST | NLM_F_DUMP, 1, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as netlink:
        netlink.send(header + body)
        data = b""
        while data := data or netlink.recv(1 << 16):
            length, kind, error = struct.unpack_from("IH10xi", data)
            if kind in (NLMSG_ERROR, NLMSG_DONE):
                if error:
                    raise OSError(-error, os.strerror(-error))
                return
            yield dict(attributes(data[20:length]))
            data = data[(length + 3) & ~3 :]


def line(path: str, kind: str, checks: dict[str, int]) -> str:
    """The kernel reports the whole range of an integer that has no checks."""
    if kind in ("u8", "u16", "u32", "u64"):
        checks = {"min": 0, "max": 2 ** int(kind[1:]) - 1, **checks}
    return " ".join([path, kind, *(f"{key}={checks[key]}" for key in sorted(checks))])


def policy_lines(policies: Policies, index: int, path: str) -> Iterator[str]:
    for value, rule in policies[index].items():
        checks = {name: rule[key] for key, name in CHECKS.items() if key in rule}
        yield line(f"{path}.{value}", TYPES.get(rule[TYPE], str(rule[TYPE])), checks)
        if POLICY_IDX in rule:
            yield from policy_lines(policies, rule[POLICY_IDX], f"{path}.{value}")


def module_lines(spec: Any) -> Iterator[str]:
    policies: Policies = defaultdict(dict)
    uses = []
    for message in dump_policy(spec["name"]):
        for command, modes in attributes(message.get(CTRL_ATTR_OP_POLICY, b"")):
            uses += [(command, number(index)) for _, index in attributes(modes)]
        for index, rules in attributes(message.get(CTRL_ATTR_POLICY, b"")):
            for value, rule in attributes(rules):
                policies[index][value] = {key: number(data) for key, data in attributes(rule)}
    for command, index in uses:
        yield from policy_lines(policies, index, spec["operations"]["list"][command - 1]["name"])


def set_lines(spec: Any, name: str, wanted: list[str] | None, path: str) -> Iterator[str]:
    found = next(each for each in spec["attribute-sets"] if each["name"] == name)
    for value, attribute in enumerate(found["attributes"], 1):
        if wanted is not None and attribute["name"] not in wanted:
            continue
        yield line(f"{path}.{value}", attribute["type"], attribute.get("checks", {}))
        if attribute["type"] == "nest":
            yield from set_lines(spec, attribute["nested-attributes"], None, f"{path}.{value}")


def spec_lines(spec: Any) -> Iterator[str]:
    for operation in spec["operations"]["list"]:
        for mode in "do", "dump":
            wanted = operation.get(mode, {}).get("request", {}).get("attributes", [])
            yield from set_lines(spec, operation["attribute-set"], wanted, operation["name"])


def main() -> None:
    with open(sys.argv[1]) as file:
        spec = yaml.safe_load(file)
    specified, enforced = set(spec_lines(spec)), set(module_lines(spec))
    for text in sorted(specified ^ enforced):
        print("only in the", "spec:" if text in specified else "module:", text)
    sys.exit(specified != enforced)


if __name__ == "__main__":
    main()
