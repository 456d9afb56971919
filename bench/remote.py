"""Serves a dataset as a REST catalog and an S3 bucket, both read-only and with a wait before each reply."""

import asyncio
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from email.utils import formatdate
from pathlib import Path
from urllib.parse import unquote

from bench.dataset import BUCKET
from bench.engine import Setup
from bench.rest_catalog import RestCatalog, listening, prepare

_RANGE = re.compile(rb"^range: *bytes=(\d*)-(\d*)", re.IGNORECASE | re.MULTILINE)


@dataclass
class _Lake(RestCatalog):
    files: dict[str, Path] = field(default_factory=dict)
    """By the path of their URL."""

    async def answer(self, method: bytes, target: bytes, headers: bytes, writer: asyncio.StreamWriter) -> None:
        file = self.files.get(unquote(target.partition(b"?")[0]))
        if not file:
            return await super().answer(method, target, headers, writer)
        about = file.stat()
        status, start, end = "200 OK", 0, about.st_size
        lines = [f'ETag: "{about.st_mtime_ns:x}"', f"Last-Modified: {formatdate(about.st_mtime, usegmt=True)}"]
        if asked := _RANGE.search(headers):
            first, last = asked.groups()
            start = int(first) if first else max(0, end - int(last))
            end = min(end, int(last) + 1) if first and last else end
            status = "206 Partial Content"
            lines.append(f"Content-Range: bytes {start}-{end - 1}/{about.st_size}")
        writer.write("\r\n".join([f"HTTP/1.1 {status}", *lines, f"Content-Length: {end - start}", "", ""]).encode())
        if method == b"GET" and not writer.is_closing():
            # The kernel copies the bytes, so that the server takes little from the engine's cores.
            with file.open("rb") as content:
                await asyncio.get_running_loop().sendfile(writer.transport, content, start, end - start)


@contextmanager
def through_rest(local: Setup, latency: float) -> Iterator[Setup]:
    """A setup whose engines reach the tables through the server."""
    lake = _Lake({}, latency)
    with listening(lake):
        setup = replace(local, url=lake.url)
        results = {
            (setup.namespace, name): {
                "metadata-location": table.metadata_location,
                "metadata": json.loads(table.metadata.model_dump_json()),
                "config": {},
            }
            for name, table in setup.dataset.tables.items()
        }
        lake.replies = prepare(results)
        bucket = setup.dataset.folder / "warehouse"
        lake.files = {f"/{BUCKET}/{file.relative_to(bucket)}": file for file in bucket.rglob("*") if file.is_file()}
        yield setup
