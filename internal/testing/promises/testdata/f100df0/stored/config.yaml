# Every key of version 1, with a value that is not its default.
version: 1
replay: host.yaml
consumable: ngpus
sensor:
  timeout: 7s
  start_timeout: 2m
  classic: false
  live: false
  hardware_xids: [48, 79]
jobs:
  confine: required
  visible_devices: uuid
  bind_cpus: true
  wait: 9s
  give_up_after: 1h
usage:
  log: /srv/log/gpus.jsonl
  summary: true
policy:
  mode: warn
  memory_complex: mem_free
  memory_per: job
  gpus_per: slot
  shortcuts: {ng: ngpus}
  defaults:
    runtime: 1h
    memory: 4G
    rerun: false
    mail_domain: example.org
    submit_hosts: ["login*"]
  queues:
    gpu.q: &every-limit
      min_memory: 1G
      max_memory: 512G
      min_memory_per_slot: 512M
      max_memory_per_slot: 64G
      min_slots: 2
      max_slots: 32
      min_runtime: 5m
      max_runtime: 2d
      max_runtime_without_gpu: "4:00:00"
      gpus: optional
      max_gpus: 4
      models: [NVIDIA_L40S]
      gpu_memory: 48G
      by_gpus:
        1: {max_slots: 8, max_memory: 128G}
      users: [root, alice]
      groups: [physics]
    cpu.q: {gpus: forbidden}
    train.q: {gpus: required}
  tiers:
    - project: short
      <<: *every-limit
  reservations:
    17: *every-limit
    other: {max_gpus: 2}
  blocked_users: [mallory]
  maintenance:
    enabled: true
    message: Closed until Monday.
    exempt: [alice]
