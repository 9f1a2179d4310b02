# Treeyard's own git work on the submodules of a worktree, in which it runs: on the host if the checkout is
# fresh, and otherwise inside the sandbox. It takes one step for each folder of ../inbox/submodules, in order.
#
#   submodules.sh fill         check each out at its commit
#   submodules.sh remove       move each to TMPDIR
#   submodules.sh inspect      write down where each is, and what differs from there, in ../outbox/submodules
#   submodules.sh tidy MARK    undo what gates did to each, sparing edits newer than MARK
#
# Each folder has `facts`, which sets the variables below, `git`, a fresh git directory, and `link`, a `.git` file.
set -eu
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 XDG_CONFIG_HOME=/dev/null GIT_LITERAL_PATHSPECS=1 LC_ALL=C
export GIT_ALLOW_PROTOCOL=
root=${PWD%/*} top=$PWD

theirs() { git -C "$top/$path" --git-dir=.git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }
configure() { GIT_DIR=/dev/null git config --file "$root/git/config" "$@"; }
aside() { mv "$1" "$(mktemp -d "$TMPDIR/submodule.XXXXXX")"; }
has_files() { [ ! -L "$top/$path" ] && [ -d "$top/$path" ] && [ -n "$(ls -A "$top/$path")" ]; }

fill() {
    own=$root/git/$git_dir
    if [ -z "$was" ] && has_files; then aside "$top/$path"; fi
    mkdir -p "$top/$path" "$own"
    [ ! -d "$top/$path/.git" ] || aside "$top/$path/.git"
    (cd "$own" && rm -rf HEAD config shallow ./*.lock "$top/$path/.git")
    cp -R "$plan/git/." "$own"
    cp "$plan/link" "$top/$path/.git"
    # The index has to name the files that are there, so that those which the new commit lacks are deleted.
    [ -z "$was" ] || theirs read-tree --reset "$was" 2>/dev/null || rm -rf "$own/index"
    theirs -c checkout.workers=0 read-tree --reset -u "$commit"
    [ -n "$parent" ] || configure "submodule.$name.url" "$url"
}

remove() {
    if has_files; then aside "$top/$path"; fi
    [ -n "$parent" ] || configure --remove-section "submodule.$name" 2>/dev/null || true
}

# With an index and a config of our own, so that nothing the agent told git can hide an edit.
compare() {
    cp -R "$plan/git" "$out/git"
    {
        [ -z "$store" ] || echo "$root/objects/$store/objects"
        [ -z "$head" ] || theirs rev-parse --path-format=absolute --git-path objects
    } >"$out/git/objects/info/alternates"
    cd "$top/$path"
    export GIT_DIR="$out/git" GIT_WORK_TREE="$PWD"
    if [ -n "$head$store" ]; then git read-tree "${head:-$commit}"; fi
    git update-index -q --ignore-submodules --refresh >/dev/null || true
    git diff-files -z --name-only --ignore-submodules >"$out/differing"
    # A file that was committed against its own attributes differs in every checkout.
    xargs -0 -r sh -c 'for file; do
        git cat-file --filters ":0:$file" 2>/dev/null | cmp -s - "./$file" &&
            [ -z "$(git diff-files --summary -- "$file")" ] || printf "%s\0" "$file"
    done' sh <"$out/differing" >"$out/modified"
    git ls-files -z --others --exclude-standard >"$out/added"
}

find_head() { head=$(theirs rev-parse -q --verify 'HEAD^{commit}' 2>/dev/null) || head=; }

inspect() {
    [ ! -L "$top/$path" ] && [ -d "$top/$path" ] || : >"$out/gone"
    has_files || return 0
    find_head
    echo "$head" >"$out/head"
    [ -z "$head" ] || theirs for-each-ref --format='%(objectname) %(refname:short)' refs/heads >"$out/branches"
    compare
}

tidy() {
    [ -n "$store" ] && has_files || return 0
    find_head
    if [ "$head" != "$commit" ]; then
        [ ! "$root/git/$git_dir/HEAD" -nt "$1" ] || return 0
        was=${head:-$commit}
        fill
        head=$commit
    fi
    compare
    older() { xargs -0 -r sh -c 'for file; do [ "$file" -nt "$0" ] || printf "%s\0" "$file"; done' "$1"; }
    older "$1" <"$out/added" | xargs -0 -r rm -rf --
    older "$1" <"$out/modified" | git checkout-index -z -f --stdin
}

for plan in "$root"/inbox/submodules/*; do
    [ -d "$plan" ] || continue
    out=$root/outbox/submodules/${plan##*/}
    mkdir -p "$out"
    (
        . "$plan/facts"
        "$@"
    )
    rm -rf "$out/git"
done

# The pointers that are staged, if the index can be read.
if [ "$1" = inspect ]; then
    mkdir -p "$root/outbox/submodules"
    staged=$root/outbox/submodules/staged
    if git --git-dir="$root/git" -c core.fsmonitor=false ls-files -s -z >"$staged.all" 2>/dev/null && [ -s "$staged.all" ]; then
        grep -az '^160000 ' "$staged.all" >"$staged" || true
    fi
fi
