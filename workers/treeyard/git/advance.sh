# Moves a person's checkout, in which it runs, from commit $old to $new: wholly, or not at all.
#
# All that is slow or likely to fail, such as filters and writing to the disk, happens in $staging, with no
# lock held. Then the files are renamed into place while git holds the locks of the branch and of HEAD, having
# compared the branch with $old. Nobody can commit in between, and input that ends before `commit` leaves
# the branch alone. $notes/index is there for as long as the checkout's index has yet to be replaced.
ref=$1 old=$2 new=$3 mirror=$4 notes=$5 staging=$6 python=$7 moves=$8
own=${notes%/*}
echo $$ >"$notes/group"

# Bring the index's timestamps up to date: for the paths listed in $1 or, if there is no such list, for all.
refresh() {
    if [ -f "$1" ]; then
        [ -s "$1" ] || return 0
        ! git add --refresh --pathspec-from-file="$1" --pathspec-file-nul >/dev/null 2>&1 || return 0
    fi
    git update-index -q --refresh >/dev/null || true
}

git -c protocol.version=2 -c protocol.file.allow=always fetch --quiet --no-tags --no-write-fetch-head \
    --no-auto-gc --no-recurse-submodules "$mirror" "$new" || exit 0
refresh "$notes/paths-before"
[ -e "$own/index" ] || git read-tree --empty
cp -p "$own/index" "$notes/index-before"
cp -p "$notes/index-before" "$notes/index"

# Git starts a filter in the worktree that it writes to, but the filter's own files are in the real one.
export TREEYARD_CHECKOUT="$PWD"
set -- -c core.fsmonitor=false -c core.hooksPath=/dev/null -c core.splitIndex=false
git config --name-only --get-regexp '^filter\..*\.(clean|smudge|process)$' >"$notes/filters" || true
while read -r key; do
    command=$(git config "$key")
    [ -z "$command" ] || set -- "$@" -c "$key=cd \"\$TREEYARD_CHECKOUT\"; GIT_WORK_TREE=\$PWD; $command"
done <"$notes/filters"
GIT_DIR=$own GIT_WORK_TREE=$staging/new GIT_INDEX_FILE=$notes/index \
    git -C "$staging/new" "$@" read-tree -u -m --no-recurse-submodules "$old" "$new" >&2 || exit 0
# Git looks again at the files that are as new as the index, and must go on doing so.
touch -r "$notes/index-before" "$notes/index"

mkfifo "$notes/replies"
trap '' HUP INT TERM
# A pipeline goes on to its end, whatever fails, so each step in it says when to stop.
set +e
{
    exec 3<"$notes/replies"
    printf 'start\nupdate %s %s %s\nprepare\n' "$ref" "$new" "$old"
    read -r _ <&3 && read -r _ <&3 || exit
    [ "$(git symbolic-ref -q HEAD)" = "$ref" ] || { echo "It has just left the branch." >&2; exit; }
    # A link, unlike git's own lock, says whose it is.
    ln -s "$notes/index" "$own/index.lock" || exit
    cmp -s "$own/index" "$notes/index-before" || { echo "Git is being used there." >&2; exit; }
    GIT_INDEX_FILE=$notes/index-before git read-tree -n -u -m --no-recurse-submodules "$old" "$new" >&2 || exit
    "$python" -I -S "$moves" "$PWD" "$staging" >&2 || exit
    echo commit
    read -r _ <&3 && mv "$notes/index" "$own/index" && rm "$own/index.lock"
} | git update-ref -m 'treeyard: land' --stdin >"$notes/replies"
[ -e "$notes/index" ] || refresh "$notes/paths-after"
