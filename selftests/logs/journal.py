# SPDX-License-Identifier: GPL-2.0
"""Journal files, which systemd's own systemd-journal-remote writes."""

import struct
import subprocess

BOOT = "1" * 32


def export(entries, boot):
    for number, fields in entries:
        usec = 1_700_000_000_000_001 + number * 1000
        stamps = f"__REALTIME_TIMESTAMP={usec}\n__MONOTONIC_TIMESTAMP={number + 1}\n"
        yield f"{stamps}_BOOT_ID={boot}\n".encode()
        for name, value in fields.items():
            data = value if isinstance(value, bytes) else str(value).encode()
            yield name.encode() + b"\n" + struct.pack("<Q", len(data)) + data + b"\n"
        yield b"\n"


def add_entries(path, entries, boot=BOOT):
    command = ["/lib/systemd/systemd-journal-remote", "-o", path, "-"]
    data = b"".join(export(entries, boot))
    subprocess.run(command, input=data, check=True, capture_output=True)
