"""The queue's limits and timings. The Lua scripts get each of these as a constant."""

FORMAT = 2
"""The latest version of the records in Redis. A Redis is of version 1 until it holds something that needs 2."""

LEASE = 15
"""Seconds that a lease lasts unless renewed. With the reconciler's tick, a lost host is noticed within 20."""
OUTAGE = 3
"""A longer gap between reconciler runs means that nobody could reach Redis, or that its clock was set forward.

A smaller step ends a lease that much early, so this is no more than the margin at which agents are suspended.
"""
WORKER_SILENCE = 8
"""A worker not heard from for this many seconds is not counted."""
AFFINITY = 300
"""Seconds that a returning task waits for the live host that has its workspace."""
FORGET_HOST = 7 * 86400
RED_RECHECK = 15
"""Seconds until a target commit that failed a gate is given another chance. They treble with each failure."""
RED_MEMORY = 900
"""The most seconds for which a failure is remembered."""

NO_AGENT = "-"
"""Stands for the agent of a task that runs none. No name starts with a dash."""

MAX_DEATHS = 5
"""Workers that a task may lose in one round."""
MAX_RACES = 25
"""Times that a task may be sent back because other changes landed first."""
MAX_REVIEW_ROUNDS = 50
"""Rounds that comments on its pull request may give a task, until it is retried."""
MAX_EMPTY_ROUNDS = 2
"""A task fails once this many of its rounds have changed nothing."""

MAX_QUEUED = 1_000_000
MAX_BATCH = 100_000
MAX_BATCH_BYTES = 64 * 1024 * 1024
MAX_BUNDLE_BYTES = 64 * 1024 * 1024
KEEP_BUNDLE = 7 * 86400
"""Seconds that Redis keeps the submitted commits of a task that ended without landing."""
MAX_NESTING = 32
MAX_PROMPT_CHARS = 256 * 1024
MAX_FEEDBACK_CHARS = 64 * 1024
MAX_ANSWER_CHARS = 64 * 1024
MAX_TELLS = 100
MAX_TOLD_BYTES = 512 * 1024
"""For all that one task is told, with its globs."""
MAX_TOLD_GLOBS = 100
"""In one `tell`."""
MAX_EVENTS = 100_000
MAX_HISTORY = 200
MAX_LOG_BYTES = 2 * 1024 * 1024
MAX_DIFF_BYTES = 2 * 1024 * 1024
MAX_DIFF_HEADER_BYTES = 6 * 1024 * 1024
"""Beside the lines of a diff, for naming its files. It is enough for about 20,000."""
MAX_GATE_REPORTS = 100
KEEP_KEYS = 86400
"""Seconds for which an idempotency key is remembered."""

MAX_EFFORT = 10_000
"""About how many commands a loop in a script may run before it leaves the rest to a later script."""
PART = 500
"""Plain contracts that one script takes. Long ones, and those with many `after` ids, count as several."""
STAGING = 600
"""Seconds that the staged parts of a batch wait for the next."""

LOG_SHARE = 0.75
"""Logs are dropped while more than this share of Redis's `maxmemory` is in use."""
TASK_SHARE = 0.95
"""New tasks are refused past this share. The rest is for the records of those that run."""
TASK_BYTES = 850
AFTER_BYTES = 300
"""Redis's memory for a new task, apart from its contract, and for each id in its `after`."""

BUCKETS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 120, 300, 600, 1200, 1800, 3600, 7200)
"""Upper bounds for every histogram."""

MAX_REFUSED_HOSTS = 20
"""A task names the last so many hosts that the sandbox refused it."""
MAX_REFUSED_SERIES = 200
"""Further refused hosts are counted together, as `other`."""
