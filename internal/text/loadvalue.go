package text

import "strings"

// MaxField keeps a field of a load report well inside the unchecked 1000-byte buffers of sge_execd.
const MaxField = 500

// AppendValue appends s as a load value.
func AppendValue(line []byte, s string) []byte { return appendField(line, s, "._-+/:") }

// AppendName appends s as the name of a host or a complex in a load report.
func AppendName(line []byte, s string) []byte { return appendField(line, s, ".-") }

// appendField keeps letters, digits and the given punctuation. Any other byte could end a
// line, split a Grid Engine list or act as a pattern, and becomes an underscore.
func appendField(line []byte, s, punctuation string) []byte {
	for i := range min(len(s), MaxField) {
		c := s[i]
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && strings.IndexByte(punctuation, c) < 0 {
			c = '_'
		}
		line = append(line, c)
	}
	return line
}
