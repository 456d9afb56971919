"""Schedules whose times a test chooses."""

import time
from datetime import UTC, datetime, timedelta

from tests.registered.api import Json

EVERY_SECOND = {"cron": "* * * * * *"}


def now() -> datetime:
    return datetime.now(UTC)


def moment(text: str) -> datetime:
    parsed = datetime.fromisoformat(text)
    assert parsed.utcoffset() == timedelta(0), text
    return parsed


def distant(**fields: object) -> Json:
    """A schedule that is not due for months."""
    return {"cron": f"0 0 1 {(now().month + 5) % 12 + 1} *"} | fields


def soon(*delays: int) -> tuple[Json, list[datetime]]:
    """A schedule that is due after each of so many seconds and then rests for most of a minute; and those times."""
    start = now().replace(microsecond=0) + timedelta(seconds=1)
    times = [start + timedelta(seconds=delay) for delay in delays]
    return {"cron": f"{','.join(map(str, sorted(each.second for each in times)))} * * * * *"}, times


def sleep_until(then: datetime) -> None:
    time.sleep(max(0, (then - now()).total_seconds()))
