package gpu

import "fmt"

// Unhealthy returns why the GPU should get no work, or "" when it is healthy.
func (s State) Unhealthy() string {
	switch {
	case s.Lost.Code != 0:
		return "lost: " + s.Lost.Text
	case s.HardwareXID != 0:
		return fmt.Sprintf("hardware XID %d", s.HardwareXID)
	case s.Unavailable:
		return "the driver reported it unavailable"
	case s.RemapFailed:
		return "row remapping failed"
	case s.UncorrectedECC > 0:
		return fmt.Sprintf("%d uncorrected ECC errors", s.UncorrectedECC)
	case s.RecoveryAction != 0:
		return "the driver asks for " + recoveryActionName(s.RecoveryAction)
	case s.Failing.Code != 0:
		return "it needs a reset: its readings fail with " + s.Failing.Text
	case s.FabricDown != "":
		return "its NVSwitch fabric " + s.FabricDown
	}
	return ""
}

func recoveryActionName(action int) string {
	switch action {
	case 1:
		return "a GPU reset"
	case 2:
		return "a reboot"
	case 3:
		return "an end to peer-to-peer traffic"
	case 4:
		return "a drain and reset"
	case 5:
		return "a recovery of its IMEX domain"
	case 6:
		return "a reset of its PCI bus"
	case 7:
		return "a reboot of the whole system"
	}
	return fmt.Sprintf("recovery action %d", action)
}
