# SPDX-License-Identifier: GPL-2.0
"""spec_numbers.py SPEC SCHEMA: validate a netlink spec, and print its numbers as C assertions."""

import sys

from nlspec import SpecFamily

PREFIXES = {
    "topic-flags": "topic",
    "when-full": "full",
    "sharing": "share",
    "access": "access",
    "event-type": "event",
}


def assert_number(value: int, *words: str) -> None:
    name = "_".join(("weir", *words)).upper().replace("-", "_")
    print(f'_Static_assert({name} == {value}, "{name}");')


def assert_text(text: str, name: str) -> None:
    print(f'_Static_assert(!__builtin_strcmp({name}, "{text}"), "{name}");')


def main() -> None:
    family = SpecFamily(sys.argv[1], sys.argv[2])
    assert_text(family.name, "WEIR_FAMILY_NAME")
    assert_number(family.yaml.get("version", 1), "family", "version")
    for name in family.mcast_groups:
        assert_text(name, f"WEIR_MCGRP_{name.upper()}")
    for name, definition in family.consts.items():
        for entry in definition.entries.values():
            assert_number(entry.user_value(), PREFIXES[name], entry.name)
    for name, attributes in family.attr_sets.items():
        for attribute in attributes.attrs.values():
            assert_number(attribute.value, "a", name, attribute.name)
        assert_number(len(attributes.attrs), "a", name, "max")
    for name, message in family.msgs.items():
        assert_number(message.value, "cmd", name)
    assert_number(len(family.msgs), "cmd", "max")


if __name__ == "__main__":
    main()
