# Installs a cell under $CELL and starts its qmaster. Expects $packages and $nodes.
mount -t proc proc /proc
hostname master
ip link set lo up
ip link add switch up type bridge
ip address add dev switch 10.88.0.1/24

# Whatever a test installs or edits in /usr and /etc stays in the cell.
mkdir -p "$CELL"/layers/{usr,etc}{,.work}
mount -t overlay -o "lowerdir=$packages/usr:/usr,upperdir=$CELL/layers/usr,workdir=$CELL/layers/usr.work" usr /usr
mount -t overlay -o "lowerdir=/etc,upperdir=$CELL/layers/etc,workdir=$CELL/layers/etc.work" etc /etc
hash -r
mkdir -p /etc/gpusensor
# execd drops LD_LIBRARY_PATH, so the stand-in driver is installed, ahead of any real one.
sed -i "1i $CELL/lib" /etc/ld.so.conf
mount -t tmpfs cache /var/cache/ldconfig
ldconfig -X

names=$(seq -f node%02g "$nodes")
address=0
echo 127.0.0.1 localhost >/etc/hosts
for name in master $names; do echo "10.88.0.$((++address)) $name"; done >>/etc/hosts
id=42000
for user in sgeadmin alice bob; do
    echo "$user:x:$((++id)):$id::$CELL/home/$user:/bin/sh" >>/etc/passwd
    echo "$user:x:$id:" >>/etc/group
    install -d -o $id -g $id "$CELL/home/$user"
done

# set_entries KEY VALUE... rewrites entries of the object on standard input.
set_entries() {
    local edits=()
    while (($#)); do edits+=(-e "s|^$1 .*|$1 $2|"); shift 2; done
    sed "${edits[@]}"
}

shipped=/usr/share/gridengine
common=$SGE_ROOT/default/common
mkdir -p "$common" "$CELL/spool/qmaster/job_scripts"
for kind in bin utilbin lib; do
    mkdir "$SGE_ROOT/$kind"
    ln -s /usr/lib/gridengine "$SGE_ROOT/$kind/$SGE_ARCH"
done
ln -s $shipped/util "$SGE_ROOT"
hostname >"$common/act_qmaster"
spooling="$common;$CELL/spool/qmaster"
printf '%s %s\n' admin_user sgeadmin default_domain none ignore_fqdn true security_mode none \
    spooling_method classic spooling_lib libspoolc spooling_params "$spooling" \
    binary_path "$SGE_ROOT/bin" qmaster_spool_dir "$CELL/spool/qmaster" \
    listener_threads 2 worker_threads 2 scheduler_threads 1 >"$common/bootstrap"
# The hosts share their processes, so one must not kill by a job's group what runs on another.
set_entries execd_params ENABLE_ADDGRP_KILL=false execd_spool_dir "$CELL/spool" \
    load_report_time 00:00:01 mailer /bin/true min_uid 0 min_gid 0 \
    gid_range 50000-52000 reporting_params 'accounting=true flush_time=00:00:01' <$shipped/default-configuration >"$CELL/global"

export LD_LIBRARY_PATH=/usr/lib/gridengine
chown -R sgeadmin: "$CELL/spool" "$common"
spoolinit classic libspoolc "$spooling" init
spooldefaults.bin configuration "$CELL/global"
spooldefaults.bin managers root sgeadmin
spooldefaults.bin complexes $shipped/util/resources/centry
spooldefaults.bin usersets $shipped/util/resources/usersets
chown -R sgeadmin: "$CELL/spool" "$common"
sge_qmaster
for _ in {1..300}; do qconf -as master && break; sleep 0.1; done

qconf -ssconf | set_entries schedule_interval 0:0:1 flush_submit_sec 1 flush_finish_sec 1 \
    job_load_adjustments NONE schedd_job_info true >"$CELL/object"
qconf -Msconf "$CELL/object"
for name in $names; do qconf -ah "$name" -as "$name"; done
for environment in 'smp $pe_slots' 'mpi $round_robin'; do
    printf '%s %s\n' pe_name "${environment% *}" slots 9999 user_lists NONE xuser_lists NONE \
        start_proc_args NONE stop_proc_args NONE allocation_rule "${environment#* }" control_slaves TRUE \
        job_is_first_task FALSE urgency_slots min accounting_summary FALSE qsort_args NONE >"$CELL/object"
    qconf -Ap "$CELL/object"
done
qconf -sq | set_entries qname all.q hostlist "$(echo ${names:-NONE})" slots 16 pe_list 'smp mpi' load_thresholds NONE \
    shell /bin/bash tmpdir /run/jobs >"$CELL/object"
qconf -Aq "$CELL/object"
