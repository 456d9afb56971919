"""Prints the figures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import ceil, fsum
from statistics import geometric_mean, median

from bench.lakemoor import NAME as OURS
from bench.listing import Listing
from bench.measure import Measurement
from bench.peer import DUCKDB_1, DUCKDB_2, DUCKDB_MEMORY

MIB = 1 << 20
_FAILED = ("failed", "", "")


class Table:
    """A line for each query as it finishes, then the summary."""

    def __init__(
        self,
        engines: Sequence[str],
        quotients: Sequence[tuple[str, str]] = (),
        halves: bool = False,
        disk: bool = False,
    ) -> None:
        """The summary divides the times of the first engine of each of `quotients` by those of the second.

        With `halves`, it also has the odd and the even queries apart. With `disk`, our disk runs are shown.
        """
        self._quotients = quotients
        self._halves = halves
        self._numbers: dict[str, int] = {}
        self._results: dict[str, list[Measurement]] = {name: [] for name in engines}
        self._has_ratios = OURS in engines and any(map(_is_peer, engines))
        self._has_disk = disk and OURS in engines

    def print_header(self) -> None:
        titles = [*self._results, *(["best peer / ours"] if self._has_ratios else [])]
        print((" " * (10 + 7 * self._has_disk) + "".join(f"{title:>24}" for title in titles)).rstrip())
        kinds = {name: ("first", "warm", *["disk"] * (self._has_disk and name == OURS)) for name in self._results}
        _print_line("ms", [(*own, "MiB") for own in kinds.values()], kinds[OURS] if self._has_ratios else ())

    def print_query(self, label: str, number: int, measurements: Mapping[str, Measurement]) -> None:
        self._numbers[label] = number
        for name, measurement in measurements.items():
            self._results[name].append(measurement)
        self._print(label, {name: [measurements[name]] for name in self._results}, sum, sum, ratios=True)

    def print_summary(self) -> None:
        print()
        self._print("total", self._results, sum, None, ratios=True)
        self._print("geomean", self._results, geometric_mean, None, ratios=True)
        parts = {"all": list(range(len(self._numbers)))}
        for half, remainder in (("odd", 1), ("even", 0)) if self._halves else ():
            if places := [at for at, number in enumerate(self._numbers.values()) if number % 2 == remainder]:
                parts[half] = places
                results = {name: [own[at] for at in places] for name, own in self._results.items()}
                self._print(f"  {half}", results, geometric_mean, None, ratios=True)
        self._print("maximum", self._results, max, max, ratios=False)
        for part, places in parts.items() if self._has_ratios else ():
            self._print_each_best(part, places)
        for dividend, divisor in self._quotients:
            self._print_quotient(dividend, divisor)
        self._print_memory()

    def _print_memory(self) -> None:
        whole = {name: own for name, own in self._results.items() if not any(m.failure for m in own)}
        if ours := max((m.peak_less_caches for m in whole.get(OURS, ())), default=0):
            peaks = {name: max(m.peak_bytes for m in whole[name]) for name in (DUCKDB_2, DUCKDB_1) if name in whole}
            ratios = "".join(f"; ours / {name} {ours / peak:.2f}x" for name, peak in peaks.items())
            print(f"maximum peak memory less caches: {ours / MIB:.0f} MiB{ratios}")

    def _print_each_best(self, part: str, places: Sequence[int]) -> None:
        """Holds each query against its own best peer, so a peer counts wherever it has an answer."""
        first, warm, disk = {}, {}, {}
        for at in places:
            label, ours = list(self._numbers)[at], self._results[OURS][at]
            peers = [own[at] for name, own in self._results.items() if _is_peer(name) and not own[at].failure]
            if peers and not ours.failure:
                first[label] = min(peer.first for peer in peers) / ours.first
                warm[label] = min(peer.warm for peer in peers) / ours.warm
                if self._has_disk:
                    disk[label] = min(peer.first for peer in peers) / ours.disk
        if warm:
            worst = min(warm, key=warm.__getitem__)
            from_disk = f", {geometric_mean(disk.values()):.2f}x disk" if disk else ""
            print(
                f"each query's best peer / ours, {part} ({len(warm)} of {len(places)}): "
                f"geomean {geometric_mean(first.values()):.2f}x first, {geometric_mean(warm.values()):.2f}x warm"
                f"{from_disk}; lowest {warm[worst]:.2f}x warm, {worst}"
            )

    def _print_quotient(self, dividend: str, divisor: str) -> None:
        above, below = self._results[dividend], self._results[divisor]
        if any(m.failure for m in (*above, *below)):
            return
        parts = []
        for label, combine in (("total", fsum), ("geomean", geometric_mean)):
            first = combine([m.first for m in above]) / combine([m.first for m in below])
            warm = combine([m.warm for m in above]) / combine([m.warm for m in below])
            parts.append(f"{label} {first:.2f}x first, {warm:.2f}x warm")
        print(f"{dividend} / {divisor}:", "; ".join(parts))

    def _print(
        self,
        label: str,
        results: Mapping[str, list[Measurement]],
        combine_times: Callable[[list[float]], float],
        combine_peaks: Callable[[list[float]], float] | None,
        *,
        ratios: bool,
    ) -> None:
        # An engine with a failure gets no figure, since one over fewer queries would flatter it.
        times = {
            name: [combine_times([m.first for m in measurements]), combine_times([m.warm for m in measurements])]
            for name, measurements in results.items()
            if not any(m.failure for m in measurements)
        }
        if self._has_disk and OURS in times:
            times[OURS].append(combine_times([m.disk for m in results[OURS]]))
        cells = []
        for name, measurements in results.items():
            peak = f"{combine_peaks([m.peak_bytes for m in measurements]) / MIB:.0f}" if combine_peaks else ""
            failed = (*_FAILED, *[""] * (self._has_disk and name == OURS))
            cells.append((*map(_milliseconds, times[name]), peak) if name in times else failed)
        ours, peers = times.get(OURS), [own for name, own in times.items() if _is_peer(name)]
        quotients = []
        if ratios and ours and peers:
            first, warm = map(min, zip(*peers, strict=True))
            quotients = [f"{best / own:.2f}x" for best, own in zip((first, warm, first), ours, strict=False)]
        _print_line(label, cells, quotients)


def print_startup(measurements: Mapping[str, Measurement]) -> None:
    _print_first_runs("start to first Iceberg row", measurements, {})


def print_listing(label: str, listings: Mapping[str, Listing]) -> None:
    _print_first_runs(label, listings, {name: f" and {each.requests} requests" for name, each in listings.items()})


def print_latencies(title: str, times: Mapping[str, Sequence[float]], baseline: str | None = None) -> None:
    """A line for each client, with what it adds to the median and the 99th percentile of `baseline`."""
    figures = {
        name: (median(runs), sorted(runs)[ceil(len(runs) * 0.99) - 1], max(runs)) for name, runs in times.items()
    }
    added = f"{'+median':>9}{'+p99':>9}" if baseline else ""
    print(f"{title + ', ms':<20}{'runs':>9}{'median':>9}{'p99':>9}{'max':>9}{added}")
    for name, own in figures.items():
        cells = [f"{seconds * 1000:>9.2f}" for seconds in own]
        if baseline and name != baseline:
            cells += [f"{(own[kind] - figures[baseline][kind]) * 1000:>+9.2f}" for kind in (0, 1)]
        print(f"{name:<20}{len(times[name]):>9}{''.join(cells)}")


def _print_first_runs(label: str, measurements: Mapping[str, Measurement], notes: Mapping[str, str]) -> None:
    times = {name: measurement.first for name, measurement in measurements.items() if not measurement.failure}
    parts = [
        f"{name} {_milliseconds(times[name])} ms{notes.get(name, '')}" if name in times else f"{name} failed"
        for name in measurements
    ]
    ours = times.pop(OURS, None)
    if ours and times:
        parts.append(f"peer / ours {min(times.values()) / ours:.2f}x")
    print(f"{label}:", ", ".join(parts))


def _is_peer(engine: str) -> bool:
    return engine not in (OURS, DUCKDB_MEMORY)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.{1 if seconds < 1 else 0}f}"


def _print_line(label: str, engines: Iterable[Sequence[str]], ratios: Sequence[str]) -> None:
    groups = ["".join(f"{cell:>7}" for cell in group).rjust(21) for group in (*engines, ratios)]
    print(f"{label:<10}   {'   '.join(groups)}".rstrip(), flush=True)
