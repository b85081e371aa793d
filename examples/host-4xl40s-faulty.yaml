# Four L40S, of which one is busy and one has ECC errors; the sockets' CPUs are interleaved.
# Synthetic: written from published figures, not recorded from a card.
version: 1
origin: synthetic
driver: 550.54.15
cuda_version: 12040
gpus:
  - name: NVIDIA L40S
    uuid: GPU-05b6e6e3-07d4-bedc-5143-1193e6c3f339
    bus_id: "0000:18:00.0"
    device_minor: 0
    numa_node: 0
    capability_major: 8
    capability_minor: 9
    cores: 18176
    max_clock_mhz: 2520
    display_active: false
    total_bytes: 48305799168
    reserved_bytes: 729088000
    ecc: true
    compute_mode: 0
    free_bytes: 47576711168
    used_bytes: 0
    utilization_percent: 0
    celsius: 30
    milliwatts: 36854
    processes: []
    nvlinks: [0, 0, 0, 0]
    pcie: [X, NODE, SYS, SYS]
  - name: NVIDIA L40S
    uuid: GPU-025b413f-8a9a-021e-a648-a7dd06839eb9
    bus_id: "0000:30:00.0"
    device_minor: 1
    numa_node: 0
    capability_major: 8
    capability_minor: 9
    cores: 18176
    max_clock_mhz: 2520
    display_active: false
    total_bytes: 48305799168
    reserved_bytes: 729088000
    ecc: true
    compute_mode: 0
    free_bytes: 15364456448
    used_bytes: 32212254720
    utilization_percent: 97
    celsius: 71
    milliwatts: 331000
    processes: [48213]
    nvlinks: [0, 0, 0, 0]
    pcie: [NODE, X, SYS, SYS]
  - name: NVIDIA L40S
    uuid: GPU-afbd67f9-6196-99cf-e198-8ad9f06c144a
    bus_id: "0000:48:00.0"
    device_minor: 2
    numa_node: 1
    capability_major: 8
    capability_minor: 9
    cores: 18176
    max_clock_mhz: 2520
    display_active: false
    total_bytes: 48305799168
    reserved_bytes: 729088000
    ecc: true
    compute_mode: 0
    free_bytes: 47576711168
    used_bytes: 0
    utilization_percent: 0
    celsius: 32
    milliwatts: 37554
    processes: []
    nvlinks: [0, 0, 0, 0]
    pcie: [SYS, SYS, X, NODE]
  - name: NVIDIA L40S
    uuid: GPU-b9d179e0-6c0f-d4f5-f813-0c4237730edf
    bus_id: "0000:60:00.0"
    device_minor: 3
    numa_node: 1
    capability_major: 8
    capability_minor: 9
    cores: 18176
    max_clock_mhz: 2520
    display_active: false
    total_bytes: 48305799168
    reserved_bytes: 729088000
    ecc: true
    compute_mode: 0
    free_bytes: 47576711168
    used_bytes: 0
    utilization_percent: 0
    celsius: 33
    milliwatts: 37904
    processes: []
    nvlinks: [0, 0, 0, 0]
    pcie: [SYS, SYS, NODE, X]
    uncorrected_ecc: 2
cpus:
  cores: ["0,16", "1,17", "2,18", "3,19", "4,20", "5,21", "6,22", "7,23", "8,24", "9,25", "10,26", "11,27", "12,28", "13,29", "14,30", "15,31"]
  nodes:
    0: 0,2,4,6,8,10,12,14,16,18,20,22,24,26,28,30
    1: 1,3,5,7,9,11,13,15,17,19,21,23,25,27,29,31
