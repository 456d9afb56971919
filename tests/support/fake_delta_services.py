"""What Unity Catalog and Polaris serve for Delta tables, from their specifications."""

import json
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.support.fake_rest import Name, error
from tests.support.fake_services import FakePolaris, FakeUnity, unity_error
from tests.support.server import Reply, Request

_TABLE = "/v1/catalogs/{catalog}/schemas/{namespace}/tables/{table}"


class GenericPolaris(FakePolaris):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.generic_fields: dict[Name, dict[str, Any]] = {}

    def add(self, name: str, table_format: str, fields: dict[str, Any]) -> None:
        self.generic_tables["s", name], self.generic_fields["s", name] = table_format, fields

    def _load_generic_table(self, request: Request, name: Name) -> Reply:
        if name not in self.generic_fields:
            return super()._load_generic_table(request, name)
        return Reply.json(
            {"table": {"name": name[-1], "format": self.generic_tables[name]} | self.generic_fields[name]}
        )


class DeltaUnity(FakeUnity):
    """Holds one Delta table, `s.t`, once `add` has been called."""

    TABLE = ("s", "t")

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.credentials_api = self.api
        self.vend: Callable[[], dict[str, Any]] = dict
        """Gives the cloud's block of temporary credentials. The open server has none for local files."""
        self.lease_seconds = 3600
        self.commits: list[dict[str, Any]] = []
        """Those that are ratified, and not known to be published."""
        self.latest_version: int | None = None

    def add(self, location: str, **fields: object) -> None:
        usual = {"table_type": "EXTERNAL", "data_source_format": "DELTA", "storage_location": location}
        self.details[self.TABLE] = usual | {"columns": [{"name": "former", "type_name": "STRING"}]} | fields

    def ratify(self, version: int, staged: Path) -> None:
        status = staged.stat()
        moment = json.loads(staged.read_text().splitlines()[0])["commitInfo"]["inCommitTimestamp"]
        file = {"file-name": staged.name, "file-size": status.st_size}
        file["file-modification-timestamp"] = int(status.st_mtime * 1000)
        self.commits.insert(0, {"version": version, "timestamp": moment, **file})
        self.latest_version = version

    def _routes(self) -> dict[str, str]:
        table = f"GET {self.api}/delta{_TABLE.replace('{catalog}', self.name)}"
        return super()._routes() | {
            "table_credentials": f"POST {self.credentials_api}/temporary-table-credentials",
            "delta_config": f"GET {self.api}/delta/v1/config",
            "delta_table": table,
            "delta_credentials": f"{table}/credentials",
        }

    def _table_credentials(self, request: Request) -> Reply:
        body, table = json.loads(request.body), self._table_info(self.TABLE)
        if body.get("operation") not in ("READ", "READ_WRITE"):
            return unity_error(400, "INVALID_ARGUMENT", "The operation is not known.")
        if body.get("table_id") != table["table_id"]:
            return unity_error(404, "TABLE_DOES_NOT_EXIST", "No table has this id.")
        return Reply.json(self.vend() | {"expiration_time": self._expiry(), "url": table["storage_location"]})

    def _delta_config(self, request: Request) -> Reply:
        if request.query.get("catalog") != self.name or "1.0" not in request.query.get("protocol-versions", ""):
            return error(400, "BadRequestException", "A catalog and a protocol version that we share are needed")
        endpoint = f"GET {_TABLE.replace('namespace', 'schema')}"
        return Reply.json({"endpoints": [endpoint, f"{endpoint}/credentials"], "protocol-version": "1.0"})

    def _delta_table(self, _: Request, name: Name) -> Reply:
        if name != self.TABLE:
            return error(404, "NoSuchTableException", "The table does not exist")
        table = self._table_info(name)
        metadata = {
            "etag": str(uuid.uuid4()),
            "table-type": table["table_type"],
            "table-uuid": table["table_id"],
            "location": table["storage_location"],
            "created-time": 0,
            "updated-time": 0,
            "columns": {"type": "struct", "fields": []},
            "properties": table.get("properties", {}),
        }
        version = {} if self.latest_version is None else {"latest-table-version": self.latest_version}
        return Reply.json({"metadata": metadata, "commits": self.commits, **version})

    def _delta_credentials(self, request: Request, name: Name) -> Reply:
        keys = self.vend().get("aws_temp_credentials", {})
        grant = {
            "prefix": self._table_info(name)["storage_location"],
            "operation": request.query["operation"],
            "expiration-time-ms": self._expiry(),
            "config": {f"s3.{key.replace('_', '-')}": value for key, value in keys.items()},
        }
        return Reply.json({"storage-credentials": [grant]})

    def _expiry(self) -> int:
        return int((time.time() + self.lease_seconds) * 1000)
