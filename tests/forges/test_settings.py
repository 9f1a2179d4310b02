"""Where a repo's `url` leads."""

import pytest

from treeyard.forges.recognise import recognise
from treeyard.settings import load_settings
from treeyard.settings.forge import ForgeSettings
from treeyard_queue import InvalidInput

PLACES = """
github git@github.com:o/r.git                       -                           https://api.github.com o/r
github https://me:secret@www.GitHub.com/o/r/        -                           https://api.github.com o/r
github ssh://git@ssh.github.com:443/o/r.git         -                           https://api.github.com o/r
github me@corp.ghe.com:o/r.git                      -                           https://api.corp.ghe.com o/r
github https://git.example.com/o/r                  -                           https://git.example.com/api/v3 o/r
github work:o/r.git                                 https://github.com/         https://api.github.com o/r
github work:o/r.git                                 https://api.github.com      https://api.github.com o/r
GitLab ssh://git@git.example.com:2222/a/b/r.git     -                           https://git.example.com/api/v4 a/b/r
gitlab https://example.com/lab/a/r.git              https://example.com/lab     https://example.com/lab/api/v4 a/r
gitlab git@example.com:lab/r.git                    https://example.com/lab     https://example.com/lab/api/v4 lab/r
gitea  http://[::1]:3000/o/r.git                    -                           http://[::1]:3000/api/v1 o/r
gitea  git@[::1]:o/r.git                            http://[::1]:3000/api/v1/   http://[::1]:3000/api/v1 o/r
Forgejo https://example.com/git/o/r.git             -                           https://example.com/git/api/v1 o/r
"""


def test_the_api_and_the_project_follow_from_the_url():
    for kind, url, given, api, project in map(str.split, PLACES.strip().splitlines()):
        found = ForgeSettings(kind=kind, api_url=None if given == "-" else given).locate(url)
        assert (found.api, found.project) == (api, project), url


@pytest.mark.parametrize(
    ("url", "keys", "problem"),
    [
        (".", "", "git remote get-url origin"),
        ("https://example.com/r.git", "", "set forge.project"),
        ("https://example.com/o/r.git", 'project = "../r"', "set forge.project"),
        ("https://example.com/o/r.git", f'token_env = "ghp_{"a" * 36}"', "not its value"),
        ("https://example.com/o/r.git", 'api_url = "https://me:aaaaaaaa@example.com"', "no login"),
        ("https://example.com/o/r.git", 'issue_label = "a,b"', "one label"),
    ],
)
def test_a_forge_that_cannot_work_is_refused_with_the_cause(tmp_path, url, keys, problem):
    file = tmp_path / "treeyard.toml"
    file.write_text(f'[repos.app]\nurl = "{url}"\ngates = {{}}\n[repos.app.forge]\nkind = "github"\n{keys}')
    with pytest.raises(InvalidInput, match=problem) as refusal:
        load_settings(file)
    assert "aaaaaaaa" not in refusal.value.message


def test_a_forge_is_recognised_by_its_name_and_else_by_the_repos_files():
    workflows = [".github/workflows/ci.yml"]
    assert recognise("git@github.com-work:o/r.git", [".gitlab-ci.yml"]) == "github"
    assert recognise("git@gitlab.example.com:o/r.git", workflows) == "gitlab"
    assert recognise("git@codeberg.org:o/r.git", workflows) == "gitea"
    assert recognise("git@code.example.com:o/r.git", [*workflows, ".forgejo/workflows/ci.yml"]) == "gitea"
    assert recognise("git@bitbucket.org:o/r.git", workflows) is None
    assert recognise("git@code.example.com:o/r.git", []) is None
