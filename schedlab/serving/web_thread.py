"""Runs an HTTP server on loopback. It has its own thread, so that no client can block the run."""

import asyncio
import logging
import socket
import ssl
import threading

from aiohttp import web

from schedlab.inputs.errors import InputError

HOST = "127.0.0.1"
#: When the server stops, the requests in progress get this long to finish.
SHUTDOWN_TIMEOUT_S = 0.2

#: A client gets an error response for a malformed request, so the lab's user needs no log of it.
_SILENT_LOGGER = logging.Logger("schedlab.http", logging.CRITICAL)


class WebThread:
    def __init__(self, port: int = 0) -> None:
        """Bind the port at once, so that a port in use is reported before the run starts."""
        try:
            self._socket = socket.create_server((HOST, port), backlog=1024)
        except OSError as error:
            raise InputError(f"port {port} cannot be used ({error.strerror}). Name another, or leave it out.") from None
        self.port: int = self._socket.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        # Ignore connection errors, such as a failed TLS handshake.
        self._loop.set_exception_handler(lambda loop, context: None)
        self._stop_requested = asyncio.Event()
        self._thread: threading.Thread | None = None

    def start(self, application: web.Application, tls: ssl.SSLContext | None = None) -> None:
        async def serve() -> None:
            runner = web.AppRunner(
                application,
                logger=_SILENT_LOGGER,
                access_log=None,
                handler_cancellation=True,
                shutdown_timeout=SHUTDOWN_TIMEOUT_S,
            )
            await runner.setup()
            await web.SockSite(runner, self._socket, ssl_context=tls).start()
            await self._stop_requested.wait()
            await runner.cleanup()

        self._thread = threading.Thread(target=lambda: self._loop.run_until_complete(serve()), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        if self._thread:
            self._loop.call_soon_threadsafe(self._stop_requested.set)
            self._thread.join(10 * SHUTDOWN_TIMEOUT_S)
        if not self._loop.is_running():
            self._loop.close()
            self._socket.close()
