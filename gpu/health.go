package gpu

import "fmt"

// Unhealthy returns why the GPU should get no work, or "" when it is healthy.
func (s State) Unhealthy() string {
	switch {
	case s.Lost.Code != 0:
		return "lost: " + s.Lost.Text
	case s.HardwareXID != 0:
		return fmt.Sprintf("hardware XID %d", s.HardwareXID)
	case s.RemapFailed:
		return "row remapping failed"
	case s.UncorrectedECC > 0:
		return fmt.Sprintf("%d uncorrected ECC errors", s.UncorrectedECC)
	case s.RecoveryAction != 0:
		return "the driver asks for " + recoveryActionName(s.RecoveryAction)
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
	}
	return fmt.Sprintf("recovery action %d", action)
}
