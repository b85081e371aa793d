package policy

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusensor/internal/gridengine/syntax"
)

// In a policy the zero Size, Time and Count mean that there is no such limit.
type (
	// Size is in bytes.
	Size float64
	// Time is in seconds.
	Time float64
	// Count is a number of slots or GPUs.
	Count int
)

type limit interface {
	Size | Time | Count
	fmt.Stringer
}

// UnmarshalText reads a size as Grid Engine does.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := syntax.Number(string(text))
	if err != nil || bytes < 1e6 || math.IsInf(bytes, 0) {
		return fmt.Errorf("%.40q is not a size of at least 1M, such as 512M or 10G", text)
	}
	*s = Size(bytes)
	return nil
}

func (s Size) String() string { return syntax.Size(float64(s)) }

// request spells the size for -l, exactly. Open Cluster Scheduler knows no T.
func (s Size) request() string {
	whole := int64(s)
	switch {
	case whole%(1<<28) == 0 && whole < 1<<40: // a multiple of 0.25G is exact with two decimals
		return s.String()
	case whole%(1<<30) == 0:
		return strconv.FormatInt(whole>>30, 10) + "G"
	case whole%(1<<20) == 0:
		return strconv.FormatInt(whole>>20, 10) + "M"
	}
	return strconv.FormatInt(whole, 10)
}

// UnmarshalText reads 12:00:00, or a number with one of the units s, m, h and d.
func (t *Time) UnmarshalText(text []byte) error {
	spelling := strings.TrimSpace(string(text))
	seconds, err := syntax.Seconds(spelling)
	for unit, length := range map[string]float64{"s": 1, "m": 60, "h": 3600, "d": 86400} {
		if number, ok := strings.CutSuffix(strings.ToLower(spelling), unit); ok {
			seconds, err = strconv.ParseFloat(strings.TrimSpace(number), 64)
			seconds *= length
		}
	}
	if valid := seconds >= 1 && seconds <= math.MaxInt32; err != nil || !valid {
		return fmt.Errorf("%.40q is not a time such as 30m, 4h, 2d or 12:00:00", text)
	}
	*t = Time(math.Round(seconds))
	return nil
}

// Duration converts it.
func (t Time) Duration() time.Duration { return time.Duration(t) * time.Second }

// String spells the time as -l takes it.
func (t Time) String() string {
	seconds := int64(max(min(t, 1e15), 0))
	digit := func(n int64) byte { return '0' + byte(n) }
	var buffer [24]byte // most jobs get a run time, and Sprintf is slow
	return string(append(strconv.AppendInt(buffer[:0], seconds/3600, 10),
		':', digit(seconds/600%6), digit(seconds/60%10), ':', digit(seconds/10%6), digit(seconds%10)))
}

// UnmarshalText reads a positive whole number.
func (c *Count) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 1 {
		return fmt.Errorf("%.40q is not a whole number of at least 1; leave the key out for no limit", text)
	}
	*c = Count(n)
	return nil
}

func (c Count) String() string { return strconv.Itoa(int(c)) }

// Mode says whether a policy is enforced or only logged.
type Mode string

// GPUUse says whether jobs must or must not ask for GPUs.
type GPUUse string

// The values of Mode and GPUUse.
const (
	Enforce Mode = "enforce"
	Warn    Mode = "warn"

	Optional  GPUUse = "optional"
	Required  GPUUse = "required"
	Forbidden GPUUse = "forbidden"
)

// UnmarshalText reads one of the values.
func (m *Mode) UnmarshalText(text []byte) error { return oneOf(m, text, Enforce, Warn) }

// UnmarshalText reads one of the values.
func (u *GPUUse) UnmarshalText(text []byte) error {
	return oneOf(u, text, Optional, Required, Forbidden)
}

func oneOf[Word ~string](target *Word, text []byte, choices ...Word) error {
	if *target = Word(strings.ToLower(string(text))); !slices.Contains(choices, *target) {
		return fmt.Errorf("expected one of %v, not %.40q", choices, text)
	}
	return nil
}
