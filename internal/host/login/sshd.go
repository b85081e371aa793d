package login

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"
)

// ConfigFile is sshd's own configuration.
const ConfigFile = "/etc/ssh/sshd_config"

// SkipsPAM reports whether a file such as ConfigFile lacks UsePAM yes, so that sshd never runs the Line.
// It is false if that cannot be told.
func SkipsPAM(path string) bool {
	value, err := usePAMIn(path, filepath.Dir(path), 0)
	return err == nil && value != "yes" && value != "true"
}

// usePAMIn returns the first value, which is the one that sshd takes, or "".
func usePAMIn(path, dir string, depth int) (string, error) {
	const deepest = 16
	content, err := os.ReadFile(path)
	isSeparator := func(r rune) bool { return unicode.IsSpace(r) || r == '=' || r == '"' }
	for line := range strings.Lines(string(content)) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.FieldsFunc(line, isSeparator)
		switch {
		case len(words) < 2:
		case strings.EqualFold(words[0], "UsePAM"):
			return strings.ToLower(words[1]), nil
		case strings.EqualFold(words[0], "Include") && depth < deepest:
			for _, pattern := range words[1:] {
				if !filepath.IsAbs(pattern) {
					pattern = filepath.Join(dir, pattern)
				}
				if _, err := os.ReadDir(filepath.Dir(pattern)); errors.Is(err, fs.ErrPermission) {
					return "", err // which Glob would not tell
				}
				files, _ := filepath.Glob(pattern)
				for _, included := range files {
					if value, err := usePAMIn(included, dir, depth+1); value != "" || err != nil {
						return value, err
					}
				}
			}
		}
	}
	return "", err
}
