# SPDX-License-Identifier: GPL-2.0
"""The client's side of SCRAM (RFC 5802), in parts that a test can bend."""

import hashlib
import hmac
from base64 import b64decode, b64encode

HASHES = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}


def attributes(token):
    return dict(part.split("=", 1) for part in token.decode().split(","))


class Scram:
    def __init__(self, mechanism, name, password, header="n,,", extensions=""):
        self.hash, self.password, self.header = HASHES[mechanism], password.encode(), header
        escaped = name.replace("=", "=3D").replace(",", "=2C")
        self.bare = f"n={escaped},r=nonce{extensions}"
        self.first = (header + self.bare).encode()

    def final(self, challenge, nonce="{}", header=None):
        """Also sets self.verdict, which the server must answer with."""
        given = attributes(challenge)
        binding = b64encode((header or self.header).encode()).decode()
        unproven = f"c={binding},r={nonce.format(given['r'])}"
        exchange = f"{self.bare},{challenge.decode()},{unproven}".encode()
        salt, iterations = b64decode(given["s"]), int(given["i"])
        salted = hashlib.pbkdf2_hmac(self.hash, self.password, salt, iterations)
        client_key = hmac.digest(salted, b"Client Key", self.hash)
        signature = hmac.digest(hashlib.new(self.hash, client_key).digest(), exchange, self.hash)
        server_key = hmac.digest(salted, b"Server Key", self.hash)
        self.verdict = b"v=" + b64encode(hmac.digest(server_key, exchange, self.hash))
        proof = bytes(a ^ b for a, b in zip(client_key, signature))
        return f"{unproven},p=".encode() + b64encode(proof)
