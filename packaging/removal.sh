#!/bin/sh
# The scripts of the deb and the rpm: packaging/packages ends each with a call of one of these functions.
#
# A hook that is missing puts its queue in error, and only the program can tell which jobs ask for GPUs.
# So while Grid Engine may run the programs here, the package goes and they stay.
names="gpusensor gpusensor-hook gpusensor-shepherd gpusensor-jsv"
cd /usr/bin || exit 0

# Runs test or grep on a spool directory. One that hangs counts as a yes.
may_hold() {
    timeout -s KILL 5 "$@"
    case $? in 1 | 2) return 1 ;; esac
}

processes() { grep -lsx "$1" /proc/[0-9]*/comm | sed 's|/comm$||'; }

# This does not ask qmaster, which may be away and tells only admin hosts about queues.
is_needed() {
    # A job keeps the epilog that it started with, even after gpusensor uninstall.
    for shepherd in $(processes sge_shepherd); do
        may_hold grep -qs '^epilog=.*/usr/bin/gpusensor' "$shepherd/cwd/config" && return
    done
    # Setup puts the sensor wherever it puts hooks, and at the same path.
    runs_elsewhere=
    for process in $(processes gpusensor); do
        may_hold test -d "$process/cwd/active_jobs" || continue
        case $(readlink "$process/exe") in /usr/bin/gpusensor*) return 0 ;; esac
        runs_elsewhere=yes
    done
    [ -z "$runs_elsewhere" ] || return 1
    # Only a sensor that has crashed leaves this file.
    [ ! -e /run/gpusensor/hooked ] || return 0
    # While execd is down, all that is known is whether it has ever run the sensor, which makes this directory.
    [ -z "$(processes sge_execd)" ] && [ -d /var/log/gpusensor ]
}

say_why_kept() {
    echo "gpusensor: its programs stay in /usr/bin, since Grid Engine may still run them on this host" >&2
    echo "hint: run gpusensor uninstall on an admin host; when the jobs here have ended: rm /usr/bin/gpusensor*" >&2
}

# A job can start or end at any moment, so the files must never be missing. dpkg is sent to other names.
# rpm cannot remove a mount point, and goes on with a warning. Should either fail, the .kept links remain.
before_removal() {
    case $1 in remove | 0) ;; *) return ;; esac
    is_needed || return
    say_why_kept
    for name in $names; do
        if [ -L "$name" ]; then # only a file can be mounted on
            ln -f gpusensor ".$name.kept" && mv -f ".$name.kept" "$name"
        fi
        ln -f "$name" ".$name.kept"
    done
    for name in $names; do
        if [ "$1" = remove ]; then
            dpkg-divert --quiet --local --no-rename --divert "/usr/bin/.$name.none" --add "/usr/bin/$name"
        else
            mount --bind "$name" "$name"
        fi
    done
}

# Undoes before_removal. That comes before an installation too, in case a removal was interrupted.
let_go() {
    for name in $names; do
        [ -e ".$name.kept" ] || continue
        umount -l "/usr/bin/$name" 2>/dev/null
        dpkg-divert --quiet --local --no-rename --divert "/usr/bin/.$name.none" --remove "/usr/bin/$name" 2>/dev/null
        [ -e "$name" ] || ln ".$name.kept" "$name"
        rm ".$name.kept"
    done
}

after_removal() {
    let_go
    # Only before_removal makes that name a hard link, so these are not some other installation's.
    [ "$1" = purge ] && [ ! -L gpusensor-shepherd ] && [ gpusensor-shepherd -ef gpusensor ] || return
    # shellcheck disable=SC2086
    if is_needed; then say_why_kept; else rm -f $names; fi
}
