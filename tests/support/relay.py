"""Passes TCP connections on to a server, until a test cuts them."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Self


class Relay(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), _Link)
        host, _, port = upstream.rpartition(":")
        self.upstream = (host, int(port))
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.clients: list[socket.socket] = []
        self.down = False
        self.lose_reply_to: bytes | None = None
        """The next request that holds this reaches the server, but its client is cut off."""

    def drop_connections(self) -> None:
        for client in self.clients:
            _hang_up(client)

    def go_down(self) -> None:
        self.down = True
        self.drop_connections()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.go_down()
        self.shutdown()
        self.server_close()


class _Link(BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        if self.server.down:
            return
        self.server.clients.append(self.request)
        with socket.create_connection(self.server.upstream) as upstream:
            replies = threading.Thread(target=self._copy, args=(upstream, self.request), daemon=True)
            replies.start()
            self._copy(self.request, upstream)
            replies.join()

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if source is self.request and (marker := self.server.lose_reply_to) and marker in data:
                    self.server.lose_reply_to = None
                    _hang_up(source)
                sink.sendall(data)
        _hang_up(sink)


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
