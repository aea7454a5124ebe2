"""What the Python drivers share. The suite's package comment describes the commands."""

import os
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


def security(protocol, **names):
    """Returns a client's settings for TLS and SASL, given its names for the protocol and for each variable."""
    settings = {name: value for variable, name in names.items() if (value := os.environ.get("HIGHWATER_" + variable))}
    if settings:
        settings[protocol] = "SASL_SSL" if names["SASL_MECHANISM"] in settings else "SSL"
    return settings


def main(*commands):
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    {command.__name__: command for command in commands}[sys.argv[1]](*sys.argv[2:])
