"""Time a call and find its peak memory. ``peers.R`` does the same in R.

This file imports only the standard library, because adelie's environment uses it too.
"""

import ctypes
import gc
import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

#: Quick calls are timed in batches of at least this many seconds, as R's clock counts milliseconds.
SHORTEST_BATCH = 0.05


class Measurement(NamedTuple):
    result: Any
    seconds: float
    peak_bytes: float


def measure(call: Callable[[], Any], budget: float, warm_up: bool) -> Measurement:
    """The least CPU time of a call, over at least one batch and then ``budget`` seconds in all."""
    if warm_up:
        call()
    resident = _reset_peak()
    result, spent = _timed(call, 1)
    peak = max(_status("VmHWM") - resident, 0.0)
    best, calls, batch = math.inf, 1, spent
    while True:
        if batch < SHORTEST_BATCH:
            calls *= 2
        else:
            best = min(best, batch / calls)
        if spent >= budget and best < math.inf:
            return Measurement(result, best, peak)
        batch = _timed(call, calls)[1]
        spent += batch


def _timed(call: Callable[[], Any], calls: int) -> tuple[Any, float]:
    start = time.process_time()
    for _ in range(calls):
        result = call()
    return result, time.process_time() - start


def _reset_peak() -> float:
    """Restart this process's high-water mark and return its resident bytes; NaN off Linux."""
    gc.collect()
    try:
        # Freed pages that stay resident would be reused without showing in the peak.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return math.nan
    return _status("VmRSS")


def _status(field: str) -> float:
    status = Path("/proc/self/status")
    found = status.exists() and re.search(rf"{field}:\s*(\d+)", status.read_text())
    return 1024.0 * int(found[1]) if found else math.nan
