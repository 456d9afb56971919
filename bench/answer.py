"""What an engine returns for a statement."""

from dataclasses import dataclass

Row = tuple[object, ...]


@dataclass(frozen=True)
class Answer:
    columns: list[str]
    rows: list[Row]
    seconds: float


class EngineError(Exception):
    """An engine exited, hung, or printed something that is not an answer."""
