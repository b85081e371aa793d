package jsv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"gpusensor/internal/sys/file"
)

// qmaster keeps its JSV for as long as it runs, unless the file's time of modification changes.

// tookOverVariable tells a new program that the old one has read a START. Every later release must honour it.
const tookOverVariable = "GPUSENSOR_JSV_STARTED"

// program is the file that the verifier was started from.
type program struct {
	path     string
	stamp    file.Stamp
	tookOver bool
}

func thisProgram() *program {
	p := &program{tookOver: os.Getenv(tookOverVariable) != ""}
	_ = os.Unsetenv(tookOverVariable)
	p.path, _ = exec.LookPath(os.Args[0])
	p.stamp = file.StampOf(p.path)
	return p
}

// handOverIfUpgraded execs the program if its file has been replaced, and so returns only if it has not or cannot.
func (p *program) handOverIfUpgraded(prepare func()) error {
	stamp := file.StampOf(p.path)
	if stamp == p.stamp || stamp == (file.Stamp{}) {
		return nil
	}
	p.stamp = stamp
	// A file that is half written would end the verifier, and with it the job at hand.
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := exec.CommandContext(ctx, p.path, "--help").Run(); err != nil {
		return fmt.Errorf("%s does not run: %w", p.path, err)
	}
	prepare()
	return syscall.Exec(p.path, os.Args, append(os.Environ(), tookOverVariable+"=1"))
}
