# gpu.q is for GPU jobs of at most 10G. batch.q takes any job, with or without GPUs, of up to 256G.
version: 1
policy:
  memory_complex: h_rss
  memory_per: slot
  defaults:
    memory: 2G
  queues:
    gpu.q:
      gpus: required
      max_memory: 10G
    batch.q:
      max_memory: 256G
