package confine

import (
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// restrictV2 attaches a filter beside those that are in force already; each must agree.
func (g Group) restrictV2(minors []int) error {
	if own, err := g.filters(0); err != nil || own > 0 {
		return err
	}
	inherited, err := g.filters(unix.BPF_F_QUERY_EFFECTIVE)
	if err != nil {
		return err
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.CGroupDevice, License: "Apache-2.0", Instructions: deviceFilter(minors)})
	if err != nil {
		return fmt.Errorf("cannot load the device filter: %w", err)
	}
	defer func() { _ = program.Close() }()
	dir, err := os.Open(string(g))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	target := int(dir.Fd())
	err = link.RawAttachProgram(link.RawAttachProgramOptions{Target: target, Program: program, Attach: ebpf.AttachCGroupDevice, Flags: unix.BPF_F_ALLOW_MULTI})
	if err != nil {
		return fmt.Errorf("cannot attach the device filter to %s: %w", g, err)
	}
	if now, err := g.filters(unix.BPF_F_QUERY_EFFECTIVE); err != nil || now <= inherited {
		_ = link.RawDetachProgram(link.RawDetachProgramOptions{Target: target, Program: program, Attach: ebpf.AttachCGroupDevice})
		return fmt.Errorf("a device filter on %s would replace the one that it inherits", g)
	}
	return nil
}

func (g Group) filters(flags uint32) (int, error) {
	dir, err := os.Open(string(g))
	if err != nil {
		return 0, err
	}
	defer func() { _ = dir.Close() }()
	result, err := link.QueryPrograms(link.QueryOptions{Target: int(dir.Fd()), Attach: ebpf.AttachCGroupDevice, QueryFlags: flags})
	if err != nil {
		return 0, fmt.Errorf("cannot list the device filters of %s: %w", g, err)
	}
	return len(result.Programs), nil
}

// deviceFilter gets a struct bpf_cgroup_dev_ctx, whose words are access and type, major and minor.
func deviceFilter(minors []int) asm.Instructions {
	const allow = "allow"
	program := asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, 0, asm.Word),
		asm.And.Imm(asm.R2, 0xffff),
		asm.JNE.Imm(asm.R2, unix.BPF_DEVCG_DEV_CHAR, allow),
		asm.LoadMem(asm.R2, asm.R1, 4, asm.Word),
		asm.JNE.Imm(asm.R2, nvidiaMajor, allow),
		asm.LoadMem(asm.R2, asm.R1, 8, asm.Word),
		asm.JGE.Imm(asm.R2, firstShared, allow),
	}
	for _, minor := range minors {
		program = append(program, asm.JEq.Imm(asm.R2, int32(minor), allow))
	}
	return append(program, asm.Mov.Imm(asm.R0, 0), asm.Return(), asm.Mov.Imm(asm.R0, 1).WithSymbol(allow), asm.Return())
}
