"""Runs the HTTP server of a lesson, such as a scheduler extender."""

import contextlib
import runpy
import threading
import traceback
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from schedlab.inputs.errors import InputError
from schedlab.inputs.files import read_file
from schedlab.learning.lesson import Lesson


@contextlib.contextmanager
def lesson_server(lesson: Lesson) -> Iterator[int]:
    """Run the lesson's server on loopback and yield its port, or yield 0 if the lesson has no server."""
    if not lesson.outline.serve:
        yield 0
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), _handler(lesson)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _handler(lesson: Lesson) -> type[BaseHTTPRequestHandler]:
    place = lesson.locate(("serve",))
    name = read_file(lesson.folder / lesson.outline.serve, place).name
    try:
        handler = runpy.run_path(name).get("Handler")
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == name]
        where = f"{name}:{lines[-1]}" if lines else name
        raise InputError(f"{place}: {where} raised {type(error).__name__}: {error}. Fix that file.") from None
    if not isinstance(handler, type) or not issubclass(handler, BaseHTTPRequestHandler):
        raise InputError(f"{place}: {name} has no handler. Define `class Handler(BaseHTTPRequestHandler)` in it.")
    return handler
