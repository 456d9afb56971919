"""Stands in front of the real Hive Metastore, to see each call, to change or lose some, and to play other versions."""

import itertools
import socket
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

from hive_metastore import ThriftHiveMetastore, ttypes
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.table import Table
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TApplicationException, TException, TMessageType
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport, TFramedTransport, TTransportException

from tests.support.lake import ids, write
from tests.support.testbed import setting, unique


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Any
    connection: int
    sequence: int


Proceed = Callable[[], Any]
Interceptor = Callable[[Call, Proceed], Any]
"""Returns the call's result, or raises one of its exceptions or `HangUp`."""


class HangUp(Exception):
    """Closes the connection, after sending `last_words` as they are."""

    def __init__(self, last_words: bytes = b"") -> None:
        self.last_words = last_words


def throw(exception: Exception) -> Interceptor:
    def interceptor(*_: object) -> NoReturn:
        raise exception

    return interceptor


def lose_reply(_: Call, proceed: Proceed) -> NoReturn:
    proceed()
    raise HangUp


class RealClient:
    """A connection to the real metastore. Thrift's exceptions are immutable, which `contextmanager` cannot bear."""

    def __enter__(self) -> ThriftHiveMetastore.Client:
        host, port = setting("HMS").split(":")
        self._transport = TBufferedTransport(TSocket(host, int(port)))
        self._transport.open()
        return ThriftHiveMetastore.Client(TBinaryProtocol(self._transport))

    def __exit__(self, *_: object) -> None:
        self._transport.close()


class Database:
    """A new database in the real metastore for the length of a `with` block, with its files in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.name = unique("proxied")
        self.location = f"file://{folder}/{self.name}"
        self.catalog = HiveCatalog("hms", uri=f"thrift://{setting('HMS')}", **{"hive.hive2-compatible": "true"})

    def attach(self, *addresses: str, transport: str | None = None) -> str:
        """Attaches the catalog `hms` with only this database, and uses it."""
        options = f"TYPE hms, SCHEMAS ({self.name})" + (f", TRANSPORT {transport}" if transport else "")
        return f"ATTACH '{','.join(addresses)}' AS hms ({options}); USE hms.{self.name}"

    def write(self, table: str, *values: int) -> Table:
        return write(self.catalog, f"{self.name}.{table}", ids(values))

    def entry(self, table: str) -> ttypes.Table:
        with RealClient() as client:
            return client.get_table(self.name, table)

    def lock(self, table: str) -> int:
        """Takes the table's lock as another writer would."""
        component = ttypes.LockComponent(ttypes.LockType.EXCLUSIVE, ttypes.LockLevel.TABLE, self.name, table)
        with RealClient() as client:
            return client.lock(ttypes.LockRequest([component], user="other", hostname="elsewhere")).lockid

    def unlock(self, lock: int) -> None:
        with RealClient() as client:
            client.unlock(ttypes.UnlockRequest(lock))

    def locks(self, table: str | None = None) -> set[int]:
        """Both held and waiting."""
        with RealClient() as client:
            return {lock.lockid for lock in client.show_locks(ttypes.ShowLocksRequest(self.name, table)).locks or []}

    def __enter__(self) -> Self:
        self.catalog.create_namespace(self.name, {"location": self.location})
        return self

    def __exit__(self, *_: object) -> None:
        for lock in self.locks():
            self.unlock(lock)
        with RealClient() as client:
            if self.name in client.get_all_databases():
                client.drop_database(self.name, deleteData=False, cascade=True)


class TcpServer:
    """Serves each connection in a thread, inside a `with` block."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._closing = threading.Event()
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.connections: list[socket.socket] = []

    def serve(self, connection: socket.socket) -> None:
        raise NotImplementedError

    def hang(self, *_: object) -> NoReturn:
        self._closing.wait()
        raise HangUp

    def close_connections(self) -> None:
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def stop(self) -> None:
        """Refuses connections from now on."""
        self._closing.set()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.close_connections()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.connections.append(connection)
                threading.Thread(target=self._converse, args=(connection,), daemon=True).start()

    def _converse(self, connection: socket.socket) -> None:
        with connection, suppress(OSError, EOFError, TTransportException):
            try:
                self.serve(connection)
            except HangUp as hang_up:
                connection.sendall(hang_up.last_words)


class Impostor(TcpServer):
    """Says `words` to whatever it hears, and hangs up. Without any, it stays silent."""

    def __init__(self, words: bytes | None = None) -> None:
        super().__init__()
        self._words = words

    def serve(self, connection: socket.socket) -> None:
        connection.recv(65536)
        if self._words is None:
            self.hang()
        raise HangUp(self._words)


class HmsProxy(TcpServer):
    def __init__(self, framed: bool = False) -> None:
        super().__init__()
        self._framed = framed
        self.calls: list[Call] = []
        self._interceptors: dict[str, Iterator[Interceptor]] = defaultdict(lambda: iter(()))

    def intercept(self, name: str, interceptor: Interceptor, times: int | None = None) -> None:
        self._interceptors[name] = itertools.repeat(interceptor) if times is None else iter([interceptor] * times)

    def remove(self, *names: str) -> None:
        """Plays a version that does not have these calls."""
        for name in names:
            missing = TApplicationException(TApplicationException.UNKNOWN_METHOD, f"Invalid method name: '{name}'")
            self.intercept(name, throw(missing))

    def names(self) -> list[str]:
        return [call.name for call in self.calls]

    def received(self, name: str) -> list[Any]:
        """The arguments of each such call."""
        return [call.arguments for call in self.calls if call.name == name]

    def serve(self, connection: socket.socket) -> None:
        stream = TSocket()
        stream.setHandle(connection)
        if self._framed and connection.recv(1, socket.MSG_PEEK) >= b"\x80":
            raise HangUp  # An unframed message looks like a frame of negative size.
        protocol = TBinaryProtocol((TFramedTransport if self._framed else TBufferedTransport)(stream), strictRead=True)
        with RealClient() as upstream:
            while True:
                name, _, sequence = protocol.readMessageBegin()
                arguments = getattr(ThriftHiveMetastore, f"{name}_args")()
                arguments.read(protocol)
                reply = self._answer(Call(name, arguments, self.connections.index(connection), sequence), upstream)
                failed = isinstance(reply, TApplicationException)
                protocol.writeMessageBegin(name, TMessageType.EXCEPTION if failed else TMessageType.REPLY, sequence)
                reply.write(protocol)
                protocol.trans.flush()

    def _answer(self, call: Call, upstream: ThriftHiveMetastore.Client) -> Any:  # noqa: ANN401
        self.calls.append(call)
        interceptor = next(self._interceptors[call.name], lambda _, proceed: proceed())
        result = getattr(ThriftHiveMetastore, f"{call.name}_result")()
        try:
            result.success = interceptor(call, lambda: getattr(upstream, call.name)(**vars(call.arguments)))
        except TApplicationException as failure:
            return failure
        except TException as failure:
            (field,) = (spec[2] for spec in result.thrift_spec[1:] if spec and isinstance(failure, spec[3][0]))
            setattr(result, field, failure)
        return result
