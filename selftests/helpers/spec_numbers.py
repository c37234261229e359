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


def main() -> None:
    family = SpecFamily(sys.argv[1], sys.argv[2])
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
