"""The verdict of `python -m benchmarks.long_run`."""

from benchmarks.load.growth import growth


def test_warming_up_and_spikes_are_level_and_a_slow_leak_is_not():
    healthy = [min(100 + 4 * n, 300) + (40 if n % 9 == 0 else 0) for n in range(200)]
    assert growth(healthy, allowance=5).is_level
    assert growth([150, 135, 150, 150], allowance=5).is_level
    leaking = [value + n / 10 for n, value in enumerate(healthy)]
    assert not growth(leaking, allowance=5).is_level
