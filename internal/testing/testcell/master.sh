# Installs a cell under $CELL and starts its qmaster. Expects $nodes, and either $tree
# (an installed Grid Engine) or $packages (Debian's, unpacked).
mount -t proc proc /proc
hostname master
ip link set lo up
ip link add switch up type bridge
ip address add dev switch 10.88.0.1/24

# Whatever a test installs or edits in /usr and /etc stays in the cell.
mkdir -p "$CELL"/layers/{usr,etc}{,.work}
mount -t overlay -o "lowerdir=${packages:+$packages/usr:}/usr,upperdir=$CELL/layers/usr,workdir=$CELL/layers/usr.work" usr /usr
mount -t overlay -o "lowerdir=/etc,upperdir=$CELL/layers/etc,workdir=$CELL/layers/etc.work" etc /etc
hash -r
mkdir -p /etc/gpusensor
# Root's jobs and logins run none of this machine's start-up files, which may be slow, print, or leave locks behind.
for file in ~root/.{profile,bash_profile,bash_login,bashrc}; do [ ! -f "$file" ] || mount --bind /dev/null "$file"; done
rm -f /etc/pam.d/sshd # a host has an sshd only if its test starts one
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

common=$SGE_ROOT/default/common
mkdir -p "$common" "$CELL/spool/qmaster/job_scripts"
if [ -n "$tree" ]; then
    # Mounted, not linked, since the tree may be in a directory that only root can enter.
    for kind in bin utilbin lib util; do
        mkdir "$SGE_ROOT/$kind"
        mount --bind -o ro "$tree/$kind" "$SGE_ROOT/$kind"
    done
    ln -s "$SGE_ROOT/bin/$SGE_ARCH"/q* /usr/bin # where Debian has them, and jobs find them
else
    for kind in bin utilbin lib; do
        mkdir "$SGE_ROOT/$kind"
        ln -s /usr/lib/gridengine "$SGE_ROOT/$kind/$SGE_ARCH"
    done
    ln -s /usr/share/gridengine/util "$SGE_ROOT"
fi
hostname >"$common/act_qmaster"

spooling="$common;$CELL/spool/qmaster"
# Each flavour has the spelling and the further entries that its installer gives it.
none=none threads=() further=(reprioritize 0)
if [[ $(sge_execd -help 2>&1) = [OG]CS* ]]; then
    none=NONE threads=(reader_threads 2)
    further=(mail_tag NONE gdi_request_limits NONE topology_file NONE jsv_params NONE
        binding_params enabled=true,implicit=false,mode=default,default_unit=C,on_any_host=false,filter=NONE)
fi
printf '%s %s\n' admin_user sgeadmin default_domain none ignore_fqdn true security_mode none \
    spooling_method classic spooling_lib libspoolc spooling_params "$spooling" \
    binary_path "$SGE_ROOT/bin" qmaster_spool_dir "$CELL/spool/qmaster" \
    listener_threads 2 worker_threads 2 scheduler_threads 1 "${threads[@]}" >"$common/bootstrap"
{
    # The hosts share their processes, so one must not kill by a job's group what runs on another.
    printf '%s %s\n' conf_version 0 execd_params ENABLE_ADDGRP_KILL=false execd_spool_dir "$CELL/spool" \
        load_report_time 00:00:01 mailer /bin/true xterm /usr/bin/xterm min_uid 0 min_gid 0 gid_range 50000-52000 \
        reporting_params 'accounting=true flush_time=00:00:01' shell_start_mode posix_compliant login_shells bash,sh,ksh,csh,tcsh \
        enforce_project false enforce_user auto max_unheard 00:05:00 reschedule_unknown 00:00:00 loglevel log_warning \
        finished_jobs 100 max_aj_instances 2000 max_aj_tasks 75000 auto_user_delete_time 86400 delegated_file_staging false \
        jsv_allowed_mod ac,h,i,e,o,j,M,N,p,w "${further[@]}"
    printf "%s $none\n" load_sensor prolog epilog {,x}user_lists {,x}projects administrator_mail set_token_cmd pag_cmd \
        token_extend_time shepherd_cmd qmaster_params auto_user_default_project jsv_url
    printf '%s builtin\n' {qlogin,rlogin,rsh}_{command,daemon}
    printf '%s 0\n' max_u_jobs max_jobs max_advance_reservations auto_user_{oticket,fshare}
} >"$CELL/global"

export LD_LIBRARY_PATH=$SGE_ROOT/lib/$SGE_ARCH
PATH=$PATH:$SGE_ROOT/utilbin/$SGE_ARCH
defaults=$(command -v spooldefaults.bin || command -v spooldefaults) # Debian's spooldefaults is a wrapper
chown -R sgeadmin: "$CELL/spool" "$common"
spoolinit classic libspoolc "$spooling" init
$defaults configuration "$CELL/global"
$defaults managers root sgeadmin
$defaults complexes "$SGE_ROOT/util/resources/centry"
$defaults usersets "$SGE_ROOT/util/resources/usersets"
chown -R sgeadmin: "$CELL/spool" "$common"
sge_qmaster
for _ in {1..300}; do qconf -as master && break; sleep 0.1; done

qconf -ssconf | set_entries schedule_interval 0:0:1 flush_submit_sec 1 flush_finish_sec 1 \
    job_load_adjustments NONE schedd_job_info true >"$CELL/object"
qconf -Msconf "$CELL/object"
for name in $names; do qconf -ah "$name" -as "$name"; done
# Only an editor is shown the flavour's template. When the editor fails, nothing is added.
printf '#!/bin/sh\ncp "$1" %s\nexit 1\n' "$CELL/template" >"$CELL/editor"
chmod +x "$CELL/editor"
EDITOR=$CELL/editor qconf -ap new >/dev/null 2>&1 || true
for environment in 'smp $pe_slots' 'mpi $round_robin'; do
    set_entries pe_name "${environment% *}" slots 9999 allocation_rule "${environment#* }" control_slaves TRUE \
        job_is_first_task FALSE <"$CELL/template" >"$CELL/object"
    qconf -Ap "$CELL/object"
done
qconf -sq | set_entries qname all.q hostlist "$(echo ${names:-NONE})" slots 16 pe_list 'smp mpi' load_thresholds NONE \
    shell /bin/bash tmpdir /run/jobs >"$CELL/object"
qconf -Aq "$CELL/object"
