# Two A100, the first with MIG on.
# Synthetic: written from published figures, not recorded from a card.
version: 1
origin: synthetic
driver: 535.183.01
cuda_version: 12020
gpus:
  - name: NVIDIA A100-SXM4-80GB
    uuid: GPU-c381e88f-38c0-c8fd-8712-b8bc076f3787
    bus_id: "0000:18:00.0"
    device_minor: 0
    numa_node: 0
    capability_major: 8
    capability_minor: 0
    max_clock_mhz: 1410
    display_active: false
    total_bytes: 85899345920
    reserved_bytes: 911605760
    ecc: true
    compute_mode: 0
    free_bytes: 84987740160
    used_bytes: 0
    celsius: 30
    milliwatts: 65536
    processes: []
    nvlinks: [0, 0]
    pcie: [X, PIX]
    mig: true
  - name: NVIDIA A100-SXM4-80GB
    uuid: GPU-8d88348a-7eed-8d14-f06d-3fef701966a0
    bus_id: "0000:30:00.0"
    device_minor: 1
    numa_node: 0
    capability_major: 8
    capability_minor: 0
    cores: 6912
    max_clock_mhz: 1410
    display_active: false
    total_bytes: 85899345920
    reserved_bytes: 911605760
    ecc: true
    compute_mode: 0
    free_bytes: 84987740160
    used_bytes: 0
    utilization_percent: 0
    celsius: 31
    milliwatts: 65886
    processes: []
    nvlinks: [0, 0]
    pcie: [PIX, X]
cpus:
  cores: ["0,8", "1,9", "2,10", "3,11", "4,12", "5,13", "6,14", "7,15"]
  nodes:
    0: 0-7,8-15
