# Process 1 of a host: host.sh FOLDER NAME COMMAND...
# It hides all but the host's own disk and record, then does for the supervisor what systemd would.
set -eu
folder=$1 name=$2
shift 2
echo "$name" >/proc/sys/kernel/hostname
mount --bind "$folder/disks/$name" "$folder/disk"
mount --bind "$folder/records/$name" "$folder/record"
for other in disks records hub; do mount -t tmpfs -o ro hidden "$folder/$other"; done
until [ -e "$folder/shutting-down" ]; do [ ! -e "$folder/no-restarts" ] && "$@" || sleep 0.5; done
# Whatever outlives the supervisor must stay to be counted.
exec sleep infinity
