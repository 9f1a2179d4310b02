"""Keeping a task and its pull request in step: opening it, and ending each when the other has ended."""

from treeyard.forges.faults import Gone
from treeyard.forges.protocol import PullRequest
from treeyard.pulls import reviews
from treeyard.pulls.look import Look
from treeyard.pulls.posts import Posts
from treeyard_queue import Task
from treeyard_queue.contract import one_line
from treeyard_queue.issues import FollowedIssues
from treeyard_queue.pulls import Followed

_OVER = ("cancelled", "done", "landed")


def keep_in_step(look: Look, task: Followed) -> bool:
    """Returns whether the task goes on as it was."""
    try:
        pull = _pull_of(look, task)
    except Gone:
        look.pulls.closed(task, "Its pull request was deleted.")
        return False
    if pull and pull.number != task.pull_number:
        look.pulls.opened(task, pull.number, pull.url)
    if pull and pull.state == "merged":
        _end_as_merged(look, task, pull)
    elif pull and pull.state == "closed" and not task.pull_ending:
        look.pulls.closed(task, f"Its pull request was closed: {pull.url}")
    elif task.state in _OVER:
        _close(look, task, pull)
    elif pull and task.pull_ending:
        # It was started again before Treeyard had finished closing this.
        look.pulls.ending(task, "closed" if pull.state == "closed" else None)
    else:
        if pull and task.state == "failed" and task.failure_told != task.since:
            text = Posts(look.masked).failure(task, look.whole(task))
            look.forge.put_comment("pull", pull.number, f"failed/{task.round}/{task.head[:12]}", text)
            look.pulls.failure_told(task)
        return True
    return False


def present(look: Look, task: Followed) -> None:
    """After a push: open the pull request if there is none, and reply to the review that the push answers."""
    whole, posts, repo = look.whole(task), Posts(look.masked), look.poll.repo
    if whole.pull_request and not task.pull_ending:
        number = whole.pull_request.number
    else:
        # Not by its labels, which anyone who enqueues can set.
        issue = FollowedIssues(look.poll.client.store, look.poll.name).number_of(task.id)
        description = posts.description(whole, [*repo.gates, *repo.sweep_gates], issue)
        pull = look.forge.open_pull(task.branch, look.mirror.branch, posts.title(whole), description)
        look.open_pulls[number := pull.number] = pull
        look.pulls.opened(task, number, pull.url)
    if task.answering and number == task.pull_number:
        _reply(look, task, whole, number)
    look.pulls.propose(task)


def _reply(look: Look, task: Followed, whole: Task, number: int) -> None:
    """One for the whole round. It goes in their thread, if all its remarks are in the same one."""
    remarks = look.forge.remarks(number)
    if task.answering <= reviews.answered(remarks):
        return
    heard = [remark for remark in remarks if remark.id in task.answering]
    key, text = reviews.reply_key(task.answering), Posts(look.masked).reply(task, whole, heard)
    if len({remark.thread for remark in heard}) == 1 and heard[0].thread:
        look.forge.reply(number, heard[0], key, text)
    else:
        look.forge.put_comment("pull", number, key, text)


def _pull_of(look: Look, task: Followed) -> PullRequest | None:
    if task.pull_number and task.pull_ending != "closed":
        return look.open_pulls.get(task.pull_number) or look.forge.pull(task.pull_number)
    # A poller may have been killed just after opening one, or Redis may have been restored.
    for pull in look.open_pulls.values():
        if pull.branch == task.branch and not look.forge.is_outsiders(pull):
            return pull
    ended = look.forge.find_pull(task.branch, look.mirror.branch) if task.presenting else None
    if not ended or ended.head != task.head or ended.number == task.pull_number:
        return None
    return ended if ended.state == "merged" or not look.forge.is_outsiders(ended) else None


def _end_as_merged(look: Look, task: Followed, pull: PullRequest) -> None:
    if pull.base != look.mirror.branch:
        where = f"{one_line(pull.base, 100)}, not {look.mirror.branch}"
        look.pulls.closed(task, f"Its pull request was merged into {where}: {pull.url}")
    else:
        missed = task.presenting and task.pull_number and pull.head != task.head
        warning = "merged_early", f"Its pull request was merged without the last push to {task.branch}."
        look.pulls.merged(task, pull.merge_commit or pull.head, warning if missed else None)


def _close(look: Look, task: Followed, pull: PullRequest | None) -> None:
    if pull and pull.state == "open":
        if not look.pulls.ending(task, "closing"):
            return
        key = f"closed/{task.state}/{task.round}"
        look.forge.put_comment("pull", pull.number, key, Posts(look.masked).closing(task))
        look.forge.close_pull(pull.number)
        # Closing does nothing to one that somebody has just merged, and the next poll must see that.
        if look.forge.pull(pull.number).state != "closed":
            return
    look.pulls.ending(task, "closed")
