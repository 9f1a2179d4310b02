"""The codes that a task's reason can have, and what each means for the task.

The command line and the metrics read this table. A code that is missing from it fails a test.
"""

from enum import Flag, auto


class Trait(Flag):
    ROUND = auto()
    """The work was refused, and the agent gets another round. With no rounds left, the task fails."""
    FAILS = auto()
    """The task can end with it at once."""
    WAITS = auto()
    """A running task gives up its slot for it, and spends nothing."""
    HOLDS = auto()
    """It keeps a task from starting, or from landing."""
    RETURNS = auto()
    """The sweep sends a candidate back with it."""
    NOTE = auto()
    """It only says what happened."""
    CLEARS = auto()
    """The wait ends by itself."""
    NEEDS_PERSON = auto()
    """The wait lasts until a person acts."""
    ROUTINE = auto()
    """It is part of every busy queue, and not worth a line of progress."""


_CODES = {
    Trait.ROUND: "agent_failed bad_change checks_failed conflict_markers file_too_large filtered_path ignored_file "
    "out_of_scope protected_path secret submodule_edited timeout unsupported_change",
    Trait.ROUND | Trait.RETURNS: "conflict gate_failed no_changes",
    Trait.ROUND | Trait.RETURNS | Trait.WAITS: "push_refused setup_failed",
    Trait.FAILS: "ambiguous_agent ambiguous_repo bad_glob dependency_failed rejected "
    "too_many_reviews unsupported_repo worker_lost",
    Trait.FAILS | Trait.RETURNS: "branch_exists",
    Trait.FAILS | Trait.WAITS | Trait.CLEARS: "budget",
    Trait.WAITS: "acquire_failed disk_budget git_failed handed_back host_fault missing_program "
    "rebasing remote_unreachable sandbox_failed seeding_failed target_red unknown_branch",
    Trait.WAITS | Trait.HOLDS: "history_unknown lfs_unavailable submodule_unavailable",
    Trait.WAITS | Trait.CLEARS: "no_ports rate_limited template_busy workspace_busy",
    Trait.WAITS | Trait.NEEDS_PERSON: "bad_credentials host_refused",
    Trait.HOLDS: "awaiting_merge backlog checkout_blocked needs_approval no_workers push_unsettled redis_full",
    Trait.HOLDS | Trait.NEEDS_PERSON: "check_missing config_mismatch config_pending paused "
    "sandbox_unavailable unknown_agent unknown_repo",
    Trait.WAITS | Trait.HOLDS | Trait.CLEARS: "forge_limited forge_unreachable",
    Trait.WAITS | Trait.HOLDS | Trait.NEEDS_PERSON: "forge_denied forge_refused signing_failed",
    Trait.HOLDS | Trait.CLEARS: "mirror_busy target_busy",
    Trait.FAILS | Trait.HOLDS: "internal_error",
    Trait.FAILS | Trait.WAITS: "request_refused",
    Trait.FAILS | Trait.RETURNS | Trait.ROUND: "disk_limit",
    Trait.HOLDS | Trait.ROUTINE: "waiting_for",
    Trait.HOLDS | Trait.ROUTINE | Trait.WAITS: "no_slot",
    Trait.HOLDS | Trait.CLEARS | Trait.ROUTINE: "awaiting_checks",
    Trait.RETURNS: "branch_moved candidate_lost paths_moved target_rewound",
    Trait.NOTE: "cancelled gates_only hook_failed merged_early notify_failing reviewed settled submitted "
    "submitted_too_late told told_too_late",
}
REASONS = {code: traits for traits, codes in _CODES.items() for code in codes.split()}


def codes_with(traits: Trait) -> tuple[str, ...]:
    """Those that have any of these traits."""
    return tuple(sorted(code for code, own in REASONS.items() if own & traits))
