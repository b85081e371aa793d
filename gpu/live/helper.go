package live

import (
	"os"

	"gpusensor/internal/hardware/driver"
)

// init turns the process into the driver's helper if Read started it as one. The program's
// name is checked too, so that the program stays free to take the same word as an argument.
func init() {
	if len(os.Args) != 2 || os.Args[0] != "gpusensor" || os.Args[1] != driver.HelperCommand {
		return
	}
	if driver.RunHelper() != nil {
		os.Exit(1)
	}
	os.Exit(0)
}
