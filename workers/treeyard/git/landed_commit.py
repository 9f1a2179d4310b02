"""Making the commits that land. The same task and parent always give the same commit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from treeyard.git.authorship import AGENTS, author_env, with_trailers
from treeyard.git.commit_message import message_of
from treeyard.git.commit_objects import Commit, Stamp, commits_between, make_again
from treeyard.git.commit_text import inert
from treeyard.git.merge import Layer, stack_commits
from treeyard.git.mirror import Mirror
from treeyard.git.repository import Repository
from treeyard.git.signing import Signer
from treeyard.git.user_config import identity_env
from treeyard_queue import Task


@dataclass
class Committer:
    """Commits as the operator, in the way that the repo's config asks. It reads their git config once."""

    mirror: Mirror

    @cached_property
    def identity(self) -> dict[str, str]:
        return identity_env(self.mirror)

    @property
    def seals(self) -> bool:
        """Whether commits get a signature or a sign-off."""
        return self.mirror.repo.commit.sign or self.mirror.repo.commit.sign_off

    def message(self, task: Task) -> str:
        return message_of(task, self.mirror.repo, self._sign_off)

    def plain_message(self, text: str) -> str:
        """For a commit that stands for no whole task. `text` may be anyone's."""
        return "\n\n".join([inert(text), *self._sign_off]) + "\n"

    def layer(self, task: Task) -> Layer:
        assert task.candidate
        assert task.updated_at
        dated = task.dated or int(task.updated_at.timestamp())
        return Layer(task.candidate, self.message(task), dated, task.author)

    def stack(self, git: Repository, onto: str, tasks: Sequence[Task]) -> list[str | None]:
        """One commit for each task. None for one that conflicts or adds nothing, which is left out."""
        no_ff = self.mirror.repo.merge == "no-ff"
        stacked = stack_commits(git, onto, [*map(self.layer, tasks)], no_ff=no_ff, identity=self.identity)
        made = [commit for commit in stacked if commit]
        if not made or not (self.mirror.repo.commit.sign or (no_ff and self.seals)):
            return stacked
        became = self._sealed(git, commits_between(git, onto, made[-1]) if no_ff else made)
        return [commit and became[commit] for commit in stacked]

    def seal(self, git: Repository, base: str, tip: str) -> str:
        """`tip`, once each commit since `base` has the signature and the sign-off that the repo asks for."""
        return self._sealed(git, commits_between(git, base, tip)).get(tip, tip) if self.seals else tip

    def commit(self, git: Repository, tree: str, parents: Sequence[str], layer: Layer) -> str:
        """One commit with the layer's message, time and author."""
        date = f"{layer.time} +0000"
        author = Stamp.of(self.identity | author_env(layer.author), "AUTHOR", date)
        committer = Stamp.of(self.identity, "COMMITTER", date)
        return self._write(git, Commit(tree, tuple(parents), author, committer, layer.message))

    def _sealed(self, git: Repository, commits: Sequence[str]) -> dict[str, str]:
        def make(old: Commit, new: Commit) -> str | None:
            # A check of sign-offs wants the author's own. That of a person's commit is theirs to give.
            if self._sign_off and new.author.person == AGENTS:
                author = Stamp.of(self.identity, "AUTHOR", new.author.date)
                new = replace(new, author=author, message=with_trailers(new.message, self._sign_off))
            if new == old and (old.is_signed or not self.mirror.repo.commit.sign):
                return None
            # A forge takes a signature to be the committer's.
            return self._write(
                git, replace(new, committer=Stamp.of(self.identity, "COMMITTER", new.committer.date))
            )

        return make_again(git, commits, make)

    def _write(self, git: Repository, commit: Commit) -> str:
        return self._signer.signed(git, commit) if self.mirror.repo.commit.sign else commit.write(git)

    @cached_property
    def _signer(self) -> Signer:
        return Signer(self.mirror)

    @property
    def _sign_off(self) -> list[str]:
        if not self.mirror.repo.commit.sign_off:
            return []
        return [f"Signed-off-by: {Stamp.of(self.identity, 'COMMITTER', '').person}"]
