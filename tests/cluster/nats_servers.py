"""Real NATS servers on loopback."""

import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

PROGRAM = shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin")


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


class NatsServers:
    def __init__(self, folder, count, options):
        self.folder, self.processes = folder, {}
        ports = free_ports(2 * count)
        self._ports, self._route_ports, self._options = ports[:count], ports[count:], options
        self.url = "nats://" + ",".join(f"127.0.0.1:{port}" for port in self._ports)

    def start(self, number):
        command = [PROGRAM, "-js", "-a", "127.0.0.1", "-p", str(self._ports[number]), "-n", str(number)]
        command += ["-sd", self.folder / str(number), "-l", self.folder / f"{number}.log", *self._options]
        if len(self._ports) > 1:
            routes = [f"nats://127.0.0.1:{port}" for port in self._route_ports]
            command += ["--cluster_name", "test", "--cluster", routes[number], "--routes", ",".join(routes)]
        self.processes[number] = subprocess.Popen(command)
        for _ in range(500):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._ports[number])) == 0:
                    return
            time.sleep(0.02)
        pytest.fail("nats-server did not start")

    def kill(self, number):
        process = self.processes.pop(number)
        process.kill()
        process.wait()


@contextmanager
def running_nats(folder, count=1, options=()):
    if not PROGRAM:
        pytest.skip("nats-server is not installed (on Debian: apt-get install nats-server)")
    servers = NatsServers(folder, count, options)
    try:
        for number in range(count):
            servers.start(number)
        yield servers
    finally:
        for number in list(servers.processes):
            servers.kill(number)
