#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""An OTLP/HTTP receiver that decodes with opentelemetry-proto.

As a program, "receiver.py PORT FILE" appends a line of JSON to FILE for each log record.
"""

import gzip
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as service


def plain(value):
    kind = value.WhichOneof("value")
    return kind and getattr(value, kind)


def attributes(pairs):
    assert len({pair.key for pair in pairs}) == len(pairs), "a key is repeated"
    return {pair.key: plain(pair.value) for pair in pairs}


def flatten(request):
    return [
        {
            "body": plain(record.body),
            "time": record.time_unix_nano,
            "observed": record.observed_time_unix_nano,
            "severity": [record.severity_number, record.severity_text],
            "attributes": attributes(record.attributes),
            "resource": attributes(logs.resource.attributes),
        }
        for logs in request.resource_logs
        for scope in logs.scope_logs
        for record in scope.log_records
    ]


def partial_success(rejected, message):
    partial = service.ExportLogsPartialSuccess(rejected_log_records=rejected, error_message=message)
    return service.ExportLogsServiceResponse(partial_success=partial).SerializeToString()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        records = flatten(service.ExportLogsServiceRequest.FromString(body))
        status, headers, answer = self.server.answer(self, records)
        self.send_response(status)
        usual = {"Content-Type": "application/x-protobuf", "Content-Length": len(answer)}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


def receiver(port, answer):
    """answer(request, records) gives the status, the headers and the body."""
    server = HTTPServer(("127.0.0.1", port), Handler)
    server.answer = answer
    return server


def store(_, records):
    with open(sys.argv[2], "a") as file:
        file.write("".join(json.dumps(record, default=repr) + "\n" for record in records))
        file.flush()
        os.fsync(file.fileno())
    return 200, {}, b""


if __name__ == "__main__":
    receiver(int(sys.argv[1]), store).serve_forever()
