"""Counts requests and tokens in RAM, and adds the counts to the store's."""

import math
import threading
from collections import Counter, defaultdict

from cache_policies.ports import Clock
from proxy.backends.sql.tallies import SqlTallies
from proxy.observing.report import Asked, Report
from proxy.protocols.base import Tokens

MINUTE, HOUR, DAY = 60, 3_600, 86_400
KEPT = {MINUTE: 2 * HOUR, HOUR: 8 * DAY, DAY: 400 * DAY}
# So many bins to a doubling, which puts a percentile within 9%.
BINS = 4
LONGEST_MODEL = 100
# If the store is failing, further tenants and minutes go uncounted.
MOST_UNSAVED = 10_000

Key = tuple[str, ...]


class Tallies:
    """Keeps the counts behind `/api/stats`, for each tenant and minute."""

    def __init__(self, store: SqlTallies, shadow: bool, clock: Clock) -> None:
        self.store = store
        self._shadow = shadow
        self._clock = clock
        self._unsaved: defaultdict[tuple[str, int], Counter[Key]] = defaultdict(Counter)
        self._lock = threading.Lock()

    def count(self, asked: Asked, report: Report) -> None:
        word = report.cache_word or "bypass"
        hit, forwarded = word.endswith("hit"), report.timer.steps.get("upstream", 0)
        model = asked.model[:LONGEST_MODEL]
        with self._lock:
            counts = self._counts(asked.caller.tenant, report.began)
            counts["cache", word] += 1
            counts["ms", "hit" if hit else "miss", _bin(report.timer.to_first_byte - forwarded * hit)] += 1
            if not hit:
                counts["reason", report.reason] += 1
                counts["cause", report.cause] += 1
                counts["ms", "added", _bin(report.timer.to_first_byte - forwarded)] += 1
                counts["memories",] += report.recalled
            counts["errors",] += report.failed
            counts["degraded",] += bool(report.degraded)
            if report.status == 200:
                _add(counts, "saved" if hit else "injected", model, report.saved if hit else Tokens(report.injected, 0))

    def spend(self, tenant: str, model: str, tokens: Tokens) -> None:
        """Count the tokens of one of the proxy's own questions to a model."""
        with self._lock:
            _add(self._counts(tenant, self._clock()), "extraction", model, tokens)

    def save(self) -> None:
        with self._lock:
            taken, self._unsaved = self._unsaved, defaultdict(Counter)
        rows = [
            (tenant, span, minute - minute % span, ":".join(name), value)
            for (tenant, minute), counts in taken.items()
            for name, value in counts.items()
            for span in (KEPT if value else ())
        ]
        try:
            self.store.add(rows, self._shadow)
        except Exception:
            with self._lock:
                for key, counts in taken.items():
                    self._unsaved[key].update(counts)
            raise

    def expire(self) -> None:
        for span, kept in KEPT.items():
            self.store.remove(span, self._clock() - kept)

    def _counts(self, tenant: str, moment: float) -> Counter[Key]:
        key = (tenant, int(moment - moment % MINUTE))
        return self._unsaved[key] if key in self._unsaved or len(self._unsaved) < MOST_UNSAVED else Counter()


def _add(counts: Counter[Key], use: str, model: str, tokens: Tokens) -> None:
    """Count each token once, under the price that it has."""
    uncached = tokens._replace(input=tokens.input - tokens.cache_read - tokens.cache_write)
    for side, count in uncached._asdict().items():
        counts["tokens", use, side, model] += count


def _bin(seconds: float) -> str:
    return str(round(BINS * math.log2(max(seconds * 1000, 0.01))))
