# SPDX-License-Identifier: GPL-2.0
"""A guest whose gateway can be killed and whose power can be cut, for clients on the host."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

SELFTESTS = Path(__file__).resolve().parents[1]
PATIENCE = 120


def wait_for(what, check):
    deadline = time.monotonic() + PATIENCE
    while not check():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


class Guest:
    """Runs @script, whose $1 is the port. It takes commands, and answers each with a dot."""

    def __init__(self, directory, script):
        self.directory, self.script = directory, script
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def boot(self):
        options = ["--no-build", "--timeout", "0", "--memory", "512M", "--disk-size", "512M"]
        options += ["--disk", self.directory / "disk", "--pidfile", self.directory / "pid"]
        with open(self.directory / "guest.log", "a") as log:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "TERM", SELFTESTS / "vm/run", *options]
                + ["--publish", str(self.port), "--", "bash", "-c", self.script]
                + ["guest", str(self.port)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.answer()

    def answer(self):
        lines = []
        while (line := self.process.stdout.readline()) != ".\n":
            if not line:
                raise EOFError("the guest has died")
            lines.append(line)
        return lines

    def tell(self, command):
        print(command, file=self.process.stdin, flush=True)
        return self.answer()

    def cut(self):
        os.kill(int((self.directory / "pid").read_text()), signal.SIGKILL)
        self.process.wait()
        self.boot()

    def stop(self):
        self.process.stdin.close()
        if self.process.wait():
            raise ChildProcessError("the guest failed")

    def client_settings(self, name):
        return {
            "bootstrap.servers": f"127.0.0.1:{self.port}",
            "client.id": name,
            "reconnect.backoff.ms": 20,
            "reconnect.backoff.max.ms": 100,
            # The published port accepts a connection while the guest is still booting.
            "api.version.request.timeout.ms": PATIENCE * 1000,
            "socket.connection.setup.timeout.ms": PATIENCE * 1000,
        }


class Task(threading.Thread):
    """Calls step() until it is told to end. An exception in one ends the run."""

    def __init__(self):
        super().__init__(daemon=True)
        self.ending = False
        self.start()

    def run(self):
        while not self.ending:
            self.step()
        self.finish()

    def finish(self):
        pass


def run_and_record(guest, events, run, *arguments):
    """Saves @events however the run ends, and exits at once: the clients would wait for the gateway."""

    def end(status):
        lines = [json.dumps(event) + "\n" for event in events.copy()]
        (guest.directory / "history").write_text("".join(lines))
        os._exit(status)

    def fail(*exception):
        sys.__excepthook__(*exception)
        end(1)

    sys.excepthook = fail
    threading.excepthook = lambda failure: fail(*failure[:3])
    run(*arguments)
    end(0)
