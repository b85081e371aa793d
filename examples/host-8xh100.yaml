# Eight H100 on NVSwitches, two sockets with SMT.
# Synthetic: written from published figures, not recorded from a card.
version: 1
origin: synthetic
driver: 550.54.15
cuda_version: 12040
gpus:
  - name: NVIDIA H100 80GB HBM3
    uuid: GPU-cd613e30-d8f1-6adf-91b7-584a2265b1f5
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
    nvlinks: [0, 18, 18, 18, 18, 18, 18, 18]
    pcie: [X, PIX, NODE, NODE, SYS, SYS, SYS, SYS]
  - name: NVIDIA H100 80GB HBM3
    uuid: GPU-1e2feb89-414c-343c-1027-c4d1c386bbc4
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
    nvlinks: [18, 0, 18, 18, 18, 18, 18, 18]
    pcie: [PIX, X, NODE, NODE, SYS, SYS, SYS, SYS]
  - name: NVIDIA H100 80GB HBM3
    uuid: GPU-78e51061-7311-d8a3-c2ce-6f447ed4d57b
    bus_id: "0000:48:00.0"
    device_minor: 2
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
    celsius: 32
    milliwatts: 65947
    processes: []
    nvlinks: [18, 18, 0, 18, 18, 18, 18, 18]
    pcie: [NODE, NODE, X, PIX, SYS, SYS, SYS, SYS]
  - name: NVIDIA H100 80GB HBM3
    uuid: GPU-35bf992d-c9e9-c616-612e-7696a6cecc1b
    bus_id: "0000:60:00.0"
    device_minor: 3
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
    celsius: 33
    milliwatts: 66297
    processes: []
    nvlinks: [18, 18, 18, 0, 18, 18, 18, 18]
    pcie: [NODE, NODE, PIX, X, SYS, SYS, SYS, SYS]
  - name: NVIDIA H100 80GB HBM3
    uuid: GPU-e4b06ce6-0741-c7a8-7ce4-2c8218072e8c
    bus_id: "0000:78:00.0"
    device_minor: 4
    numa_node: 1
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
    celsius: 34
    milliwatts: 66647
    processes: []
    nvlinks: [18, 18, 18, 18, 0, 18, 18, 18]
    pcie: [SYS, SYS, SYS, SYS, X, PIX, NODE, NODE]
  - name: NVIDIA H100 80GB HBM3
    uuid: GPU-9b810e76-6ec9-d286-63ca-828dd5f4b3b2
    bus_id: "0000:90:00.0"
    device_minor: 5
    numa_node: 1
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
    celsius: 35
    milliwatts: 66997
    processes: []
    nvlinks: [18, 18, 18, 18, 18, 0, 18, 18]
    pcie: [SYS, SYS, SYS, SYS, PIX, X, NODE, NODE]
  - name: NVIDIA H100 80GB HBM3
    uuid: GPU-b2221a58-008a-05a6-c464-7159c324c985
    bus_id: "0000:a8:00.0"
    device_minor: 6
    numa_node: 1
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
    celsius: 36
    milliwatts: 67347
    processes: []
    nvlinks: [18, 18, 18, 18, 18, 18, 0, 18]
    pcie: [SYS, SYS, SYS, SYS, NODE, NODE, X, PIX]
  - name: NVIDIA H100 80GB HBM3
    uuid: GPU-cd447e35-b8b6-d8fe-442e-3d437204e52d
    bus_id: "0000:c0:00.0"
    device_minor: 7
    numa_node: 1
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
    celsius: 37
    milliwatts: 67697
    processes: []
    nvlinks: [18, 18, 18, 18, 18, 18, 18, 0]
    pcie: [SYS, SYS, SYS, SYS, NODE, NODE, PIX, X]
cpus:
  cores: ["0,32", "1,33", "2,34", "3,35", "4,36", "5,37", "6,38", "7,39", "8,40", "9,41", "10,42", "11,43", "12,44", "13,45", "14,46", "15,47", "16,48", "17,49", "18,50", "19,51", "20,52", "21,53", "22,54", "23,55", "24,56", "25,57", "26,58", "27,59", "28,60", "29,61", "30,62", "31,63"]
  nodes:
    0: 0-15,32-47
    1: 16-31,48-63
