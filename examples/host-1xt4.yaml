# One T4, one socket.
# Synthetic: written from published figures, not recorded from a card.
version: 1
origin: synthetic
driver: 535.183.01
cuda_version: 12020
gpus:
  - name: Tesla T4
    uuid: GPU-1a2b8f1f-f1fd-42a2-9755-d4c13a902931
    bus_id: "0000:18:00.0"
    device_minor: 0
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
    celsius: 30
    milliwatts: 12288
    processes: []
    nvlinks: [0]
    pcie: [X]
cpus:
  cores: ["0,4", "1,5", "2,6", "3,7"]
  nodes:
    0: 0-3,4-7
