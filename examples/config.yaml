# Every key but the policy's, with its default. Only "version" is required.
# Save it as gpusensor.yaml in the cell's common directory. A host's /etc/gpusensor/config.yaml overrides single keys.
version: 1
consumable: gpu
# replay: host-8xh100.yaml

sensor:
  timeout: 20s
  start_timeout: 100s
  classic: true
  live: true
  hardware_xids: [46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158]
  residents: []

jobs:
  confine: required
  visible_devices: index
  bind_cpus: false
  wait: 5s
  give_up_after: 10m
  over_share: end

usage:
  log: /var/log/gpusensor/usage.jsonl
  summary: false

doctor:
  silence: []
