package login

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpusensor/internal/gridengine/cluster"
)

// ServiceFile is sshd's configuration of PAM, and Line what confines its logins.
const (
	ServiceFile = "/etc/pam.d/sshd"
	Line        = "session optional pam_exec.so quiet /usr/bin/" + cluster.HookName + " login"
)

// Service is what a file such as ServiceFile does to a session's cgroup.
type Service struct {
	Exists bool
	// SystemdFile is the file through which it uses pam_systemd, or "".
	SystemdFile string
	// Confines says that it has the Line with a program that exists, and after pam_systemd, which would undo it.
	Confines bool
}

// ReadService follows the file's includes.
func ReadService(path string) (s Service) {
	s.Exists = s.read(path, 0)
	return s
}

func (s *Service) read(path string, depth int) (exists bool) {
	const deepest = 4
	content, err := os.ReadFile(path)
	for line := range strings.Lines(strings.ReplaceAll(string(content), "\\\n", " ")) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) < 2 || words[0] != "@include" && strings.TrimPrefix(words[0], "-") != "session" {
			continue
		}
		indexOf := func(name string) int {
			return slices.IndexFunc(words, func(word string) bool { return filepath.Base(word) == name })
		}
		includes := words[0] == "@include" || words[1] == "include" || words[1] == "substack"
		switch launcher := indexOf(cluster.HookName); {
		case includes && depth < deepest:
			included := words[len(words)-1]
			if !filepath.IsAbs(included) {
				included = filepath.Join(filepath.Dir(path), included)
			}
			s.read(included, depth+1)
		case indexOf("pam_systemd.so") >= 0:
			s.SystemdFile, s.Confines = path, false
		case launcher >= 0 && indexOf("login") > launcher:
			_, err := os.Stat(words[launcher])
			s.Confines = s.Confines || err == nil
		}
	}
	return err == nil
}
