// Package qconf runs Grid Engine's qconf, and reads and writes its formats.
package qconf

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"gpusensor/internal/gridengine/cell"
)

// Client runs qconf. The zero Client is ready to use.
type Client struct {
	// Env is the environment in which qconf is found and run; by default the process's.
	Env []string
	// Timeout bounds each call; by default 30 seconds.
	Timeout time.Duration
}

// Run runs qconf with args and returns its standard output, with continued lines joined.
func (c Client) Run(ctx context.Context, args ...string) (string, error) {
	env := cell.Env(c.Env)
	if env == nil {
		env = os.Environ()
	}
	path, err := env.Find("qconf")
	if err != nil {
		return "", err
	}
	out, err := env.Run(ctx, cmp.Or(c.Timeout, 30*time.Second), path, args...)
	return joinContinuedLines(string(out)), err
}

// Load writes content to a private file called name and runs "qconf option FILE".
// The name matters to -Aconf and -Mconf, which take the host from it.
func (c Client) Load(ctx context.Context, option, name, content string) error {
	return c.LoadOnly(ctx, option, name, content)
}

// LoadOnly is Load with the names of objects after FILE. Without them, -Mrqs replaces all resource quota sets.
func (c Client) LoadOnly(ctx context.Context, option, name, content string, objects ...string) error {
	dir, err := os.MkdirTemp("", "gpusensor")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path, err := filepath.Abs(filepath.Join(dir, filepath.Base(name)))
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		return err
	}
	_, err = c.Run(ctx, append([]string{option, path}, objects...)...)
	return err
}
