# Two H100 on one socket and two T4 on the other.
# Synthetic: written from published figures, not recorded from a card.
version: 1
origin: synthetic
driver: 550.54.15
cuda_version: 12040
gpus:
  - name: NVIDIA H100 80GB HBM3
    uuid: GPU-04bee4f7-ab81-fe96-8e24-341020003f96
    bus_id: "0000:18:00.0"
    device_minor: 0
    numa_node: 0
    capability_major: 9
    capability_minor: 0
    cores: 16896
    max_clock_mhz: 1980
    display_active: false
    total_bytes: 85520809984
    reserved_bytes: 491913216
    ecc: true
    compute_mode: 0
    free_bytes: 85028896768
    used_bytes: 0
    utilization_percent: 0
    celsius: 30
    milliwatts: 65247
    processes: []
    nvlinks: [0, 6, 0, 0]
    pcie: [X, PIX, SYS, SYS]
  - name: NVIDIA H100 80GB HBM3
    uuid: GPU-24c23874-e9c8-e380-1943-aaf51faf3b70
    bus_id: "0000:30:00.0"
    device_minor: 1
    numa_node: 0
    capability_major: 9
    capability_minor: 0
    cores: 16896
    max_clock_mhz: 1980
    display_active: false
    total_bytes: 85520809984
    reserved_bytes: 491913216
    ecc: true
    compute_mode: 0
    free_bytes: 85028896768
    used_bytes: 0
    utilization_percent: 0
    celsius: 31
    milliwatts: 65597
    processes: []
    nvlinks: [6, 0, 0, 0]
    pcie: [PIX, X, SYS, SYS]
  - name: Tesla T4
    uuid: GPU-2d808c68-fae1-9a66-e69c-9cfdb058928d
    bus_id: "0000:48:00.0"
    device_minor: 2
    numa_node: 1
    capability_major: 7
    capability_minor: 5
    cores: 2560
    max_clock_mhz: 1590
    display_active: false
    total_bytes: 16106127360
    reserved_bytes: 262406144
    ecc: true
    compute_mode: 0
    free_bytes: 15843721216
    used_bytes: 0
    utilization_percent: 0
    celsius: 32
    milliwatts: 12988
    processes: []
    nvlinks: [0, 0, 0, 0]
    pcie: [SYS, SYS, X, PIX]
  - name: Tesla T4
    uuid: GPU-39ae678d-515b-5b07-443d-65ec0db41c81
    bus_id: "0000:60:00.0"
    device_minor: 3
    numa_node: 1
    capability_major: 7
    capability_minor: 5
    cores: 2560
    max_clock_mhz: 1590
    display_active: false
    total_bytes: 16106127360
    reserved_bytes: 262406144
    ecc: true
    compute_mode: 0
    free_bytes: 15843721216
    used_bytes: 0
    utilization_percent: 0
    celsius: 33
    milliwatts: 13338
    processes: []
    nvlinks: [0, 0, 0, 0]
    pcie: [SYS, SYS, PIX, X]
cpus:
  cores: ["0,8", "1,9", "2,10", "3,11", "4,12", "5,13", "6,14", "7,15"]
  nodes:
    0: 0-3,8-11
    1: 4-7,12-15
