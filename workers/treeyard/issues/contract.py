"""The contract that an issue stands for."""

import hashlib
import re

from treeyard.forges.protocol import Issue
from treeyard_queue import Contract

# Code is matched only so that it is passed over: there, a comment shows.
_CODE_OR_COMMENT = re.compile(
    r"(?P<code>^ {0,3}(?P<fence>`{3,}+|~{3,}+)[^`\n]*+\n.*?(?:^ {0,3}(?P=fence)|\Z)|`[^`\n]++`)"
    r"|<!--.*?-->|(?P<unclosed><!--.*)",
    re.DOTALL | re.MULTILINE,
)
_STARTS_A_LINE = re.compile(r"^ {0,3}<!--", re.MULTILINE)
_TAG_CHARACTERS = re.compile("[\U000e0000-\U000e007f]")


def task_id(project: str, issue: Issue) -> str:
    """The date tells it from an issue with the same number in an earlier repo of this name."""
    origin = f"{project.lower()} {issue.number} {issue.created.timestamp():.0f}"
    return f"issue-{issue.number}-{hashlib.sha256(origin.encode()).hexdigest()[:6]}"


def _shown(found: re.Match[str]) -> str:
    """A comment that is never closed hides the rest only if it starts a line."""
    if found["unclosed"]:
        rest = _STARTS_A_LINE.search(found.string, max(0, found.start() - 3))
        return found.string[found.start() : rest.start() if rest else None]
    return found["code"] or ""


def contract_of(issue: Issue, task: str, repo: str) -> Contract:
    """Raises pydantic's `ValidationError` for an issue that is too long."""
    title = _TAG_CHARACTERS.sub("", issue.title)
    # Whoever gave the label vouched for what the page showed, and for no more.
    body = _CODE_OR_COMMENT.sub(_shown, _TAG_CHARACTERS.sub("", issue.body.replace("\r\n", "\n")))
    labels = {"issue": issue.number, "issue_url": issue.url}
    return Contract.model_validate(
        {"id": task, "repo": repo, "title": title, "prompt": f"# {title}\n\n{body.strip()}", "labels": labels}
    )
