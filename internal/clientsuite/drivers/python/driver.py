"""What the Python drivers share. The suite's package comment describes the commands."""

import signal
import sys
import threading

stopping = threading.Event()


def records():
    for line in sys.stdin.buffer:
        key, _, value = line.rstrip(b"\n").partition(b":")
        yield key, value


def report(key, value):
    sys.stdout.buffer.write(key + b":" + value + b"\n")
    sys.stdout.buffer.flush()


def main(*commands):
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    {command.__name__: command for command in commands}[sys.argv[1]](*sys.argv[2:])
