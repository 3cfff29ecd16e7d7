"""`[user_limits]`."""

from holdover.config.tables import Count, Table


class UserLimitsConfig(Table):
    """What one user may ask of `holdover serve`. Services and operators have no such limits."""

    max_requests_per_second: Count = 100
    # Half of a process's connections to the database, so one user cannot hold them all.
    max_concurrent_requests: Count = 4
    max_open_streams: Count = 100
    max_batch_jobs: Count = 100_000
    max_unfinished_jobs: Count = 200_000
