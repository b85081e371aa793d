# For /etc/profile.d: gives an interactive qrsh, qlogin or ssh shell its job's GPU variables.
if [ -d /run/gpusensor ] && command -v gpusensor >/dev/null 2>&1; then
    eval "$(gpusensor env)"
fi
