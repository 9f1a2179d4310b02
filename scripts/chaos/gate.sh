# A gate that fails where some task's file has the quality $1. It records each commit that it passes.
set -eu
read -r run </proc/sys/kernel/random/uuid
branch=$(git symbolic-ref --short HEAD)

# In a task's own workspace it runs in that task's slot.
tick() {
    read -r now _ </proc/uptime
    [ "$branch" = "${branch#treeyard/}" ] || echo "tick $now $run ${branch#treeyard/} gate" >>"$CHAOS_RECORD"
}

tick
commit=$(git rev-parse HEAD)
changes=$(git status --porcelain)
sleep 0.1
grep -r "^$1 " done && found=0 || found=$?
tick
[ "$found" = 1 ]
now=$(date +%s)
[ -n "$changes" ] || echo "passed $now $1 $commit $branch" >>"$CHAOS_RECORD"
