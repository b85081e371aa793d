# Gives the host that runs this its own state directories, devices and system log.
own=$CELL/$(hostname)
mount --bind "$own/etc" /etc/gpusensor
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs -o mode=755 log /var/log
mkdir -m 1777 /run/jobs

mkdir "$own/dev"
mount -t tmpfs -o mode=755 dev "$own/dev"
cd "$own/dev"
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} .
mkdir -m 1777 pts shm
mount -t devpts -o newinstance,ptmxmode=666 devpts pts
ln -s pts/ptmx ptmx
: >kmsg # a file, to which a test can add records
ln -s "$own/log" log
chmod 666 "$own/log"
for minor in {0..15}; do mknod -m 666 "nvidia$minor" c 195 "$minor"; done
mknod -m 666 nvidiactl c 195 255
mount --no-mtab --move "$own/dev" /dev
