package hotspot

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/hotrow/hotrow/internal/sql/value"
)

const (
	maxNameBytes  = 256 // 64 characters, as the server allows
	maxValueBytes = 64
	maxKeyParts   = 8
	maxCounters   = 16
)

var (
	secretColumn = regexp.MustCompile(`(?i)pass|pwd|secret|token|session|api_?key`)
	plainValue   = regexp.MustCompile(`^-?\d{1,30}(\.\d{1,30})?$`)
	seed         = maphash.MakeSeed()
)

// Key is the columns that a statement equates with a value.
type Key []keyPart

type keyPart struct {
	column string
	value.Value
}

// identify returns a key for display, and a hash that also covers what the display leaves out.
// A number reads the same however the driver bound it.
func (k Key) identify() (string, uint64) {
	var shown []string
	var hash maphash.Hash
	hash.SetSeed(seed)
	for _, part := range k[:min(len(k), maxKeyParts)] {
		fmt.Fprintf(&hash, "%s=%s\x00", strings.ToLower(part.column), part.Data)
		shown = append(shown, Printable(part.column)+"="+showValue(part.column, part.Value))
	}
	return cmp.Or(strings.Join(shown, " "), "(every row)"), hash.Sum64()
}

func showValue(column string, v value.Value) string {
	data, more := v.Data, ""
	if len(data) > maxValueBytes {
		data, more = data[:maxValueBytes], "..."
	}
	switch {
	case secretColumn.MatchString(column):
		return "(hidden)"
	case v.Kind == value.Null:
		return "NULL"
	case plainValue.Match(data):
		return string(data)
	case v.Kind == value.Bytes:
		return "0x" + hex.EncodeToString(data) + more
	default:
		return strconv.Quote(string(data)) + more
	}
}

// Printable returns a name as it is, or quoted if a terminal would act on any of it.
func Printable(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(name)
	}
	return name
}
