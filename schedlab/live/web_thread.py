"""An HTTP server on loopback, on a thread of its own, so that no client can hold a run up."""

import asyncio
import logging
import socket
import ssl
import threading

from aiohttp import web

from schedlab.inputs.errors import InputError

HOST = "127.0.0.1"
GOODBYE_S = 0.2

#: A client's malformed request is answered, and is no news to whoever runs the lab.
_SILENT = logging.Logger("schedlab.http", logging.CRITICAL)


class WebThread:
    def __init__(self, port: int = 0) -> None:
        """Takes the port at once, so that a run does not boot in vain."""
        try:
            self._socket = socket.create_server((HOST, port), backlog=1024)
        except OSError as error:
            raise InputError(f"port {port} cannot be used ({error.strerror}). Name another, or leave it out.") from None
        self.port: int = self._socket.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda loop, context: None)  # such as a failed TLS handshake
        self._over = asyncio.Event()
        self._thread: threading.Thread | None = None

    def start(self, application: web.Application, tls: ssl.SSLContext | None = None) -> None:
        async def serve() -> None:
            runner = web.AppRunner(
                application, logger=_SILENT, access_log=None, handler_cancellation=True, shutdown_timeout=GOODBYE_S
            )
            await runner.setup()
            await web.SockSite(runner, self._socket, ssl_context=tls).start()
            await self._over.wait()
            await runner.cleanup()

        self._thread = threading.Thread(target=lambda: self._loop.run_until_complete(serve()), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        if self._thread:
            self._loop.call_soon_threadsafe(self._over.set)
            self._thread.join(10 * GOODBYE_S)
        if not self._loop.is_running():
            self._loop.close()
            self._socket.close()
