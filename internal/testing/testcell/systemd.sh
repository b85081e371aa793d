# Boots a systemd on the host that runs this, and prints its process id.
# Expects $v1 (true or false), $unit, and the cell's $cgroups.
own=$CELL/$(hostname)
echo cell >"$SGE_ROOT/default/common/slice_name"
rm -f /etc/hostname # or systemd would give the host that name

# These are the only units, so nothing that this machine has installed is started.
units=/run/systemd/system
mkdir -p $units /run/dbus /run/no-generators
write_unit() { printf '%s\n' '[Unit]' DefaultDependencies=no "${@:2}" >"$units/$1"; }
write_unit default.target Wants=dbus.service
write_unit shutdown.target
write_unit dbus.socket '[Socket]' ListenStream=/run/dbus/system_bus_socket
write_unit dbus.service Requires=dbus.socket After=dbus.socket '[Service]' \
    'ExecStart=/usr/bin/dbus-daemon --system --address=systemd: --nofork --nopidfile --systemd-activation'
write_unit "$unit" '[Service]' Type=forking Slice=cell.slice KillMode=process "EnvironmentFile=$own/environment" \
    "ExecStart=$(command -v sge_execd)"
env | grep -e ^SGE_ -e ^PATH= -e ^CELL= >"$own/environment"
printf '#subsys_name\thierarchy\tnum_cgroups\tenabled\ndevices\t1\t1\t1\n' >"$own/controllers"

# systemd sees only its own cgroups, and can change nothing else in /sys or /proc/sys.
cat >"$own/boot" <<'END'
mount -t proc proc /proc
mount --bind -o ro /proc/sys /proc/sys
mount --bind "$own/controllers" /proc/cgroups
mount -t tmpfs -o mode=755 units /etc/systemd/system
umount -R /sys/fs/cgroup
mount -o remount,bind,ro /sys
if $v1; then
    mount -t tmpfs -o mode=755 cgroups /sys/fs/cgroup
    mkdir /sys/fs/cgroup/{devices,systemd}
    mount -t cgroup -o devices cgroup /sys/fs/cgroup/devices
    mount -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd
    mount -o remount,ro /sys/fs/cgroup
else
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
fi
exec setpriv --bounding-set -sys_module,-sys_boot,-sys_time env -i container=test SYSTEMD_GENERATOR_PATH=/run/no-generators \
    SYSTEMD_UNIT_PATH=/run/systemd/transient:/etc/systemd/system:/run/systemd/system /lib/systemd/systemd --log-target=null --default-standard-output=null
END
for cgroup in $cgroups; do
    mkdir "$cgroup/$(hostname)"
    echo $$ >"$cgroup/$(hostname)/cgroup.procs"
done
own=$own v1=$v1 unshare --fork --pid --mount --cgroup --ipc bash -e "$own/boot" >"$own/boot.log" 2>&1 &
until pgrep -P $! -x systemd; do
    kill -0 $! || { cat "$own/boot.log"; exit 1; }
    sleep 0.05
done
