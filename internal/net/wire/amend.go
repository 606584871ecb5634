package wire

import (
	"errors"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/shopspring/decimal"
)

// Addition is what to add to one column of a result.
type Addition struct {
	Column string // as its table names it
	Amount decimal.Decimal
}

// Amended returns a result of at most one row with an Addition made to each column. It returns
// nil unless the result has just those columns, and each that changes is an exact number with room.
func (t *Transcript) Amended(additions []Addition) *Transcript {
	if !t.HasRows || t.MultiResult || len(t.rows) > 1 || len(t.definitions) != len(additions) {
		return nil
	}
	if len(t.rows) == 0 {
		return t
	}
	types, binaryRow := make([]columnType, len(additions)), t.command == mysql.COM_STMT_EXECUTE
	for i, definition := range t.definitions {
		if _, name := namesOf(definition); additions[i].Column != "" && additions[i].Column != string(name) {
			return nil
		}
		types[i] = typeOf(definition)
	}
	row, err := rewriteRow(t.rows[0], binaryRow, types, func(i int, cell []byte) ([]byte, error) {
		return types[i].sum(cell, additions[i].Amount, binaryRow)
	})
	if err != nil {
		return nil
	}
	end := len(t.Raw) - headerSize - len(t.last)
	start := end - headerSize - len(t.rows[0])
	amended := *t
	amended.rows, amended.Raw = [][]byte{row}, slices.Concat(t.Raw[:start], AppendPacket(nil, t.Raw[start+3], row), t.Raw[end:])
	return &amended
}

// sum returns the field that has an amount added to a cell, or nil if that changes nothing.
func (t columnType) sum(cell []byte, amount decimal.Decimal, binaryRow bool) ([]byte, error) {
	if amount.IsZero() {
		return nil, nil
	}
	stored, err := decimal.NewFromString(string(t.digits(cell, binaryRow)))
	if cell == nil || err != nil || !t.isExact() || stored.Exponent() != amount.Exponent() {
		return nil, errors.ErrUnsupported
	}
	return t.field([]byte(stored.Add(amount).StringFixed(-amount.Exponent())), binaryRow)
}
