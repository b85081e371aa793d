# A university cluster: three GPU models, two CPU queues, and three tiers of run time.
version: 1
policy:
  memory_complex: mem_free
  memory_per: job
  gpus_per: job

  defaults:
    runtime: 1h
    memory: 4G
    # A job with whole cards gets these for each, unless it asks for its own.
    memory_per_gpu: 32G
    slots_per_gpu: 4
    parallel_environment: smp
    rerun: false
    mail_domain: example.edu

  queues:
    small.q:
      gpus: forbidden
      max_slots: 48
      max_memory: 180G
      max_memory_per_slot: 64G
    bigmem.q:
      gpus: forbidden
      max_slots: 64
      min_memory: 64G
      max_memory: 1500G

    # CPU jobs may fill the idle cores of these nodes, for four hours at most.
    t4.q: &gpu-node
      models: [Tesla_T4]
      gpu_memory: 16G
      max_gpus: 4
      max_slots: 32
      max_memory: 360G
      max_runtime_without_gpu: 4h
      by_gpus:
        0: {max_slots: 8, max_memory: 64G}
        1: {max_slots: 20, max_memory: 200G}
        2: {max_slots: 24, max_memory: 300G}
    l40s.q:
      <<: *gpu-node
      models: [NVIDIA_L40S]
      gpu_memory: 48G
    h100.q:
      gpus: required
      models: [NVIDIA_H100_80GB_HBM3]
      gpu_memory: 80G
      max_gpus: 8
      max_slots: 64
      max_memory: 1T
      by_gpus:
        1: {max_slots: 20, max_memory: 200G}
        2: {max_slots: 24, max_memory: 300G}
        4: {max_slots: 32, max_memory: 512G}

  # Every job must fit a tier. One without -P gets the project of the first that it fits.
  # To report by research group, write name: for project: and add require_project: true.
  tiers:
    - {project: interactive, max_runtime: 4h, max_gpus: 1}
    - {project: twoday, max_runtime: 2d}
    - {project: sevenday, max_runtime: 7d, max_gpus: 2}

  # For qrsh, qlogin and qsh.
  interactive:
    max_runtime: 12h
    defaults: {runtime: 2h}

  # gpusensor setup makes quotas of these.
  gpus_at_once:
    users: {other: 16}
    tiers: {sevenday: 8}

  reservations:
    other: {max_gpus: 8, max_memory: 1T}

  blocked_users: []
  maintenance:
    enabled: false
    message: The cluster is closed for maintenance. Running jobs are not affected.
    exempt: [root]
