version: 1
origin: synthetic
driver: 550.54.15
cuda_version: 12040
gpus:
  - name: NVIDIA L40S
    uuid: GPU-a
    bus_id: "00000000:10:00.0"
    device_minor: 4
    numa_node: 0
    capability_major: 8
    capability_minor: 9
    cores: 18176
    max_clock_mhz: 2520
    display_active: true
    total_bytes: 48305799168
    reserved_bytes: 728760320
    ecc: true
    compute_mode: 3
    free_bytes: 42949672960
    used_bytes: 4294967296
    utilization_percent: 0
    celsius: 61
    milliwatts: 250500
    millijoules: 9000
    processes: [4242]
    nvlinks: [0, 4]
    pcie: [X, SYS]
  - name: NVIDIA L40S
    uuid: GPU-b
    bus_id: "00000000:11:00.0"
    device_minor: 5
    numa_node: 1
    capability_major: 8
    capability_minor: 9
    cores: 18176
    max_clock_mhz: 2520
    display_active: true
    total_bytes: 48305799168
    reserved_bytes: 728760320
    ecc: true
    compute_mode: 3
    free_bytes: 42949672960
    used_bytes: 4294967296
    utilization_percent: 57
    celsius: 62
    milliwatts: 250500
    millijoules: 9000
    processes: [4243]
    nvlinks: [4, 0]
    pcie: [SYS, X]
cpus:
  cores: ['0,4', '1,5', '2,6', '3,7']
  nodes:
    0: 0-1,4-5
    1: 2-3,6-7
  allowed: 0-2,4-6
