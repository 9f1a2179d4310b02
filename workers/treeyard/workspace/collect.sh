# Treeyard's own git work on an agent's worktree. It runs inside the sandbox, in the worktree.
#
#   collect.sh collect                commit the files as they stand, and pack the commits for the host
#   collect.sh note                   list the paths that gates changed, so that `tidy` touches no others
#   collect.sh tidy MARK              undo what gates did to the files, sparing edits newer than MARK
#   collect.sh move FROM WORK START   replay FROM..WORK on START, leaving any conflict in the files
#
# $own is the agent's git directory, in any state at all. $safe is a fresh one that lends its config and
# empty hooks, so nothing that the agent configured has a say in what is collected.
set -eu
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 XDG_CONFIG_HOME=/dev/null GIT_WORK_TREE="$PWD"
export GIT_ALTERNATE_OBJECT_DIRECTORIES="\"$objects\"" GIT_LITERAL_PATHSPECS=1 GIT_EDITOR=true LC_ALL=C
# No transport: asked for a missing object, git would run whatever the agent's config names to fetch it.
export GIT_ALLOW_PROTOCOL=
safe=$outbox/git
export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=core.attributesFile GIT_CONFIG_VALUE_0="$safe/info/global-attributes"
export GIT_CONFIG_KEY_1=lfs.storage GIT_CONFIG_VALUE_1="$own/lfs"

ours() { GIT_DIR=$safe GIT_OBJECT_DIRECTORY=$own/objects GIT_INDEX_FILE=$own/index git "$@"; }
theirs() { GIT_DIR=$own git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }
commit_of() { ours commit-tree "$1" -p "$2" -m "$subject"; }
distance() { ours diff-tree -p -U0 "$1" "$files" | wc -l; }

# Leave the agent on its branch at commit $1, with nothing half done. The reflog has where it was.
settle() {
    (cd "$own" && rm -rf rebase-merge rebase-apply sequencer MERGE_* CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD BISECT_*)
    # A shallow source may have been deepened, or cut anew, since the checkout.
    [ ! -e "$own/shallow" ] || rm -rf "$own/shallow"
    [ ! -f "$safe/shallow" ] || cp "$safe/shallow" "$own/shallow"
    theirs symbolic-ref HEAD "refs/heads/$branch"
    [ ! -e "$outbox/new-tags" ] || take_tags
    {
        echo "update refs/heads/$branch $1"
        for ref in $target_refs; do echo "update $ref $onto"; done
    } | theirs update-ref --no-deref --create-reflog --stdin
}

# The repo's tags as they now are, beside any other refs that the agent has packed. Git sorts a file with no heading.
take_tags() {
    { grep -asv -e '^[#^]' -e ' refs/tags/' "$own/packed-refs" || true; } >"$safe/refs-now"
    if [ -s "$safe/refs-now" ]; then sed '/^#/d' "$inbox/tags"; else cat "$inbox/tags"; fi >>"$safe/refs-now"
    mv "$safe/refs-now" "$own/packed-refs"
    rm "$outbox/new-tags"
}

# Git keeps a nested repository's entry after its `.git` has gone, and overlooks the files that are left.
forget_new_gitlinks() {
    ours diff-index --cached -z --no-renames --diff-filter=AT "$onto" >"$safe/added"
    [ -s "$safe/added" ] && grep -aq ' 160000 ' "$safe/added" || return 0
    xargs -0 sh -c 'while [ $# -gt 1 ]; do case $1 in *" 160000 "*) printf "%s\0" "$2" ;; esac; shift 2; done' sh \
        <"$safe/added" | ours update-index -z --force-remove --stdin
}

# As `add_files`, with one look at every file and not two. It gives up if a file that differs had CRLF.
add_plain_files() (
    export GIT_DIR="$safe" GIT_OBJECT_DIRECTORY="$own/objects" GIT_INDEX_FILE="$own/index-trial"
    [ ! -e "$GIT_INDEX_FILE" ] && [ ! -L "$GIT_INDEX_FILE" ] || rm -rf "$GIT_INDEX_FILE"
    cp -p "$own/index" "$GIT_INDEX_FILE"
    git add --all --no-warn-embedded-repo
    git diff-index --cached -z --name-only --no-renames --diff-filter=d "$onto" >"$safe/changed"
    if [ "$(wc -c <"$safe/changed")" -lt 4000 ]; then
        GIT_INDEX_FILE=$own/index xargs -0 -r git ls-files --eol -- <"$safe/changed" >"$safe/endings"
        if ! grep -aEq '^i/(crlf|mixed) ' "$safe/endings"; then
            mv "$GIT_INDEX_FILE" "$own/index"
            echo yes >"$safe/all-added"
        fi
    fi
    [ -s "$safe/all-added" ] || rm -f "$GIT_INDEX_FILE"
)

# A file that was committed with CRLF before its attributes said `text` looks modified in every checkout.
# So does one that was committed whole before they said `filter=lfs`, unless this change put it under that rule.
add_files() {
    ours ls-files -z --modified --eol >"$safe/modified"
    : >"$safe/untouched"
    lfs=
    [ ! -d "$own/lfs" ] || lfs=yes
    if [ -n "$lfs" ] || grep -aEq 'i/(crlf|mixed) ' "$safe/modified"; then
        GIT_DIR=$safe GIT_OBJECT_DIRECTORY=$own/objects GIT_INDEX_FILE=$own/index lfs=$lfs xargs -0 sh -c '
            for row; do
                path=${row#*"$0"}
                case $row in i/crlf* | i/mixed*) how=--filters ;; *) how=${lfs:+blob} ;; esac
                [ -n "$how" ] || continue
                if [ "$how" = blob ]; then
                    [ "$(git rev-parse -q --verify "$onto:$path")" = "$(git rev-parse -q --verify ":0:$path")" ] || continue
                    [ -f "$GIT_DIR/before" ] || GIT_INDEX_FILE=$GIT_DIR/before git read-tree "$onto"
                    GIT_INDEX_FILE=$GIT_DIR/before git check-attr --cached filter -- "$path" | grep -q ": lfs$" || continue
                fi
                git cat-file "$how" ":0:$path" | cmp -s - "./$path" || continue
                [ -n "$(git diff-files --summary -- "$path")" ] || printf "%s\0" "$path"
            done' "$(printf '\t')" <"$safe/modified" >"$safe/untouched"
    fi
    [ ! -s "$safe/untouched" ] || ours update-index -z --assume-unchanged --stdin <"$safe/untouched"
    ours add --all --no-warn-embedded-repo
    [ ! -s "$safe/untouched" ] || ours update-index -z --no-assume-unchanged --stdin <"$safe/untouched"
    [ -z "$lfs" ] || store_by_new_rules
}

# Git does not read a file again when its rule goes or `git mv` moves it, so what has left LFS would stay a pointer.
store_by_new_rules() (
    export GIT_DIR="$safe" GIT_OBJECT_DIRECTORY="$own/objects" GIT_INDEX_FILE="$own/index"
    git diff-index --cached -z --name-only --no-renames --diff-filter=AM "$onto" >"$safe/changed"
    xargs -0 -r git add --renormalize -- <"$safe/changed"
    GIT_LITERAL_PATHSPECS=0 git diff-index --cached --name-only "$onto" -- ':(glob)**/.gitattributes' >"$safe/rules"
    [ -s "$safe/rules" ] || return 0
    git grep --cached -lz '^version https://git-lfs\.github\.com/spec/' >"$safe/pointers" || [ $? = 1 ]
    git check-attr --stdin -z filter <"$safe/pointers" >"$safe/filters"
    xargs -0 -r -n 300 sh -c 'while [ $# -gt 2 ]; do [ "$3" = lfs ] || printf "%s\0" "$1"; shift 3; done' sh \
        <"$safe/filters" | xargs -0 -r git add --renormalize --
)

collect() {
    [ -f "$own/index" ]
    head=$(theirs rev-parse -q --verify 'HEAD^{commit}') || head=$onto
    tip=$(theirs rev-parse -q --verify "refs/heads/$branch^{commit}") || tip=$onto
    if [ -f "$outbox/vouched-until" ]; then
        xargs -0 sh -c '[ $# != 0 ] || set .
            exec find "$@" -type f -cnewer "$0" ! -cnewer "$0-until" ! -newer "$0" -exec touch {} +' \
            "$outbox/vouched" <"$outbox/vouched" 2>/dev/null || true
        rm "$outbox/vouched-until"
    fi
    # An edit counts even if git was told to overlook the file. One that a sparse checkout hides is no deletion.
    ours ls-files -v >"$safe/marks"
    ! grep -qv '^H' "$safe/marks" ||
        ours -c core.sparseCheckout=true update-index -q --unmerged --really-refresh >/dev/null
    forget_new_gitlinks
    : >"$safe/all-added"
    [ -d "$own/lfs" ] || add_plain_files
    [ -s "$safe/all-added" ] || add_files
    files=$(ours write-tree)
    tree=$files parent=$head
    # An agent that went back in history did not mean to revert what came since. An orphan has only its files,
    # and so has one that amended the target's commit: they are nearer to $onto than to where the lines part.
    if [ "$head" != "$onto" ] && ! ours merge-base --is-ancestor "$onto" "$head"; then
        parent=$onto
        if fork=$(ours merge-base "$onto" "$head") && [ "$(distance "$fork")" -lt "$(distance "$onto")" ]; then
            merged=$(ours merge-tree --write-tree "$onto" "$(commit_of "$tree" "$head")" | head -n 1)
            tree=${merged:-$tree}
        fi
    fi
    # Its commits are not in the files if it stopped part-way through a rebase, or switched back and did no more.
    if [ "$tip" != "$head" ] && [ "$tip" != "$onto" ]; then
        if [ "$tree" = "$(ours rev-parse "$onto^{tree}")" ] || [ -d "$own/rebase-merge" ] || [ -d "$own/rebase-apply" ]; then
            merged=$(ours merge-tree --write-tree "$tip" "$(commit_of "$tree" "$parent")") && tree=$merged
        fi
    fi
    commit=$parent
    [ "$tree" = "$(ours rev-parse "$parent^{tree}")" ] || commit=$(commit_of "$tree" "$parent")
    printf '%s\n^%s\n' "$commit" "$onto" | ours pack-objects -q --revs --stdout >"$outbox/pack"
    [ "$tree" = "$files" ] || ours read-tree --reset -u "$tree"
    settle "$commit"
    echo "$commit" >"$outbox/result"
}

# The git directory is beyond use. Keep it in TMPDIR and start a new one, unless the files are what git refuses.
rebuild() {
    GIT_DIR=$safe git read-tree "$onto"
    GIT_DIR=$safe git add --all --no-warn-embedded-repo
    broken=$(mktemp -d "$TMPDIR/git.XXXXXX")
    chmod -R u+rwX "$own"
    find "$own" -mindepth 1 -maxdepth 1 ! -name modules ! -name lfs -exec mv {} "$broken" \;
    cp -R "$safe/." "$own"
    mkdir -p "$own/objects/info"
    echo ../../objects >"$own/objects/info/alternates"
    [ ! -f "$inbox/tags" ] || touch "$outbox/new-tags"
}

note() {
    ours ls-files -z --others --modified --exclude-standard >"$safe/noted"
    mv "$safe/noted" "$outbox/noted"
}

noted() {
    [ -f "$outbox/noted" ] || { ours ls-files -z "$@"; return; }
    GIT_DIR=$safe GIT_OBJECT_DIRECTORY=$own/objects GIT_INDEX_FILE=$own/index \
        xargs -0 -r git ls-files -z "$@" -- <"$outbox/noted"
}

tidy() {
    older() { xargs -0 -r sh -c 'for path; do [ "$path" -nt "$0" ] || printf "%s\0" "$path"; done' "$1"; }
    noted --others --exclude-standard | older "$1" | xargs -0 -r rm -rf --
    noted --modified | older "$1" | ours checkout-index -z -f -u --stdin
}

move() {
    ours read-tree --reset -u "$3"
    [ "$3" = "$onto" ] || ours update-ref HEAD "$3"
    if [ "$1" != "$2" ] && ! ours cherry-pick --ff --keep-redundant-commits --allow-empty-message "$1..$2" >/dev/null 2>&1; then
        # As one change, so that the agent meets each conflict once.
        ours cherry-pick --quit
        ours reset -q --hard "$3"
        ours cherry-pick --no-commit "$(commit_of "$2^{tree}" "$1")" >/dev/null || [ $? = 1 ]
    fi
    settle "$(ours rev-parse HEAD)"
    ours -c core.quotePath=false diff --name-only --diff-filter=U >"$outbox/result"
}

# The agent's processes are all gone, so any lock is stale. A `.git` of its own making is kept in TMPDIR.
chmod u+rwx . "$own"
find "$own" -name '*.lock' -exec rm -rf {} + 2>/dev/null || true
if [ -L .git ] || [ ! -f .git ] || [ "$(head -c 99 .git)" != "gitdir: ../git" ]; then
    [ ! -e .git ] && [ ! -L .git ] || mv .git "$(mktemp -d "$TMPDIR/git.XXXXXX")"
    echo "gitdir: ../git" >.git
fi

# Not `step || ...`, which would switch off `set -e` inside the step.
set +e
(set -e; "$@") 2>"$outbox/errors"
failed=$?
set -e
if [ "$failed" != 0 ]; then
    # A kill or a full disk says nothing against the git directory. On a full disk git may not get to say so.
    if [ "$1" != collect ] || [ "$failed" = 137 ] || ! echo >"$outbox/result" ||
        grep -Eq 'No space left|Out of diskspace' "$outbox/errors"; then cat "$outbox/errors"; exit 1; fi
    rebuild
    collect
fi
