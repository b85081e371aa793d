package cli

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/text"
)

func jsonFlag() cli.Flag { return switchFlag("json", "print JSON") }

// asJSON takes one of the program's views, all of which can be encoded.
func asJSON[View any](view View) string {
	content, _ := json.MarshalIndent(view, "", "  ")
	return text.Lines(string(content)) + "\n" // JSON leaves DEL and the C1 controls as they are
}

func warn(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "gpusensor:", text.Line(fmt.Sprintf(format, args...)))
}
