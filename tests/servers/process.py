"""A program that listens on a free loopback port, and can be stopped and started again."""

import os
import shutil
import socket
import subprocess
import time

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def eventually(condition, seconds=90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {seconds} seconds"
        time.sleep(0.05)
    return value


class Process:
    start_seconds = 90

    def __init__(self, command, log, port=None, env=None):
        self.command, self.log, self.port, self.env = list(map(str, command)), log, port, env or {}

    def launch(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=os.environ | self.env)

    def start(self):
        self.launch()
        try:
            eventually(self.is_up, self.start_seconds)
        except BaseException:
            self.kill()
            raise
        return self

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.is_ready()

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        """As a supervisor would. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
