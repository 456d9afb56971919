"""A listener on loopback that tells whether anything connected to it, in whatever protocol."""

import select
import socket
import threading
from contextlib import suppress
from typing import Self

_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Trap:
    """It turns each client away. Its port is held on IPv6 too, where there is that, since `localhost` means both."""

    def __init__(self) -> None:
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.port = self._sockets[0].getsockname()[1]
        with suppress(OSError):
            self._sockets.append(socket.create_server(("::1", self.port), family=socket.AF_INET6))
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        self._heard: list[bytes] = []
        self._accepting = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)

    def take(self) -> list[bytes]:
        """The first bytes of each connection since the last call, with those that the system still holds."""
        self._accept()
        with self._accepting:
            heard, self._heard = self._heard, []
        return heard

    def _listen(self) -> None:
        while not self._closing.is_set():
            select.select(self._sockets, [], [], 0.05)
            self._accept()

    def _accept(self) -> None:
        with self._accepting:
            while waiting := select.select(self._sockets, [], [], 0)[0]:
                with waiting[0].accept()[0] as client:
                    self._heard.append(b"")
                    client.settimeout(0.3)  # MySQL's clients wait for the server to speak
                    with suppress(OSError):
                        self._heard[-1] = client.recv(65536)
                    with suppress(OSError):
                        client.sendall(_REFUSAL)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        for listener in self._sockets:
            listener.close()
