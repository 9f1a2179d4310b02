"""`doctor`: whether a repo's forge accepts the token, and would let changes land as the config has them."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from treeyard.forges import open_forge
from treeyard.forges.faults import ForgeFault
from treeyard.forges.protocol import Account, Protection
from treeyard.onboarding.check import Check
from treeyard.settings import RepoSettings, Settings
from treeyard.settings.forge import ForgeSettings

_SOON = timedelta(days=14)


def check_forge(settings: Settings, name: str) -> Iterator[Check]:
    """It only reads, and needs no git, so that it can say why a fetch has failed."""
    repo, title = settings.repos[name], f"forge of {name}"
    if not repo.forge:
        return
    yield from _config(title, settings, repo, repo.forge)
    forge = open_forge(repo, None)
    try:
        account = forge.account()
        yield from _token(title, account, repo.forge.locate(repo.url).project, repo.forge.token_variable)
        branch = repo.branch or account.default_branch
        yield _protection(f"protection of {name}", repo, repo.forge, branch, forge.protection(branch))
    except ForgeFault as fault:
        yield Check.failed(title, fault)


def _config(title: str, settings: Settings, repo: RepoSettings, forge: ForgeSettings) -> Iterator[Check]:
    passed = {
        *settings.sandbox.env,
        *repo.setup_env,
        *(name for agent in settings.agents.values() for name in agent.env),
    }
    if holders := sorted(name for name in passed if forge.token and forge.token in os.environ.get(name, "")):
        message = (
            f"The config gives {', '.join(holders)} to tasks. It holds the forge's token, so it is withheld."
        )
        yield Check(
            title,
            "warn",
            message,
            "Give tasks another token, with only the rights that they need.",
            "token_withheld",
        )
    url, api = urlsplit(repo.url), urlsplit(forge.locate(repo.url).api)
    if url.scheme in ("http", "https") and (url.password or (forge.token and forge.token in repo.url)):
        message = "`url` holds a password or a token, which shows in the command lines of git."
        yield Check(
            title,
            "warn",
            message,
            "Take the login out of `url`. Git then uses the forge's token.",
            "login_in_url",
        )
    if api.scheme == "http" and api.hostname not in ("localhost", "127.0.0.1", "::1"):
        yield Check(title, "warn", f"The token goes to {api.netloc} unencrypted.", "Use https.", "plain_http")
    if forge.issue_label and len(settings.agents) > 1 and not settings.default_agent:
        message = "An issue names no agent, and the config has several."
        yield Check(title, "fail", message, "Set `default_agent`.", "ambiguous_agent")


def _token(title: str, account: Account, project: str, variable: str) -> Iterator[Check]:
    whose = f"{variable} is the token of {account.user}"
    if not account.can_write:
        yield Check(
            title,
            "fail",
            f"{whose}, who may not write to {project}.",
            "Give that user write access.",
            "forge_denied",
        )
    elif account.lacks:
        yield Check(
            title,
            "fail",
            " ".join([f"{whose}.", *account.lacks]),
            "Give the token that right.",
            "forge_denied",
        )
    else:
        yield Check(title, "ok", f"{whose}, who may write to {project}")
    for doubt in account.doubts:
        yield Check(title, "warn", doubt, None, "forge_rights")
    if account.expires and account.expires <= f"{datetime.now(UTC) + _SOON:%Y-%m-%d}":
        yield Check(
            title, "warn", f"The token expires on {account.expires}.", "Make a new one.", "token_expires"
        )


def _protection(
    title: str, repo: RepoSettings, forge: ForgeSettings, branch: str, found: Protection
) -> Check:
    needs = [f"the check {name}" for name in found.required_checks]
    needs += [f"{found.approvals} approval{'s' * (found.approvals > 1)}"] * (found.approvals > 0)
    needs += ["signed commits"] * found.signed_commits
    facts = f"{branch} is {'protected' if found.protected else 'not protected'}"
    facts += f", and needs {', '.join(needs)}" if needs else ""
    # A forge may sign the commit that it makes for a pull request, but not one that is pushed.
    if found.signed_commits and not repo.commit.sign and repo.land in ("auto", "approve"):
        fix = "Set sign = true in the repo's `commit` table."
        return Check(title, "fail", f"{facts}. Treeyard's commits are not signed.", fix, "push_refused")
    if repo.land not in ("auto", "approve"):
        if forge.merge and not (found.approvals or found.required_checks) and found.can_push is not None:
            message = f"{facts}. With `merge = true`, a pull request may be merged before anyone has read it."
            return Check(
                title, "warn", message, f"Have {branch} require an approval or a check.", "unreviewed_merge"
            )
        return Check(title, "ok", facts)
    if found.can_push is False:
        fix = 'Set land = "pr", or let the token\'s user push to it.'
        return Check(title, "fail", f"{facts}. The token's user may not push to it.", fix, "push_refused")
    awaited = [name for gate in repo.checks_gates.values() for name in gate.checks]
    if skipped := [
        each for each in found.required_checks if not any(fnmatchcase(name, each) for name in awaited)
    ]:
        # Gitea holds only pull requests to them.
        refuses = forge.kind != "gitea"
        outcome = "the forge will refuse each push" if refuses else "changes will land without it"
        message = f"{facts}. No gate waits for {skipped[0]}, so {outcome}."
        fix = 'Add a `checks` gate to `sweep_gates`, or set land = "pr".'
        return Check(title, "fail" if refuses else "warn", message, fix, "checks_skipped")
    if found.can_push is None:
        message = f"{facts}. The forge does not tell whether the token's user may push to it."
        return Check(
            title, "warn", message, 'If it needs a pull request, set land = "pr".', "protection_unknown"
        )
    return Check(title, "ok", facts)
