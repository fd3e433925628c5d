"""Contestants, each in a process of its own that is stopped while another is timed, because idle thread pools spin."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from typing import Any
from unittest import mock


def _serve(connection: Connection) -> None:
    turns: Iterator[Any] = iter(())
    while True:
        if request := connection.recv():
            function, *arguments = request
            turns = function(*arguments)
        connection.send(next(turns))


class Contestant:
    """A process that runs a generator, one step at a time."""

    def __init__(self, name: str, environment: Mapping[str, str] | None = None) -> None:
        self.name = name
        self._connection, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,))
        with mock.patch.dict(os.environ, environment or {}):
            self._process.start()
        theirs.close()

    def start(self, turns: Callable[..., Iterator[Any]], *arguments: Any) -> Any:
        """What `turns(name, *arguments)` yields first."""
        return self._ask((turns, self.name, *arguments))

    def take_turn(self) -> Any:
        """What it yields next."""
        return self._ask(None)

    def _ask(self, request: tuple[Any, ...] | None) -> Any:
        assert self._process.pid is not None
        os.kill(self._process.pid, signal.SIGCONT)
        self._connection.send(request)
        answer = self._connection.recv()
        os.kill(self._process.pid, signal.SIGSTOP)
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()
