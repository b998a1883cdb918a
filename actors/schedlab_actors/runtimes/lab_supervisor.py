"""This program starts the lab's Ray cluster and keeps it whole. It replaces worker nodes and spare actors that die.

Its arguments are the state file, the number of nodes, and the modules that the spares import.
"""

import logging
import math
import os
import secrets
import sys
from pathlib import Path
from typing import Any

from schedlab_actors.runtimes import ray as private  # isort: skip

import ray
from ray.cluster_utils import Cluster

from schedlab_actors.runtimes.lab_cluster import HOME_MARKER, NAMESPACE, Node, Process, State
from schedlab_actors.runtimes.ray_host import start_actor

#: The cluster has about this many spares, which is enough for a run with three shards.
SPARES = 6
CHECK_EVERY_S = 0.5


class Supervisor:
    def __init__(self, path: Path, state: State, node_count: int, modules: list[str]) -> None:
        self._path = path
        self._state = state
        self._node_count = node_count
        self._modules = modules
        self._cluster = Cluster()  # Its processes end with this one.
        #: For each spare, this has the call that ends when it is warm or dead, its node's id, its name and its actor.
        self._calls: dict[Any, tuple[str, str, Any]] = {}
        self._warming: set[str] = set()

    def run(self) -> None:
        state = self._state
        state.nodes.append(self._start_node())
        ray.init(address=self._cluster.address, namespace=NAMESPACE, logging_level=logging.ERROR)
        state.nodes += [self._start_node() for _ in range(1, self._node_count)]
        written = ""
        while state.nodes[0].is_up:
            self._replace_dead_nodes()
            self._start_spares()
            self._follow_spares()
            if not self._warming:
                state.address = self._cluster.address
            if repr(state) != written:
                for node in state.nodes:
                    node.note_children()
                written = repr(state)
                state.write(self._path)
        state.has_lost_head = True
        state.write(self._path)

    def _start_node(self) -> Node:
        return private.add_node(self._cluster, cpus=math.ceil((os.cpu_count() or 1) / self._node_count))

    def _replace_dead_nodes(self) -> None:
        for index, node in enumerate(self._state.nodes):
            if index and not node.is_up:
                node.kill()
                self._state.nodes[index] = self._start_node()

    def _start_spares(self) -> None:
        for node in self._state.nodes:
            existing = sum(node_id == node.id for node_id, _, _ in self._calls.values())
            for _ in range(math.ceil(SPARES / self._node_count) - existing):
                name = f"spare-{secrets.token_hex(8)}"
                actor = start_actor(name, node.id)
                self._calls[actor.warm_up.remote(self._modules)] = node.id, name, actor
                self._warming.add(name)

    def _follow_spares(self) -> None:
        """List the spares that have become warm, and forget those that have died."""
        for call in ray.wait(list(self._calls), timeout=CHECK_EVERY_S)[0]:
            _, name, actor = spare = self._calls.pop(call)
            if name in self._warming:
                self._warming.remove(name)
                self._calls[actor.wait_for_ever.remote()] = spare
        for node in self._state.nodes:
            spares = (name for node_id, name, _ in self._calls.values() if node_id == node.id)
            node.spares = sorted(set(spares) - self._warming)


def main(path: Path, node_count: int, modules: list[str]) -> None:
    home = private.new_home()
    (home / HOME_MARKER).touch()
    state = State(Process.of(os.getpid()), str(home), private.TOKEN, python=sys.prefix)
    state.write(path)
    with private._private_home(home):
        Supervisor(path, state, node_count, modules).run()
    state.kill()
    os._exit(0)  # Ray's own clean-up would wait for the head.


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
