# SPDX-License-Identifier: GPL-2.0
"""describe_abi.py [TARGET]: print what programs depend on, a fact a line. Run it from the top.

With a TARGET for clang, only the facts of the UAPI headers, as they are there.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

UAPI = sorted(Path("include/uapi/linux").glob("*.h"))
PUBLIC = sorted(Path("lib/include").glob("*.h"))

# These lie in arrays, in other structs or before data. Any other struct may grow at its end.
FIXED = re.compile(
    r"weir_(batch_\w+|record_header|meta_header|section|index_entry|disk_(grant|epoch|task"
    r"|partition|share|pack|group)|control|position|staged|gap|parcel|claim|header|hold|grant"
    r"|epoch|filter_error|job_entry|disk_(block|job))"
)
RISING = re.compile(r"WEIR_(A_\w+_MAX|CMD_MAX|(ABI_|FORMAT_)?VERSION)")
SAMPLES = [
    "WEIR_MAP_POSITIONS(5)", "WEIR_MAP_SEGMENT(5)", "WEIR_MAP_TAIL(5)", "WEIR_TAIL(4096,77,9)",
    "WEIR_TAIL_LENGTH(~0ULL)", "WEIR_TAIL_COUNT(~0ULL)", "WEIR_TAIL_HOLDER(~0ULL)",
]

# Some text, with a place for the value of each C expression.
Fact = tuple[str, list[str]]


def output(*command: str, text: str = "") -> str:
    return subprocess.check_output(command, input=text, text=True)


class Compiler:
    def __init__(self, target: str, headers: list[Path]) -> None:
        multiarch = output("gcc", "-print-multiarch").strip()
        self.command = [
            "clang", f"--target={target}", "-ffreestanding", "-Iinclude/uapi", "-Ilib/include",
            "-idirafter", "/usr/include", "-idirafter", f"/usr/include/{multiarch}",
            *(f"-include{header}" for header in headers), "-xc", "-",
        ]

    def macros(self) -> Iterator[Fact]:
        defined = output(*self.command, "-E", "-dM")
        for name, body in re.findall(r"#define (WEIR_\w+) (.+)", defined):
            if RISING.fullmatch(name):
                continue
            if body.startswith('"'):
                yield f"text {name} {body}", []
            else:
                # A command's size is that of its struct.
                mask = " & ~IOCSIZE_MASK" if body.startswith("_IO") else ""
                yield f"number {name} {{:#x}}", [name + mask]
        for sample in SAMPLES:
            yield f"number {sample} {{:#x}}", [sample]

    def declarations(self) -> Iterator[Fact]:
        tree = json.loads(output(*self.command, "-fsyntax-only", "-Xclang", "-ast-dump=json"))
        for node in tree["inner"]:
            name, members = node.get("name", ""), node.get("inner", [])
            if node["kind"] == "EnumDecl":
                for constant in (member.get("name", "") for member in members):
                    if constant.startswith("WEIR_") and not RISING.fullmatch(constant):
                        yield f"number {constant} {{:#x}}", [constant]
            elif node["kind"] == "FunctionDecl" and name.startswith("weir_"):
                yield f"function {name} {node['type']['qualType']}", []
            elif node.get("completeDefinition") and name.startswith("weir_"):
                yield from fields(name, members)

    def describe(self) -> Iterator[str]:
        facts = [*self.macros(), *self.declarations()]
        listed = ", ".join(expression for _, expressions in facts for expression in expressions)
        source = f"const unsigned long long values[] = {{ {listed} }};"
        code = output(*self.command, "-S", "-emit-llvm", "-o-", text=source)
        values = (int(value) % 2**64 for value in re.findall(r"i64 (-?\d+)", code))
        for text, expressions in facts:
            yield text.format(*(next(values) for _ in expressions))


def fields(struct: str, members: list[dict[str, Any]]) -> Iterator[Fact]:
    if FIXED.fullmatch(struct):
        yield f"size {struct} {{}}", [f"sizeof(struct {struct})"]
    for member in named_fields(members):
        # What is reserved may be given a name.
        if not member["name"].endswith("reserved"):
            text = f"field {struct}.{member['name']} at {{}} {member['type']['qualType']}"
            yield text, [f"__builtin_offsetof(struct {struct}, {member['name']})"]


def named_fields(members: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Also those of anonymous structs and unions, each of which follows its own declaration."""
    for place, member in enumerate(members):
        if member["kind"] == "FieldDecl":
            yield from [member] if "name" in member else named_fields(members[place - 1]["inner"])


def netlink() -> Iterator[str]:
    spec = yaml.safe_load(Path("include/uapi/weir.yaml").read_text())
    for attributes in spec["attribute-sets"]:
        for attribute in attributes["attributes"]:
            traits = ("type", "nested-attributes", "enum", "multi-attr")
            kind = " ".join(f"{key}={attribute[key]}" for key in traits if key in attribute)
            yield f"attribute {attributes['name']}.{attribute['name']} {kind}"
    for operation in spec["operations"]["list"]:
        messages = {"event": operation.get("event", {})}
        for mode in "do", "dump":
            for way, message in (operation.get(mode) or {}).items():
                messages[f"{mode}-{way}"] = message
        for kind, message in messages.items():
            for name in message.get("attributes", []):
                yield f"message {operation['name']} {kind} {name}"


def symbols() -> Iterator[str]:
    for library in "libweir.so.1", "libweir-admin.so.1":
        for line in output("nm", "-D", "--defined-only", f"build/lib/{library}").splitlines():
            if "@" in line:
                yield f"symbol {library} {line.split()[-1].replace('@@', '@')}"


def main() -> None:
    if len(sys.argv) > 1:
        facts = list(Compiler(sys.argv[1], UAPI).describe())
    else:
        facts = [*Compiler("x86_64-linux-gnu", UAPI + PUBLIC).describe(), *netlink(), *symbols()]
    print(*sorted(facts), sep="\n")


if __name__ == "__main__":
    main()
