# Four A100: one in seven equal MIG instances, one in three of different sizes, and two whole.
# Synthetic: written from published figures, not recorded from a card.
version: 1
origin: synthetic
driver: 550.54.15
cuda_version: 12040
caps_major: 508
gpus:
  - name: NVIDIA A100-SXM4-80GB
    uuid: GPU-fe1b1434-3b10-6980-550c-aef9618a9261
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
    nvlinks: [0, 0, 0, 0]
    pcie: [X, PIX, SYS, SYS]
    mig: true
    mig_instances:
      - uuid: MIG-62b8a158-e9f0-fcf8-e6e9-d6a12a8161e5
        profile: 1g.10gb
        gpu_instance: 7
        compute_instance: 0
        cap_minors: [66, 67]
        total_bytes: 10200547328
        used_bytes: 0
        processes: []
      - uuid: MIG-4890afe0-b0ac-88b8-e57b-47b993f3cfc7
        profile: 1g.10gb
        gpu_instance: 8
        compute_instance: 0
        cap_minors: [75, 76]
        total_bytes: 10200547328
        used_bytes: 0
        processes: []
      - uuid: MIG-da1a4658-622f-f19b-46db-76078d954e50
        profile: 1g.10gb
        gpu_instance: 9
        compute_instance: 0
        cap_minors: [84, 85]
        total_bytes: 10200547328
        used_bytes: 0
        processes: []
      - uuid: MIG-02635545-9390-c87c-c364-92adbb4bb95c
        profile: 1g.10gb
        gpu_instance: 10
        compute_instance: 0
        cap_minors: [93, 94]
        total_bytes: 10200547328
        used_bytes: 0
        processes: []
      - uuid: MIG-ff72b36b-a95d-5ec7-3fc3-1a98c7fd59a0
        profile: 1g.10gb
        gpu_instance: 11
        compute_instance: 0
        cap_minors: [102, 103]
        total_bytes: 10200547328
        used_bytes: 0
        processes: []
      - uuid: MIG-f2e4d9af-707c-2899-04b1-84cfd6dc3c3b
        profile: 1g.10gb
        gpu_instance: 12
        compute_instance: 0
        cap_minors: [111, 112]
        total_bytes: 10200547328
        used_bytes: 0
        processes: []
      - uuid: MIG-fadf6031-265b-9716-fc96-170a27b1519d
        profile: 1g.10gb
        gpu_instance: 13
        compute_instance: 0
        cap_minors: [120, 121]
        total_bytes: 10200547328
        used_bytes: 0
        processes: []
  - name: NVIDIA A100-SXM4-80GB
    uuid: GPU-41ec6150-2ae1-fc88-51a2-64abb921a5c0
    bus_id: "0000:30:00.0"
    device_minor: 1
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
    celsius: 31
    milliwatts: 65886
    processes: []
    nvlinks: [0, 0, 0, 0]
    pcie: [PIX, X, SYS, SYS]
    mig: true
    mig_instances:
      - uuid: MIG-9573164a-9eeb-0203-b0f2-b5d2a7977bac
        profile: 3g.40gb
        gpu_instance: 2
        compute_instance: 0
        cap_minors: [156, 157]
        total_bytes: 42144366592
        used_bytes: 0
        processes: []
      - uuid: MIG-96772783-c8c8-d276-1eac-708b0f3b5607
        profile: 2g.20gb
        gpu_instance: 3
        compute_instance: 0
        cap_minors: [165, 166]
        total_bytes: 20937965568
        used_bytes: 0
        processes: []
      - uuid: MIG-48266838-ddec-9d4f-6ebe-b44008731892
        profile: 1g.10gb+me
        gpu_instance: 9
        compute_instance: 0
        cap_minors: [219, 220]
        total_bytes: 10200547328
        used_bytes: 0
        processes: []
  - name: NVIDIA A100-SXM4-80GB
    uuid: GPU-129d9ca5-3743-79d5-bc1d-d3d8d74ec826
    bus_id: "0000:48:00.0"
    device_minor: 2
    numa_node: 1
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
    celsius: 32
    milliwatts: 66236
    processes: []
    nvlinks: [0, 0, 0, 4]
    pcie: [SYS, SYS, X, PIX]
  - name: NVIDIA A100-SXM4-80GB
    uuid: GPU-79a5c140-bb7a-a441-5c36-7095b9eabb84
    bus_id: "0000:60:00.0"
    device_minor: 3
    numa_node: 1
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
    celsius: 33
    milliwatts: 66586
    processes: []
    nvlinks: [0, 0, 4, 0]
    pcie: [SYS, SYS, PIX, X]
cpus:
  cores: ["0,8", "1,9", "2,10", "3,11", "4,12", "5,13", "6,14", "7,15"]
  nodes:
    0: 0-3,8-11
    1: 4-7,12-15
