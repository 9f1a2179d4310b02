# The agent named $1. Its prompt is "<ticks> <twist>". It records each moment at which it is really running.
set -eu
agent=$1 task=$TREEYARD_TASK_ID
read -r ticks twist <"$TREEYARD_PROMPT_FILE" || true
read -r run </proc/sys/kernel/random/uuid

# Every run writes something new, so a second landing cannot pass for the first.
mkdir -p done
echo "unfinished $run" >"done/$task"

# Time already spent in this workspace counts, as it would for an agent that finds its own files.
touch "$TMPDIR/ticks"
spent=$(wc -l <"$TMPDIR/ticks")
while :; do
    read -r now _ </proc/uptime
    echo "tick $now $run $task $agent" >>"$CHAOS_RECORD"
    [ "$spent" -lt "$ticks" ] || break
    echo >>"$TMPDIR/ticks"
    spent=$((spent + 1))
    sleep 0.2
done

quality=good
case $twist.$TREEYARD_ROUND in
red.1 | red-in-sweep.1) quality=$twist ;;
runaway.*) yes "still trying" >"$TMPDIR/debug.log" ;;
ledger.*)
    # These tasks all add to the end of one file, and so conflict. Dropping the markers keeps both sides.
    sed -n '/^t/p' ledger >ledger.new
    echo "$task" >>ledger.new
    sort -u -o ledger.new ledger.new
    mv ledger.new ledger
    ;;
esac
if grep -q "More words."; then echo "heard $run $task" >>"$CHAOS_RECORD"; fi
echo "$quality $run" >"done/$task"
echo "finished $run $task $TREEYARD_ROUND" >>"$CHAOS_RECORD"
