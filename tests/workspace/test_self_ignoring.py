"""uv and Python 3.13 put a `.gitignore` of `*` in a `.venv`, so many repos do not list it themselves."""

from tests.workspace.harness import WorkspaceHarness, sh

FILES = {"pyproject.toml": "one\n"}


def test_an_agent_may_add_a_dependency_to_a_venv_that_only_ignores_itself(tmp_path):
    # Like uv, this refuses the remains of a .venv.
    setup = (
        "mkdir .venv && printf '# Made by a tool.\\n*\\n' > .venv/.gitignore && cp pyproject.toml .venv/dep"
    )
    host = WorkspaceHarness(tmp_path, FILES, setup=setup)
    with host.claim() as workspace:
        sh(workspace, "echo two > pyproject.toml; touch .venv/added")
        assert sh(workspace, "git status --porcelain", "git") == "M pyproject.toml"
        host.before_gates(workspace)
        assert sh(workspace, "cat .venv/dep; git ls-files", "gate").split() == ["two", "pyproject.toml"]


def test_only_a_folder_that_ignores_all_it_holds_is_hidden_whole(tmp_path):
    setup = "mkdir -p tools/env made && echo '*' > tools/env/.gitignore && echo '.*' > made/.gitignore"
    with WorkspaceHarness(tmp_path, FILES, setup=setup).claim() as workspace:
        sh(workspace, "touch tools/env/cache tools/mine made/mine")
        assert sh(workspace, "git ls-files -o --exclude-standard", "git").split() == [
            "made/mine",
            "tools/mine",
        ]
