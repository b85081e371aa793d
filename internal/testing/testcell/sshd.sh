# Installs ssh in the cell, with one key that opens every account. Expects Debian's unpacked $packages.
for dir in bin sbin lib; do
    for from in "$packages/$dir" "$packages/usr/$dir"; do [ ! -d "$from" ] || cp -R "$from/." "/usr/$dir"; done
done
grep -q ^sshd: /etc/passwd || echo sshd:x:42100:42100::/run/sshd:/bin/false >>/etc/passwd
rm -rf /etc/ssh
mkdir /etc/ssh
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
for user in root alice bob; do install -m 600 -o $user /etc/ssh/ssh_host_ed25519_key /etc/ssh/key.$user; done
printf '%s\n' 'UsePAM yes' 'HostKey /etc/ssh/ssh_host_ed25519_key' 'AuthorizedKeysFile /etc/ssh/ssh_host_ed25519_key.pub' \
    'PermitUserRC no' 'PrintLastLog no' >/etc/ssh/sshd_config
printf '%s\n' 'IdentityFile /etc/ssh/key.%u' 'IdentitiesOnly yes' 'BatchMode yes' 'StrictHostKeyChecking no' \
    'UserKnownHostsFile /dev/null' 'LogLevel ERROR' 'KexAlgorithms curve25519-sha256' >/etc/ssh/ssh_config
printf '%s required pam_permit.so\n' auth account session >/etc/pam.d/sshd
