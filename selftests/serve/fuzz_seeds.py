# SPDX-License-Identifier: GPL-2.0
"""fuzz_seeds.py TARGET DIRECTORY: write the seeds of one of the gateway's fuzz targets."""

import gzip
import struct
import sys
from base64 import b64encode
from pathlib import Path

import lz4.frame
import snappy
import zstandard
from batches import batch, record
from scram import HASHES, Scram
from wire import APIS, STRUCTS, encode_request, frame

SAMPLES = {"BOOL": True, "UUID": bytes(range(16)), "STRING": "name", "BYTES": b"\0bytes"}
# Long enough for the encoder to make it a piece of its own.
SAMPLES["RECORDS"] = bytes(2048)


def sample(kind):
    if kind not in STRUCTS:
        return SAMPLES.get(kind, 3)
    return {
        field.name: [sample(field.kind)] if field.is_array else sample(field.kind)
        for field in STRUCTS[kind]
    }


def request():
    for title, api in APIS.items():
        for version in api.versions:
            yield encode_request(title, version, sample(api.name + "_request"))[4:]
        yield encode_request(title, api.versions[-1], {})[4:]


def java_snappy(data):
    blocks = [snappy.compress(part) for part in (data[:9], data[9:])]
    return b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1) + b"".join(map(frame, blocks))


def produced():
    headers = [(b"name", b"value"), (b"", None)]
    keyed = [record(b"value " * 30, b"key", headers), record(None, b"", timestamp=-1)]
    for codec, compress in (
        (0, bytes),
        (1, gzip.compress),
        (2, snappy.compress),
        (2, java_snappy),
        (3, lz4.frame.compress),
        (4, zstandard.compress),
    ):
        yield b"\2" + batch(keyed, compress, attributes=codec)
    yield b"\5" + batch([b"", b"a"], producer_id=1, producer_epoch=0, base_sequence=0)


def login():
    """The target's one user has this name and password, and its random bytes are zeros."""
    zeros = b64encode(bytes(24))
    exchanges = {"PLAIN": [b"a,b\0a,b\0secret"]}
    for mechanism in HASHES:
        scram = Scram(mechanism, "a,b", "secret", header="n,a=a=2Cb,", extensions=",x=y")
        exchanges[mechanism] = [scram.first, scram.final(b"r=nonce%s,s=%s,i=1" % (zeros, zeros))]
    versions = encode_request("ApiVersions", 3, sample("api_versions_request"))
    yield b"\1" + versions + encode_request("Metadata", 0, {})
    for mechanism, tokens in exchanges.items():
        bare, wrapped = (
            encode_request("SaslHandshake", v, {"mechanism": mechanism}) for v in (0, 1)
        )
        yield b"\1" + bare + b"".join(frame(token) for token in tokens)
        for version in APIS["SaslAuthenticate"].versions:
            steps = [encode_request("SaslAuthenticate", version, {"auth_bytes": t}) for t in tokens]
            yield b"\0" + versions + wrapped + b"".join(steps)


target, directory = sys.argv[1:]
for number, seed in enumerate({"request": request, "login": login, "produced": produced}[target]()):
    Path(directory, f"seed-{number}").write_bytes(seed)
