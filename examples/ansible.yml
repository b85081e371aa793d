# Sets a cluster up as the setup.yaml beside this file says. With --check it only tells whether that would change it.
# The group qmaster has one host: an admin host with the package, whose root is a manager.
- name: Give each job its own GPUs
  hosts: qmaster
  become: true
  gather_facts: false
  vars:
    sge_root: /var/lib/gridengine
  tasks:
    - name: Run gpusensor setup
      ansible.builtin.command:
        cmd: gpusensor setup --from /dev/stdin --json {{ '--dry-run' if ansible_check_mode else '--yes' }}
        stdin: "{{ lookup('ansible.builtin.file', 'setup.yaml') }}"
      environment:
        SGE_ROOT: "{{ sge_root }}"
      check_mode: false
      register: result
      changed_when: result.stdout != '' and (result.stdout | from_json).changed
