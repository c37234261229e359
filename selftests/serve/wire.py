# SPDX-License-Identifier: GPL-2.0
"""A bare client of Kafka's protocol, which can also send what no real client would.

It has a codec of its own, over the gateway's table of messages. Messages are dictionaries with
the table's names, and a field that is left out gets its default.
"""

import re
import socket
import struct
from pathlib import Path

TABLES = Path(__file__).resolve().parents[2] / "tools/serve/wire"
NUMBERS = {"BOOL": "?", "INT8": "b", "INT16": "h", "INT32": "i", "INT64": "q", "UUID": "16s"}
NUMBERS = {kind: struct.Struct(">" + code) for kind, code in NUMBERS.items()}
NEVER = 0x7FFF


class Message(dict):
    """Its fields are attributes too."""

    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def attribute(row, name, default):
    found = re.search(rf"\b{name}\((-?\w+)\)", row)
    return int(found[1].replace("true", "1")) if found else default


def read_field(kind, row):
    words, kind = row.split(", "), kind.replace("ERROR_CODE", "INT16")
    is_array = kind in ("ARRAY", "INT32S", "STRINGS")
    return Message(
        kind=words.pop(0) if kind == "ARRAY" else kind[:-1] if is_array else kind,
        name=words[0],
        is_array=is_array,
        since=attribute(row, "SINCE", 0),
        until=attribute(row, "UNTIL", NEVER),
        nullable_since=attribute(row, "NULLABLE_SINCE", 0 if "NULLABLE" in words else NEVER),
        default=attribute(row, "DEFAULT", 0),
    )


def read_tables():
    structs, apis = {}, {}
    for table in ("messages", "topics", "groups", "transactions"):
        text = (TABLES / f"{table}.def").read_text()
        for name, body in re.findall(r"^STRUCT\((\w+)\)\n(.*?)^END", text, re.MULTILINE | re.DOTALL):
            rows = re.findall(r"^\t(\w+)\((.*)\)$", body, re.MULTILINE)
            structs[name] = [read_field(*row) for row in rows]
        for name, title, key, first, last, rest in re.findall(
            r'^API\((\w+), "(\w+)", (\d+), VERSIONS\((\d+), (\d+)\), (.*)\)$', text, re.MULTILINE
        ):
            apis[title] = Message(
                name=name,
                key=int(key),
                versions=range(int(first), int(last) + 1),
                flexible_since=attribute(rest, "FLEXIBLE", NEVER),
            )
    return structs, apis


STRUCTS, APIS = read_tables()
# As in Error.UNKNOWN_TOPIC_OR_PARTITION.
Error = Message(
    (name, int(code))
    for name, code in re.findall(r"KAFKA_(\w+) = (-?\d+)", (TABLES / "errors.h").read_text())
)


def fields_in(name, version):
    return [field for field in STRUCTS[name] if field.since <= version <= field.until]


def varint(value):
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(out) + bytes([value])


class Reader:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, length):
        assert 0 <= length <= len(self.data) - self.at, "the message ends early"
        self.at += length
        return self.data[self.at - length : self.at]

    def number(self, kind):
        return NUMBERS[kind].unpack(self.take(NUMBERS[kind].size))[0]

    def varint(self):
        value = shift = 0
        while (byte := self.take(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def skip_tags(self):
        for _ in range(self.varint()):
            self.varint()
            self.take(self.varint())

    def is_done(self):
        return self.at == len(self.data)


class Codec:
    def __init__(self, version, flexible):
        self.version, self.flexible = version, flexible

    def put_length(self, value, kind):
        length = -1 if value is None else len(value)
        return varint(length + 1) if self.flexible else NUMBERS[kind].pack(length)

    def put_value(self, kind, value):
        if kind in NUMBERS:
            return NUMBERS[kind].pack(value)
        if kind in STRUCTS:
            return self.put(kind, value)
        if isinstance(value, str):
            value = value.encode(errors="surrogateescape")
        return self.put_length(value, "INT16" if kind == "STRING" else "INT32") + (value or b"")

    def default(self, field):
        if field.nullable_since <= self.version:
            return None
        if field.is_array:
            return []
        return field.default if field.kind in NUMBERS and field.kind != "UUID" else b""

    def put(self, name, message):
        unknown = set(message) - {field.name for field in STRUCTS[name]}
        assert not unknown, f"{name} has no {unknown}"
        parts = []
        for field in fields_in(name, self.version):
            value = message.get(field.name, self.default(field))
            if field.is_array:
                parts.append(self.put_length(value, "INT32"))
                parts += [self.put_value(field.kind, item) for item in value or []]
            else:
                parts.append(self.put_value(field.kind, value))
        return b"".join(parts) + (b"\0" if self.flexible else b"")

    def take_length(self, reader, kind, field):
        length = reader.varint() - 1 if self.flexible else reader.number(kind)
        assert length >= 0 or field.nullable_since <= self.version, f"{field.name} is null"
        return length

    def take_value(self, reader, field):
        if field.kind in NUMBERS:
            return reader.number(field.kind)
        if field.kind in STRUCTS:
            return self.take(reader, field.kind)
        length = self.take_length(reader, "INT16" if field.kind == "STRING" else "INT32", field)
        if length < 0:
            return None
        value = reader.take(length)
        return value.decode(errors="surrogateescape") if field.kind == "STRING" else value

    def take(self, reader, name):
        message = Message()
        for field in fields_in(name, self.version):
            if not field.is_array:
                message[field.name] = self.take_value(reader, field)
            elif (count := self.take_length(reader, "INT32", field)) < 0:
                message[field.name] = None
            else:
                message[field.name] = [self.take_value(reader, field) for _ in range(count)]
        if self.flexible:
            reader.skip_tags()
        return message


def frame(payload):
    return struct.pack(">i", len(payload)) + payload


def encode_request(title, version, fields, correlation_id=0, client_id="test"):
    api = APIS[title]
    codec = Codec(version, version >= api.flexible_since)
    header = struct.pack(">hhi", api.key, version, correlation_id)
    header += Codec(0, False).put_value("STRING", client_id) + (b"\0" if codec.flexible else b"")
    return frame(header + codec.put(api.name + "_request", fields))


def decode_response(title, version, payload):
    """Gives the correlation id and the message."""
    api, reader = APIS[title], Reader(payload)
    codec = Codec(version, version >= api.flexible_since)
    correlation_id = reader.number("INT32")
    if codec.flexible and title != "ApiVersions":
        reader.skip_tags()
    message = codec.take(reader, api.name + "_response")
    assert reader.is_done(), f"{title} has bytes after its end"
    return correlation_id, message


class Closed(Exception):
    """The server closed the connection."""


class Client:
    """One connection. A version of None is the newest."""

    def __init__(self, port=9092, host="127.0.0.1", client_id="test", sock=None):
        self.socket = sock or socket.create_connection((host, port))
        self.socket.settimeout(60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client_id, self.sent, self.awaited = client_id, 0, []

    def send(self, title, version=None, *, answered=True, **fields):
        version = APIS[title].versions[-1] if version is None else version
        self.sent += 1
        self.socket.sendall(encode_request(title, version, fields, self.sent, self.client_id))
        if answered:
            self.awaited.append((title, version, self.sent))

    def read(self, length):
        data = bytearray()
        while len(data) < length:
            try:
                part = self.socket.recv(length - len(data))
            except ConnectionResetError:
                part = b""
            if not part:
                raise Closed
            data += part
        return bytes(data)

    def read_frame(self):
        return self.read(struct.unpack(">i", self.read(4))[0])

    def receive(self):
        title, version, expected = self.awaited.pop(0)
        correlation_id, message = decode_response(title, version, self.read_frame())
        assert correlation_id == expected, f"answer {correlation_id} came in place of {expected}"
        return message

    def call(self, title, version=None, **fields):
        self.send(title, version, **fields)
        return self.receive()

    def was_closed(self):
        """Waits for the server's next byte or its close."""
        try:
            self.read(1)
        except Closed:
            return True
        return False

    def close(self):
        self.socket.close()
