package behind

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/value"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	maxEarlyText   = 1024
	maxExactDouble = 1e15 - 1

	unsureAmount = "an amount is zero, very large, inexact or more than one term"
	unsureStore  = "it stores a value that only the server can check"
)

// earlyUpdate is an update whose answer hardly depends on its row, so that it can be answered before it
// runs. It reuses its storage from one bind to the next.
//
//	earlyPlan.derive        is it that kind of update?   once for a shape
//	earlyUpdate.bind        are its values sure?         every statement
//	earlyUpdate.readRow     does the row match?          once for a signature, for a while
//	earlyUpdate.allEffects  what does it store?          every statement
type earlyUpdate struct {
	*earlyPlan
	update    *rewrite.Update
	signature []byte       // equal for updates of one plan that match the same rows
	effects   []effect     // on each of the counters
	exact     []valueRange // within which the server computes each of them exactly
	minutes   [][]byte     // the local times whose meaning the server must give

	all    []effect
	values []byte
}

// Refusal explains why an update that merges could never be acknowledged early, or returns "".
func Refusal(u *rewrite.Update) string { return new(earlyUpdate).bind(u) }

// bind sets e to an update that Plan.Bind had no Reason against. If it returns an explanation
// of why not, the update has to wait for the server.
func (e *earlyUpdate) bind(u *rewrite.Update) (whyNot string) {
	e.earlyPlan, e.update = earlyPlans.Of(u.Plan()), u
	e.signature = append(append(e.signature[:0], u.Where...), u.Zone()...)
	switch {
	case e.whyNot != "":
		return e.whyNot
	case !e.bindAmounts():
		return unsureAmount
	case !e.bindStores():
		return unsureStore
	}
	probes := u.Plan().Clauses().Probes
	for i := range probes {
		e.signature, _ = u.AppendProbe(append(e.signature, 0), &probes[i])
	}
	for _, operand := range e.guardValues {
		a := operand.In(u.Values())
		e.signature = append(append(e.signature, 0, byte(a.Kind)), a.Data...)
	}
	return ""
}

func (e *earlyUpdate) bindAmounts() (moves bool) {
	e.effects, e.exact = e.effects[:0], e.exact[:0]
	for _, k := range e.counters {
		a := k.amount.Operand.In(e.update.Values())
		delta, fits := a.Scaled(k.column.Scale)
		if !fits || a.IsLoose() && k.column.Class == schema.Decimal {
			return false
		}
		exact := valueRange{-maxEarlyValue, maxEarlyValue}
		if a.IsLoose() { // the server may compute in floating point
			exact = valueRange{-maxExactDouble, maxExactDouble}
		}
		if a.Kind == value.Unsigned || k.amount.Kind == rewrite.InsertedExpression && k.amount.Column.Unsigned {
			exact.low = 0
		}
		e.effects = append(e.effects, effect{column: k.column.Quoted, delta: k.sign * delta, scale: k.column.Scale})
		e.exact = append(e.exact, exact)
		moves = moves || delta != 0
	}
	return moves
}

func (e *earlyUpdate) bindStores() bool {
	u, p := e.update, e.update.Plan().Clauses()
	for i := range p.Overwrites {
		text := p.Overwrites[i].In(u.Values()).Data
		if padded := bytes.HasSuffix(text, []byte(" ")); padded || len(text) > maxEarlyText {
			return false
		}
	}
	e.minutes = e.minutes[:0]
	for _, stores := range [...][]rewrite.ColumnValue{p.Overwrites, p.Inserts} {
		for i := range stores {
			if a := stores[i].In(u.Values()); stores[i].Column.Class == schema.Timestamp && a.Clock == "" && a.Kind != value.Null {
				minute := a.Data[:min(len(a.Data), len("2006-01-02 15:04"))]
				e.minutes, e.signature = append(e.minutes, minute), append(append(e.signature, 0), minute...)
			}
		}
	}
	return u.StoredNumbersFit(p.Overwrites) && u.StoredNumbersFit(p.Inserts)
}

// allEffects includes the values that the update stores. It fixes the clock, so that a value
// is the same whenever it is read or flushed, and frees each value of the client's time zone.
func (e *earlyUpdate) allEffects(seen *recentRead, now time.Time) []effect {
	u, p := e.update, e.update.Plan().Clauses()
	e.all, e.values = append(e.all[:0], e.effects...), e.values[:0]
	now = now.Add(seen.skew).UTC()
	minutes := seen.minutes
	for i := range p.Overwrites {
		column, a := p.Overwrites[i].Column, p.Overwrites[i].In(u.Values())
		start := len(e.values)
		switch {
		case a.Clock == rewrite.UnixClock:
			e.values = strconv.AppendInt(e.values, now.Unix(), 10)
		case isUTC(a.Clock):
			e.values = appendTime(e.values, column, now, 0, clockDigits(a.Clock))
		case a.Clock != "":
			e.values = appendTime(e.values, column, now, seen.zone, clockDigits(a.Clock))
		case column.Class == schema.Timestamp && a.Kind != value.Null:
			e.values, minutes = appendInstant(e.values, minutes[0], a.Data), minutes[1:]
		default:
			e.values, _ = u.AppendLiteral(e.values, column, a)
		}
		e.all = append(e.all, effect{column: column.Quoted, value: e.values[start:]})
	}
	for _, column := range p.Stamps {
		start := len(e.values)
		e.values = appendTime(e.values, column, now, seen.zone, column.Scale)
		e.all = append(e.all, effect{column: column.Quoted, value: e.values[start:]})
	}
	return e.all
}

func isUTC(clock string) bool { return strings.HasPrefix(clock, "UTC_") }

// clockDigits returns the 3 of NOW(3).
func clockDigits(clock string) int {
	if digit := clock[len(clock)-2]; digit != '(' {
		return int(digit - '0')
	}
	return 0
}

// appendTime appends a time, cut to so many digits after the point.
func appendTime(dst []byte, column *schema.Column, utc time.Time, zone time.Duration, digits int) []byte {
	const layout = "2006-01-02 15:04:05.000000"
	var buffer [len(layout)]byte
	text := utc.Add(zone).AppendFormat(buffer[:0], layout)[:len(time.DateTime)+min(digits, 1)+digits]
	if column.Class == schema.Timestamp {
		return appendInstant(dst, utc.Unix()-int64(utc.Add(zone).Second()), text)
	}
	return append(append(append(dst, '\''), text...), '\'')
}

// appendInstant appends a local time, given the Unix time of its minute.
func appendInstant(dst []byte, minute int64, text []byte) []byte {
	var fraction []byte
	if len(text) >= len(time.DateTime) {
		seconds := text[len(time.DateTime)-2:]
		minute += int64(seconds[0]-'0')*10 + int64(seconds[1]-'0')
		fraction = seconds[2:]
	}
	return append(append(strconv.AppendInt(append(dst, "FROM_UNIXTIME("...), minute, 10), fraction...), ')')
}
