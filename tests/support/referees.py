"""Proxies that add the check for conflicting commits to servers that lack it."""

import json
import threading
from dataclasses import replace
from email.message import Message

from tests.support.s3_proxy import S3Proxy
from tests.support.server import Reply, Request


class Queue(S3Proxy):
    """Passes on one request at a time. SeaweedFS checks a commit and applies it in two steps."""

    def __init__(self, endpoint: str) -> None:
        super().__init__(endpoint)
        self._turn = threading.RLock()

    def answer(self, request: Request) -> Reply:
        with self._turn:
            return super().answer(request)


class GlueVersions(Queue):
    """Refuses an update with a stale `VersionId`, as Glue does and moto does not."""

    def answer(self, request: Request) -> Reply:
        with self._turn:
            if request.headers["X-Amz-Target"] == "AWSGlue.UpdateTable" and self._is_stale(request):
                return Reply.json({"__type": "ConcurrentModificationException", "Message": "stale version"}, 400)
            return super().answer(request)

    def _is_stale(self, request: Request) -> bool:
        update, headers = json.loads(request.body), Message()
        headers["X-Amz-Target"] = "AWSGlue.GetTable"
        for name in ("Authorization", "Content-Type"):
            headers[name] = request.headers[name]
        table = {"DatabaseName": update["DatabaseName"], "Name": update["TableInput"]["Name"]}
        current = super().answer(replace(request, headers=headers, body=json.dumps(table).encode()))
        return "VersionId" in update and update["VersionId"] != json.loads(current.body)["Table"]["VersionId"]
