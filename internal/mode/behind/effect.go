package behind

import (
	"slices"

	"github.com/shopspring/decimal"
)

// effectZone is the time zone in which an effect's value is exact. Any without daylight saving would do.
const effectZone = "+00:00"

// effect is what acknowledged updates do to one column: add to it, or store a value.
type effect struct {
	column string // quoted
	delta  int64  // in units of 10^-scale
	scale  int
	value  []byte // hotrow's own SQL; nil for a counter
}

func (e effect) amount() decimal.Decimal { return decimal.New(e.delta, int32(-e.scale)) }
func (e effect) amountSQL() string       { return e.amount().StringFixed(int32(e.scale)) }

func (e effect) assignment() string {
	if e.value != nil {
		return e.column + "=" + string(e.value)
	}
	return e.column + "=" + e.column + "+(" + e.amountSQL() + ")"
}

// mergeEffects follows the effects in dst with later ones, which it copies.
func mergeEffects(dst, later []effect) []effect {
	for _, e := range later {
		i := slices.IndexFunc(dst, func(known effect) bool { return known.column == e.column })
		if i < 0 {
			i, dst = len(dst), append(dst, effect{column: e.column, scale: e.scale})
		}
		dst[i].delta += e.delta
		if e.value != nil {
			dst[i].value = append(dst[i].value[:0], e.value...)
		}
	}
	return dst
}

// effectOn returns one that adds nothing if the layer leaves the column alone.
func (l *layer) effectOn(column string) effect {
	for _, e := range l.effects {
		if e.column == column {
			return e
		}
	}
	return effect{}
}
