package jsv

import "bytes"

// origin tells interactive jobs from others. A client JSV is told the client's name. A server JSV is not, and
// gets the same parameters for "qrsh CMD" as for "qsub -b y CMD": only the job's environment differs.
type origin struct {
	interactive, hasArguments bool
	// command is the start of CMDNAME, up to anything that Grid Engine would escape in the environment.
	command [64]byte
	length  int
	isWhole bool
}

func (o *origin) addParameter(name, value []byte) {
	switch string(name) {
	case "CLIENT":
		o.interactive = string(value) == "qrsh" || string(value) == "qlogin" || string(value) == "qsh"
	case "CMDARG0":
		o.hasArguments = true
	case "CMDNAME":
		o.interactive = o.interactive || string(value) == "NONE" // a login has no command
		for o.length = 0; o.length < min(len(value), len(o.command)); o.length++ {
			if value[o.length] == '\\' || value[o.length] < ' ' {
				break
			}
			o.command[o.length] = value[o.length]
		}
		o.isWhole = o.length == len(value)
	}
}

// addVariable compares qrsh's command with the job's, since "qsub -V" inside qrsh passes that of the session on.
func (o *origin) addVariable(line []byte) {
	words, found := bytes.CutPrefix(line, []byte("ENV ADD QRSH_COMMAND "))
	if !found || o.hasArguments { // qrsh has its arguments only in the variable
		return
	}
	const nextWord = 0xff
	rest, isSame := bytes.CutPrefix(words, o.command[:o.length])
	if isSame && (!o.isWhole || len(rest) == 0 || rest[0] == nextWord || rest[0] == '\\') {
		o.interactive = true
	}
}
