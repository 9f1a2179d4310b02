from treeyard.hooks.run import run_hook


def test_a_hook_has_the_operators_environment_but_no_other_repos_git_variables(tmp_path, monkeypatch):
    ours = {"LANG": "C.UTF-8", "GIT_EDITOR": "vi", "GIT_AUTHOR_NAME": "Operator"}
    unset = ("LC_ALL", "GIT_PAGER", "GIT_TERMINAL_PROMPT")
    for name, value in (ours | {"GIT_DIR": "/elsewhere", "GIT_INDEX_FILE": "index"}).items():
        monkeypatch.setenv(name, value)
    for name in unset:
        monkeypatch.delenv(name, raising=False)
    printed = run_hook(("env", "-0"), tmp_path, {}, timeout=60).stdout.decode()
    env = dict(entry.split("=", 1) for entry in printed.split("\0")[:-1])
    assert {name: env.get(name) for name in ours} == ours
    assert not env.keys() & {*unset, "GIT_DIR", "GIT_INDEX_FILE"}
