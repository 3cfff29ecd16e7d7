"""Describes new bytes as stretches of old ones, with whatever is new in between."""

from collections.abc import Callable

# Bytes to insert, or the start and the length of a stretch to copy.
Part = bytes | tuple[int, int]

_PROBE_BYTES = 48
# Most edits end close to where they began, so a search looks there first.
_NEAR_BYTES = 1024
# These two limits keep the time linear in the length. Bytes left over are stored as new.
_FAR_SEARCHES = 32
_BYTES_PER_COPY = 256


def parts_of(old: bytes, new: bytes, start: int) -> list[Part]:
    """Return the parts that add up to `new[start:]`."""
    suffix = _run_before(old, len(old), new, len(new), min(len(old), len(new)) - start)
    suffix = suffix if suffix >= _PROBE_BYTES else 0
    end, old_end = len(new) - suffix, len(old) - suffix
    parts: list[Part] = []
    done, old_done, gap = start, start, 0
    far_bytes, copies = _FAR_SEARCHES * len(old), len(new) // _BYTES_PER_COPY
    while (at := done + gap) + _PROBE_BYTES <= end and copies:
        probe = new[at : at + _PROBE_BYTES]
        found = old.find(probe, old_done, min(old_end, old_done + 2 * gap + _NEAR_BYTES))
        if found < 0 and gap >= _NEAR_BYTES // 4 and far_bytes > 0:
            found = old.find(probe, start, old_end)
            far_bytes -= (old_end if found < 0 else found) - start
        if found < 0:
            gap = 2 * gap or _PROBE_BYTES // 3
            continue
        before = _run_before(old, found, new, at, min(found, gap))
        after = run_after(old, found, new, at, min(len(old) - found, end - at))
        parts += [new[done : at - before], (found - before, before + after)]
        done, old_done, gap, copies = at + after, found + after, 0, copies - 1
    parts.append(new[done:end])
    return [*parts, (old_end, suffix)] if suffix else parts


def run_after(old: bytes, old_at: int, new: bytes, at: int, most: int) -> int:
    """How many bytes are the same from these two places on."""
    view = memoryview(old)[old_at:]
    return _longest(most, lambda low, high: new.startswith(view[low:high], at + low))


def _run_before(old: bytes, old_at: int, new: bytes, at: int, most: int) -> int:
    view = memoryview(old)
    return _longest(
        most, lambda low, high: new.endswith(view[old_at - high : old_at - low], 0, at - low)
    )


def _longest(most: int, is_same: Callable[[int, int], bool]) -> int:
    """Find the length of a common run by bisection.

    A comparison stops at the first difference, so this costs about as much as the run.
    """
    if most <= 0 or is_same(0, most):
        return max(most, 0)
    low, high = 0, most
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if is_same(low, middle) else (low, middle)
    return low
