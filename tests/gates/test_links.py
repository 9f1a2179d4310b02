import pytest

from tests.support.repos import commit, make_repo
from treeyard.gates.links import links_made_to_leave
from treeyard.git.objects import changes_between
from treeyard.git.repository import Repository


@pytest.mark.parametrize(
    ("before", "added", "leaving"),
    [
        ({}, {"d/a": "../b", "b": "d/../missing"}, []),
        ({}, {"a": "/usr/lib", "d/b": "../..", "d/c": "../.git/config"}, ["a", "d/b", "d/c"]),
        ({}, {"d/top": "..", "a": "d/top/.."}, ["a"]),
        ({}, {"a": "b", "b": "a"}, ["a", "b"]),
        ({"old": "/etc"}, {"a": "d"}, []),
        ({"old": "d/x/../.."}, {"d/x": "."}, ["old"]),
    ],
)
def test_a_link_is_followed_through_other_links(tmp_path, before, added, leaving):
    repo, commits = make_repo(tmp_path / "repo", {"d/file": ""}), []
    for links in (before, added):
        for path, text in links.items():
            (repo / path).symlink_to(text)
        commits.append(commit(repo, {}))
    git = Repository(repo)
    assert links_made_to_leave(git, *commits, changes_between(git, *commits)) == leaving
