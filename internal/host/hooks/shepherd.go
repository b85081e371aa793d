package hooks

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"syscall"

	"gpusensor/internal/gridengine/cell"

	"gpusensor/internal/gridengine/cluster"
	"gpusensor/internal/gridengine/spool"
)

// shepherd is the program that the task wrapper hands over to.
type shepherd struct {
	path string
	// isSites says that it is the site's own shepherd_cmd, in whose place the wrapper stands.
	isSites bool
}

// nextShepherd returns the site's own shepherd_cmd, if there is one, or else the real shepherd.
func (w wrapper) nextShepherd(env cell.Env, sites string) (shepherd, error) {
	// A script that calls the wrapper itself has run already.
	if sites != "" && (w.coversQueues || !cluster.Command(sites).Calls("shepherd")) {
		return shepherd{sites, true}, nil
	}
	path, err := env.Installed("sge_shepherd")
	return shepherd{path: path}, err
}

// exec returns only if it fails.
func (s shepherd) exec(job spool.JobID) error {
	err := syscall.Exec(s.path, []string{fmt.Sprint("sge_shepherd-", job.Number), "-bg"}, os.Environ())
	if errors.Is(err, syscall.ENOEXEC) { // a script without #!
		err = syscall.Exec("/bin/sh", []string{"sh", s.path, "-bg"}, os.Environ())
	}
	return fmt.Errorf("cannot run %s: %w", s.path, err)
}

// shellScript matches the start of a file that a shell runs, which may lack a #! line.
var shellScript = regexp.MustCompile(`^(#!.*sh\b|#[^!]|[^#\x7f])`)

// keepPrologAlive has the shepherd stay root where a shell will start it, and the prolog has a
// terminal, as for qrsh. A shell gives up the admin user for good, and the shepherd kills such a
// prolog when it fails to return to that user.
func (w wrapper) keepPrologAlive(next shepherd) error {
	if !next.isSites || slices.Equal(w.Setting("pty"), []string{"0"}) {
		return nil
	}
	if content, _ := os.ReadFile(next.path); !shellScript.Match(content) {
		return nil
	}
	return w.EditSettings(toNone, "admin_user")
}

func toNone(_, _ string) string { return "none" }
