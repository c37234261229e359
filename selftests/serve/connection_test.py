#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Frames, headers, versions and the order of responses."""

import socket
import struct

from harness import Gateway, run_tests, same
from reading import worker_numbers
from wire import APIS, Error, decode_response, encode_request, frame

SOFTWARE = {"client_software_name": "weir-test", "client_software_version": "1.0"}
gateway = Gateway(shared=True)


def test_every_version_of_api_versions_lists_the_table():
    client = gateway.client()
    table = sorted((api.key, api.versions[0], api.versions[-1]) for api in APIS.values())
    for version in APIS["ApiVersions"].versions:
        answer = client.call("ApiVersions", version, **SOFTWARE)
        same(table, [tuple(api.values()) for api in answer.api_keys])


def test_a_later_api_versions_is_answered_in_version_0():
    client = gateway.client()
    client.socket.sendall(encode_request("ApiVersions", 99, SOFTWARE, 7))
    correlation_id, answer = decode_response("ApiVersions", 0, client.read_frame())
    same((7, Error.UNSUPPORTED_VERSION), (correlation_id, answer.error_code))
    same([(18, 0, 4)], [tuple(api.values()) for api in answer.api_keys])
    same(Error.NONE, client.call("ApiVersions", 0).error_code)


def test_a_software_name_is_checked():
    answer = gateway.client().call("ApiVersions", 3, **{**SOFTWARE, "client_software_name": "a b"})
    same(Error.INVALID_REQUEST, answer.error_code)


def test_a_request_may_come_a_byte_at_a_time():
    client = gateway.client()
    for byte in encode_request("ApiVersions", 3, SOFTWARE, 5) * 2:
        client.socket.sendall(bytes([byte]))
    for _ in range(2):
        same(5, decode_response("ApiVersions", 3, client.read_frame())[0])


def test_pipelined_requests_are_answered_in_order_after_a_half_close():
    client = gateway.client()
    # The supervisor refuses a client that has closed before its user was looked up.
    client.call("ApiVersions", 0)
    client.socket.sendall(b"".join(encode_request("ApiVersions", 0, {}, i) for i in range(100)))
    client.socket.shutdown(socket.SHUT_WR)
    same(list(range(100)), [struct.unpack_from(">i", client.read_frame())[0] for _ in range(100)])
    assert client.was_closed()


def test_the_start_of_a_long_request_costs_no_huge_page():
    gateway.client().call("ApiVersions", 0)
    same(0, worker_numbers(gateway, "status", "THP_enabled"))


def test_unknown_tagged_fields_are_skipped():
    client = gateway.client()
    request = encode_request("ApiVersions", 3, SOFTWARE)[4:-1] + b"\x02\x07\x03abc\x09\x00"
    client.socket.sendall(frame(request))
    same(Error.NONE, decode_response("ApiVersions", 3, client.read_frame())[1].error_code)


def test_what_cannot_be_read_closes_the_connection_and_names_the_cause():
    for request, cause in (
        (frame(struct.pack(">hhih", 99, 0, 1, -1)), "API is not supported"),
        (encode_request("Metadata", 13, {}), "version is not supported"),
        (frame(encode_request("Heartbeat", 0, {})[4:-3]), "ends inside a field"),
        (frame(b"abc"), "shorter than its header"),
        (b"GET / HTTP/1.1\r\n", "not Kafka's protocol"),
        (b"\x16\x03\x01\x02\x00", "speaks TLS"),
        (struct.pack(">ih", 9 << 20, 3), "longer than 8 MiB"),
    ):
        client = gateway.client()
        client.socket.sendall(request)
        assert client.was_closed(), cause
        gateway.has_logged(cause)


run_tests(globals())
