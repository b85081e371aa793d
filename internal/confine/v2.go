package confine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file calls bpf(2) itself: an eBPF library would add 35 MiB to the address space, which
// a hook that is run without the launcher has to fit into the job's limit.

func bpf[Attributes any](command uintptr, attributes *Attributes) (int, error) {
	result, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}

// These are the leading fields of members of union bpf_attr.
type (
	loadAttributes struct {
		programType, length   uint32
		instructions, license unsafe.Pointer
	}
	attachAttributes struct{ cgroup, program, attachType, flags uint32 }
	queryAttributes  struct {
		cgroup, attachType, flags, _ uint32
		_                            uint64
		count, _                     uint32
		_                            [4]uint64 // newer kernels write further results here
	}
)

// restrictV2 attaches a filter beside those that are in force already; each must agree.
func (g Group) restrictV2(minors []int) error {
	dir, err := os.Open(string(g))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	cgroup := uint32(dir.Fd())
	if own, err := countFilters(cgroup, 0); err != nil || own > 0 {
		return err
	}
	inherited, err := countFilters(cgroup, unix.BPF_F_QUERY_EFFECTIVE)
	if err != nil {
		return err
	}
	program, err := load(deviceFilter(minors))
	if err != nil {
		return fmt.Errorf("cannot load the device filter: %w", err)
	}
	defer func() { _ = unix.Close(program) }()
	attachment := attachAttributes{cgroup, uint32(program), unix.BPF_CGROUP_DEVICE, unix.BPF_F_ALLOW_MULTI}
	if _, err := bpf(unix.BPF_PROG_ATTACH, &attachment); err != nil {
		return fmt.Errorf("cannot attach the device filter to %s: %w", g, err)
	}
	if now, err := countFilters(cgroup, unix.BPF_F_QUERY_EFFECTIVE); err != nil || now <= inherited {
		attachment.flags = 0
		_, _ = bpf(unix.BPF_PROG_DETACH, &attachment)
		return fmt.Errorf("a device filter on %s would replace the one that it inherits", g)
	}
	return nil
}

func countFilters(cgroup, flags uint32) (uint32, error) {
	query := queryAttributes{cgroup: cgroup, attachType: unix.BPF_CGROUP_DEVICE, flags: flags}
	if _, err := bpf(unix.BPF_PROG_QUERY, &query); err != nil {
		return 0, fmt.Errorf("cannot list a cgroup's device filters: %w", err)
	}
	return query.count, nil
}

func load(program []instruction) (int, error) {
	license := []byte("Apache-2.0\x00")
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pinned.Pin(&program[0])
	pinned.Pin(&license[0])
	attributes := loadAttributes{unix.BPF_PROG_TYPE_CGROUP_DEVICE, uint32(len(program)), unsafe.Pointer(&program[0]), unsafe.Pointer(&license[0])}
	for {
		// A signal, such as the Go runtime's own, interrupts the verifier with EAGAIN.
		if fd, err := bpf(unix.BPF_PROG_LOAD, &attributes); !errors.Is(err, unix.EAGAIN) {
			return fd, err
		}
	}
}

// instruction is struct bpf_insn on a little-endian machine: registers is source<<4 | destination.
type instruction struct {
	code, registers uint8
	offset          int16
	constant        int32
}

// deviceFilter gets a struct bpf_cgroup_dev_ctx in r1, whose words are access and type,
// major and minor. It returns 1 in r0 to allow.
func deviceFilter(minors []int) []instruction {
	const r0, r1, r2 = 0, 1, 2
	word := func(offset int16) instruction {
		return instruction{code: unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W, registers: r1<<4 | r2, offset: offset}
	}
	allowIf := func(comparison uint8, constant int) instruction {
		return instruction{code: unix.BPF_JMP | comparison, registers: r2, constant: int32(constant)}
	}
	verdict := func(allowed int32) []instruction {
		return []instruction{{code: unix.BPF_ALU64 | unix.BPF_MOV, registers: r0, constant: allowed}, {code: unix.BPF_JMP | unix.BPF_EXIT}}
	}
	tests := []instruction{
		word(0), {code: unix.BPF_ALU64 | unix.BPF_AND, registers: r2, constant: 0xffff}, allowIf(unix.BPF_JNE, unix.BPF_DEVCG_DEV_CHAR),
		word(4), allowIf(unix.BPF_JNE, nvidiaMajor),
		word(8), allowIf(unix.BPF_JGE, firstShared),
	}
	for _, minor := range minors {
		tests = append(tests, allowIf(unix.BPF_JEQ, minor))
	}
	for i := range tests {
		if tests[i].code&7 == unix.BPF_JMP {
			tests[i].offset = int16(len(tests) - i - 1 + len(verdict(0)))
		}
	}
	return slices.Concat(tests, verdict(0), verdict(1))
}
