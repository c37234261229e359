# SPDX-License-Identifier: GPL-2.0
"""schemas.py DIRECTORY: hold the gateway's tables against the kafka-clients jar there."""

import json
import re
import sys
import zipfile
from pathlib import Path

from harness import run, run_tests, same
from wire import APIS, NEVER, NUMBERS, STRUCTS, Error, fields_in

JARS = Path(sys.argv[1])
jar = zipfile.ZipFile(next(JARS.glob("kafka-clients-*.jar")))


def with_common_structs(fields, common):
    for field in fields:
        if field["type"].removeprefix("[]") in common:
            field["fields"] = common[field["type"].removeprefix("[]")]
        with_common_structs(field.get("fields", []), common)


def schema(name):
    message = read_schema(name)
    common = {each["name"]: each["fields"] for each in message.get("commonStructs", [])}
    with_common_structs(message["fields"], common)
    return message


def read_schema(name):
    return json.loads(re.sub(r"(?m)^\s*//.*$", "", jar.read(f"common/message/{name}.json").decode()))


def versions(text):
    if text == "none":
        return range(0)
    first, _, last = text.replace("+", f"-{NEVER}").partition("-")
    return range(int(first), int(last or first) + 1)


def snake_case(name):
    name = name.replace("V3AndBelow", "")
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def their_layout(fields, version):
    return [
        (
            snake_case(field["name"]),
            field["type"].startswith("[]"),
            version in versions(field.get("nullableVersions", "none")),
            their_layout(field["fields"], version)
            if "fields" in field
            else field["type"].removeprefix("[]").upper(),
        )
        for field in fields
        if version in versions(field["versions"]) and "tag" not in field
    ]


def our_layout(name, version):
    return [
        (
            field.name,
            field.is_array,
            version >= field.nullable_since,
            our_layout(field.kind, version) if field.kind in STRUCTS else field.kind,
        )
        for field in fields_in(name, version)
    ]


def test_every_version_of_every_message_has_kafkas_layout():
    for title, api in APIS.items():
        for kind in "Request", "Response":
            theirs = schema(title + kind)
            same(theirs["apiKey"], api.key)
            for version in api.versions:
                assert version in versions(theirs["validVersions"]), (title, version)
                flexible = version in versions(theirs["flexibleVersions"])
                same(
                    (title, version, flexible, their_layout(theirs["fields"], version)),
                    (
                        title,
                        version,
                        version >= api.flexible_since,
                        our_layout(f"{api.name}_{kind.lower()}", version),
                    ),
                )


def check_defaults(api, name, their_fields):
    theirs = {snake_case(field["name"]): field for field in their_fields}
    for field in STRUCTS[name]:
        if field.kind in STRUCTS:
            check_defaults(api, field.kind, theirs[field.name]["fields"])
        elif field.kind in NUMBERS and (field.since > api.versions[0] or field.until != NEVER):
            default = json.loads(str(theirs[field.name].get("default", 0)).lower())
            same((name, field.name, int(default)), (name, field.name, field.default))


def test_a_field_that_a_request_lacks_has_kafkas_default():
    for title, api in APIS.items():
        check_defaults(api, api.name + "_request", schema(title + "Request")["fields"])


def test_the_error_codes_are_kafkas():
    table = run("java", "-cp", JARS / "*", "org.apache.kafka.common.protocol.Errors")
    rows = re.findall(r"<td>(?:KAFKA_)?(\w+)</td><td>(-?\d+)</td>", table)
    theirs = {name: int(code) for name, code in rows}
    same({name: theirs.get(name) for name in Error}, Error)


run_tests(globals())
