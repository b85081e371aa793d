# What a cluster is to have, for: gpusensor setup --from setup.yaml
# A key that is left out changes nothing. "gpusensor setup --export" prints a cluster's own.
version: 1

# Where the program is on the hosts, if not where setup is run from.
# path: /usr/bin/gpusensor

# The complexes that count cards. One that does not exist is added.
count: [gpu]
# ignore: [gpu_licence]
# slot_queues: [gpu.q]

# Without this, every queue of every host is covered. hooks is enforce, observe or none.
# cover:
#   - hooks: observe
#   - hosts: ["@h100"]
#     queues: [gpu.q]

# by_model: true
# share: {node01: [2, 3], node02: []}
# copy_queues: [gpu.q]
# devices: 16
# quota: false
# policy: true
# fair_share: true
# usage_dir: /shared/gpusensor
