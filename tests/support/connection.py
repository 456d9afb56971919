"""How to reach a catalog, spelled as ATTACH, as TOML or for the HTTP API."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

from bench.peers.duckdb_connection import literal
from tests.support.lakemoor import Lakemoor

Value = str | bool | list[str]
Options = dict[str, Value]

_STORES = ("s3", "oss", "azure", "gcs")


@dataclass(frozen=True)
class Connection:
    kind: str
    location: str
    options: Options = field(default_factory=dict)
    """As in ATTACH."""
    secret: Options = field(default_factory=dict)
    """With its TYPE."""
    scope: list[str] = field(default_factory=list)
    """What the secret may be used for, when it is shared."""
    environment: dict[str, str] = field(default_factory=dict)

    def having(self, **options: Value) -> Self:
        return replace(self, options=self.options | options)

    def moved(self, old: str, new: str) -> Self:
        """With one address in place of another, wherever it stands."""
        return type(self)(**json.loads(json.dumps(vars(self)).replace(old, new)))

    def attach(self, name: str) -> list[str]:
        secret = [create_secret(f"{name}_login", self.secret)] if self.secret else []
        options = [f"TYPE {self.kind}", *_sql_pairs(self.options), *([f"SECRET {name}_login"] if secret else [])]
        return [*secret, f"ATTACH {literal(self.location)} AS {name} ({', '.join(options)})"]

    def toml(self, name: str) -> str:
        keys = {"name": name} | ({"uri": self.location} if self.location else {}) | self.options
        if not self.secret:
            return toml_table(f"[catalog.{self.kind}]", keys)
        catalog = toml_table(f"[catalog.{self.kind}]", keys | {"secret": f"{name}_login"})
        return catalog + toml_table(f"secrets.{name}_login", self.secret | {"scope": self.scope})

    def definition(self) -> dict[str, Any]:
        """The body that registers it, with the credentials among the options."""
        options = {key.lower(): value for key, value in (self.options | self.secret).items() if key != "TYPE"}
        return {"type": self.kind, "location": self.location, "options": options}

    def set_up(self, lakemoor: Lakemoor, name: str, way: str = "attach") -> list[str]:
        """Prepares the binary's home and environment. Gives the statements with which a session must start."""
        lakemoor.environment |= self.environment
        lakemoor.configure(self.toml(name) if way == "toml" else "")
        return [] if way == "toml" else self.attach(name)


def create_secret(name: str, keys: Options) -> str:
    others = {key: value for key, value in keys.items() if key != "TYPE"}
    pairs = [f"TYPE {keys['TYPE']}", *_sql_pairs(others)]
    return f"CREATE SECRET {name} ({', '.join(pairs)})"


def toml_table(header: str, options: Options) -> str:
    """Flat storage options, such as S3_REGION, go into their blocks."""
    lines = [f"[{header}]"]
    for key, value in options.items():
        store, _, rest = key.lower().partition("_")
        name = f"{store}-storage.{rest.replace('_', '-')}" if store in _STORES else key.lower()
        lines.append(f"{name} = {json.dumps(value)}")
    return "\n".join(lines) + "\n"


def _sql_pairs(options: Options) -> list[str]:
    return [f"{key} {_sql(value)}" for key, value in options.items()]


def _sql(value: Value) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(literal, value))})"
    return str(value).lower() if isinstance(value, bool) else literal(value)
