package cli

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/text"
)

func jsonFlag() cli.Flag { return switchFlag("json", "print JSON") }

func printJSON[Document any](document Document) error {
	content, err := json.MarshalIndent(document, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Println(text.Lines(string(content))) // JSON leaves DEL and the C1 controls as they are
	return err
}

func warn(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "gpusensor:", text.Line(fmt.Sprintf(format, args...)))
}
