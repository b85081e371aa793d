# For /etc/profile.d: gives an interactive qrsh, qlogin or ssh shell its job's GPU variables.
if ( -d /run/gpusensor && -X gpusensor ) then
    eval "`gpusensor env --csh`"
endif
