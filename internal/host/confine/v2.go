package confine

import (
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"gpusensor/internal/hardware/driver/caps"
)

// restrictV2 attaches a filter beside those that are in force already; all must allow an access.
func (g Group) restrictV2(r rules) error {
	dir, err := os.Open(string(g))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	cgroup := int(dir.Fd())
	if own, err := countFilters(cgroup, 0); err != nil || own > 0 {
		return err
	}
	return g.attachFilter(cgroup, r)
}

// changeV2 attaches the new filter before it detaches the old ones, so nothing is ever open that neither allows.
func (g Group) changeV2(r rules) error {
	return g.replaceFilters(func(cgroup int) error { return g.attachFilter(cgroup, r) })
}

// Unrestrict takes our device rules off a cgroup of v2.
func (g Group) Unrestrict() error { return g.replaceFilters(func(int) error { return nil }) }

func (g Group) replaceFilters(attach func(cgroup int) error) error {
	dir, err := os.Open(string(g))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	cgroup := int(dir.Fd())
	old, err := link.QueryPrograms(link.QueryOptions{Target: cgroup, Attach: ebpf.AttachCGroupDevice})
	if err != nil {
		return fmt.Errorf("cannot list a cgroup's device filters: %w", err)
	}
	if err := attach(cgroup); err != nil {
		return err
	}
	for _, attached := range old.Programs {
		if err := detachIfOurs(cgroup, attached.ID); err != nil {
			return fmt.Errorf("cannot detach the earlier device filter of %s: %w", g, err)
		}
	}
	return nil
}

// filterName tells our filters from systemd's.
const filterName = "gpusensor"

func detachIfOurs(cgroup int, id ebpf.ProgramID) error {
	program, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return err
	}
	defer func() { _ = program.Close() }()
	if info, err := program.Info(); err != nil || info.Name != filterName {
		return err
	}
	return detachFilter(cgroup, program)
}

func detachFilter(cgroup int, program *ebpf.Program) error {
	return link.RawDetachProgram(link.RawDetachProgramOptions{
		Target: cgroup, Program: program, Attach: ebpf.AttachCGroupDevice,
	})
}

func (g Group) attachFilter(cgroup int, r rules) error {
	inherited, err := countFilters(cgroup, unix.BPF_F_QUERY_EFFECTIVE)
	if err != nil {
		return err
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: filterName, Type: ebpf.CGroupDevice, Instructions: deviceFilter(r), License: "Apache-2.0",
	})
	if err != nil {
		return fmt.Errorf("cannot load the device filter: %w", err)
	}
	defer func() { _ = program.Close() }()
	// Unlike a link, this attachment outlasts the hook.
	attachment := link.RawAttachProgramOptions{
		Target: cgroup, Program: program, Attach: ebpf.AttachCGroupDevice, Flags: unix.BPF_F_ALLOW_MULTI,
	}
	if err := link.RawAttachProgram(attachment); err != nil {
		return fmt.Errorf("cannot attach the device filter to %s: %w", g, err)
	}
	if now, err := countFilters(cgroup, unix.BPF_F_QUERY_EFFECTIVE); err != nil || now <= inherited {
		_ = detachFilter(cgroup, program)
		return fmt.Errorf("a device filter on %s would replace the one that it inherits", g)
	}
	return nil
}

func countFilters(cgroup int, flags uint32) (int, error) {
	found, err := link.QueryPrograms(link.QueryOptions{
		Target: cgroup, Attach: ebpf.AttachCGroupDevice, QueryFlags: flags,
	})
	if err != nil {
		return 0, fmt.Errorf("cannot list a cgroup's device filters: %w", err)
	}
	return len(found.Programs), nil
}

// deviceFilter gets a struct bpf_cgroup_dev_ctx in R1, and returns 1 to allow the access.
func deviceFilter(r rules) asm.Instructions {
	const typeOffset, majorOffset, minorOffset = 0, 4, 8
	const typeMask, allow, deny = 0xffff, "allow", "deny"
	filter := asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, typeOffset, asm.Word),
		asm.And.Imm(asm.R2, typeMask),
		asm.JNE.Imm(asm.R2, unix.BPF_DEVCG_DEV_CHAR, allow),
		asm.LoadMem(asm.R2, asm.R1, majorOffset, asm.Word),
		asm.LoadMem(asm.R3, asm.R1, minorOffset, asm.Word),
		// A node is compared as one number, so that a minor counts only with its own major.
		asm.Mov.Reg(asm.R4, asm.R2),
		asm.LSh.Imm(asm.R4, caps.MinorBits),
		asm.Or.Reg(asm.R4, asm.R3),
	}
	for _, node := range r.allowed {
		filter = append(filter, asm.LoadImm(asm.R5, int64(node.Major)<<caps.MinorBits|int64(node.Minor), asm.DWord),
			asm.JEq.Reg(asm.R4, asm.R5, allow))
	}
	for _, major := range append([]int{drmMajor}, r.capsMajors...) {
		filter = append(filter, asm.JEq.Imm(asm.R2, int32(major), deny))
	}
	return append(filter,
		asm.JNE.Imm(asm.R2, nvidiaMajor, allow),
		asm.JGE.Imm(asm.R3, firstSharedMinor, allow),
		asm.Mov.Imm(asm.R0, 0).WithSymbol(deny),
		asm.Return(),
		asm.Mov.Imm(asm.R0, 1).WithSymbol(allow),
		asm.Return(),
	)
}
