# Commit a worktree's files as they stand, and pack the commits. It runs inside the sandbox, and writes only to $out.
#
# $own is the agent's git directory, in any state at all. Only its HEAD, index and objects are used.
set -eu
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 XDG_CONFIG_HOME=/dev/null GIT_ALLOW_PROTOCOL= LC_ALL=C
export GIT_DIR="$out/git" GIT_WORK_TREE="$PWD" GIT_ALTERNATE_OBJECT_DIRECTORIES="\"$own/objects\":\"$objects\""
export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=core.attributesFile GIT_CONFIG_VALUE_0="$GIT_DIR/info/global-attributes"
export GIT_CONFIG_KEY_1=core.fsmonitor GIT_CONFIG_VALUE_1=false

commit=$(GIT_DIR=$own git rev-parse -q --verify HEAD 2>/dev/null) && git merge-base "$onto" "$commit" >/dev/null 2>&1 ||
    commit=$onto
# The index knows which files are unchanged, and which ignored ones were added by force.
if ! { [ -f "$own/index" ] && cp -p "$own/index" "$GIT_DIR/index" && git ls-files >/dev/null 2>&1; }; then
    rm -f "$GIT_DIR/index"
    git read-tree "$commit"
fi
git -c core.sparseCheckout=true update-index -q --unmerged --really-refresh >/dev/null || true
git -c core.safecrlf=false -c advice.addEmbeddedRepo=false add --all --ignore-errors || [ $? = 1 ]
tree=$(git write-tree)
if [ "$tree" != "$(git rev-parse "$commit^{tree}")" ]; then
    # With its parent's date, the same files always make the same commit.
    date="@$(git log -1 --format=%ct "$commit") +0000"
    commit=$(GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date git commit-tree "$tree" -p "$commit" -m "$subject")
fi
printf '%s\n^%s\n' "$commit" "$onto" | git pack-objects -q --revs --stdout >"$out/pack"
echo "$commit" >"$out/result"
