package syntax

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Number reads a number or a size: decimal, 0x hexadecimal or 0 octal, times an optional
// k, m, g, t (powers of 1000) or K, M, G, T (powers of 1024); or "infinity".
func Number(text string) (float64, error) {
	if strings.EqualFold(text, "infinity") {
		return math.Inf(1), nil
	}
	digits, scale := text, 1.0
	if i := strings.IndexByte("kmgtKMGT", lastByte(text)); i >= 0 {
		base := 1000.0
		if i >= 4 {
			base = 1024
		}
		digits, scale = text[:len(text)-1], math.Pow(base, float64(i%4+1))
	}
	n, ok := plainNumber(digits)
	if !ok || math.IsInf(n*scale, 1) {
		return 0, fmt.Errorf("%.40q is not a number or a size such as 512M or 8G", text)
	}
	return n * scale, nil
}

func lastByte(text string) byte {
	if text == "" {
		return 0
	}
	return text[len(text)-1]
}

func plainNumber(text string) (float64, bool) {
	unsigned := strings.ToLower(strings.TrimLeft(text, "+-"))
	if strings.ContainsAny(unsigned, "_o") || strings.HasPrefix(unsigned, "0b") {
		return 0, false // Go reads 1_000, 0o17 and 0b11, but Grid Engine does not
	}
	if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
		return float64(whole), whole >= 0
	}
	n, err := strconv.ParseFloat(text, 64)
	return math.Abs(n), err == nil && n >= 0 && !math.IsInf(n, 0) // Abs turns -0.0 into 0
}

// Size writes bytes in the largest binary unit that they fill, to two decimals; but 1500G
// stays so, since 1.46T would not be exact.
func Size(bytes float64) string {
	if math.IsInf(bytes, 1) {
		return "infinity"
	}
	unit := ""
	for _, larger := range []string{"K", "M", "G", "T"} {
		shortAndWhole := bytes < 10000 && bytes == math.Trunc(bytes)
		exactInLargerUnit := math.Mod(bytes, 256) == 0
		if bytes < 1024 || shortAndWhole && !exactInLargerUnit {
			break
		}
		bytes, unit = bytes/1024, larger
	}
	return strconv.FormatFloat(math.Round(bytes*100)/100, 'f', -1, 64) + unit
}

// Seconds reads a time: a Number of seconds, or hours:minutes:seconds, in which a part
// may be empty.
func Seconds(text string) (float64, error) {
	invalid := func() error { return fmt.Errorf("%.40q is not a time such as 3600 or 12:00:00", text) }
	if !strings.Contains(text, ":") {
		if seconds, err := Number(text); err == nil {
			return seconds, nil
		}
	}
	parts := strings.Split(text, ":")
	if len(parts) != 3 {
		return 0, invalid()
	}
	total := 0.0
	for _, part := range parts {
		n, ok := clockNumber(part)
		total = total*60 + n
		if !ok || math.IsInf(total, 1) {
			return 0, invalid()
		}
	}
	return total, nil
}

// clockNumber reads the hours, minutes or seconds of a time, which are always decimal.
func clockNumber(text string) (float64, bool) {
	if text == "" || text == "." {
		return 0, true
	}
	n, err := strconv.ParseFloat(text, 64)
	startsWithDigit := strings.ContainsAny(text[:1], "0123456789.")
	return n, err == nil && startsWithDigit && !strings.ContainsAny(text, "xX_")
}
