package rewrite

import (
	"bytes"
	"time"
	"unicode/utf8"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/internal/sql/value"
)

// appendLiteral encodes an argument afresh, for comparing with column or storing in it.
// It refuses any that the server would convert in a way that depends on the session or protocol.
func appendLiteral(dst []byte, column *schema.Column, a Argument, client schema.Repertoire) ([]byte, bool) {
	switch {
	case a.Clock == UnixClock:
		return append(dst, a.Clock...), column.Class == schema.Integer && column.Max.Cmp(maxUnixTime) >= 0
	case a.Clock != "":
		return append(dst, a.Clock...), column.Class == schema.DateTime || column.Class == schema.Timestamp
	case column.IsExactNumber() || column.Class == schema.OtherNumber:
		d, ok := a.digits()
		return d.append(dst), ok && comparesExactly(column, &a, d)
	case a.minuses > 0:
		return dst, false
	}
	switch column.Class {
	case schema.Text, schema.Enum:
		return sqltext.AppendText(dst, a.Data), a.IsText() && inRepertoire(a.Data, min(client, column.Repertoire))
	case schema.Binary:
		return sqltext.AppendBytes(dst, a.Data),
			a.Kind == value.Bytes || a.Kind == value.BoundText || a.Kind == value.Text && inRepertoire(a.Data, client)
	case schema.Date, schema.DateTime, schema.Timestamp:
		return sqltext.AppendText(dst, a.Data), (a.IsText() || a.Kind == value.Temporal) && isPlainDate(column, a.Data)
	default:
		return dst, false
	}
}

func comparesExactly(column *schema.Column, a *Argument, d digits) bool {
	switch {
	case len(d.fraction) > column.Scale:
		return false
	case column.Class == schema.OtherNumber:
		return !a.IsLoose() && len(d.fraction) == 0 && !d.negative && len(d.whole) <= 1
	case !a.IsLoose():
		return true
	case column.Class == schema.Decimal:
		return column.Max.NumDigits() <= MaxDoubleDigits
	default: // the server reads a quoted integer as an integer beside an integer column
		return d.count() <= MaxDoubleDigits || a.IsText() && a.minuses == 0 && bytes.IndexByte(a.Data, '.') < 0
	}
}

// AppendLiteral encodes a value to be stored, and reports whether the column takes it exactly. Ranges of numbers are left to Batch.Decide.
func (u *Update) AppendLiteral(dst []byte, column *schema.Column, a Argument) ([]byte, bool) {
	if a.Kind == value.Null {
		return append(dst, "NULL"...), column.Nullable
	}
	dst, ok := appendLiteral(dst, column, a, u.repertoire)
	switch column.Class {
	case schema.Text:
		return dst, ok && utf8.RuneCount(a.Data) <= column.Characters && len(a.Data) <= column.Bytes
	case schema.Binary:
		return dst, ok && len(a.Data) <= column.Bytes
	case schema.Enum, schema.OtherNumber:
		return dst, false
	default:
		return dst, ok
	}
}

func inRepertoire(text []byte, repertoire schema.Repertoire) bool {
	widest := [...]int{schema.ASCII: 1, schema.BasicPlane: 3, schema.Unicode: 4}[repertoire]
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if size > widest || r == utf8.RuneError && size == 1 {
			return false
		}
		text = text[size:]
	}
	return true
}

// secondDigits counts the digits that a plain date needs after the point.
func secondDigits(date []byte) int {
	_, fraction, _ := bytes.Cut(date, []byte("."))
	return len(bytes.TrimRight(fraction, "0"))
}

// isPlainDate accepts 2026-01-02 and 2026-01-02 03:04:05.678901, far enough inside the column's
// range that no time zone or rounding takes it out.
func isPlainDate(column *schema.Column, text []byte) bool {
	const layout = "0000-00-00 00:00:00.000000"
	hasTime := len(text) >= len(time.DateTime) && len(text) <= len(layout) && len(text) != len(time.DateTime)+1
	if len(text) != len(time.DateOnly) && !hasTime {
		return false
	}
	for i, c := range text {
		if layout[i] == '0' && (c < '0' || c > '9') || layout[i] != '0' && c != layout[i] {
			return false
		}
	}
	field := func(at, size int) int { return int(accumulate(0, text[at:at+size])) }
	year, month, day := field(0, 4), time.Month(field(5, 2)), field(8, 2)
	_, realMonth, realDay := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Date()
	switch {
	case realMonth != month || realDay != day, hasTime && (field(11, 2) > 23 || field(14, 2) > 59 || field(17, 2) > 59):
		return false
	case column.Class == schema.Date && hasTime && len(bytes.Trim(text[len(time.DateOnly):], " 0:.")) > 0:
		return false
	case column.Class == schema.Timestamp:
		return year > 1970 && year < 2038
	default:
		return year >= 1000 && year < 9999
	}
}
