"""Running a command as git runs a commit hook: HEAD is the target, and the change is staged."""

_SCRIPT = """
head=$(git rev-parse HEAD) && base=$(git merge-base HEAD "refs/heads/$1") || exit
shift
trap 'git reset -q "$head"' EXIT
trap 'exit 143' TERM
before=$(git diff "$head" | cksum)
git reset -q --soft "$base" && "$@" || exit
# A hook that formats files stages the result and passes, but what lands is the commit as it was.
[ "$(git diff "$head" | cksum)" != "$before" ] || exit 0
echo "The command changed these files. Make the same changes:"
git --no-pager diff "$head"
exit 1
"""


def with_change_staged(argv: tuple[str, ...], target: str) -> tuple[str, ...]:
    return ("sh", "-c", _SCRIPT, "staged", target, *argv)
