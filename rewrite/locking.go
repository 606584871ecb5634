package rewrite

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/server/schema"
)

// maxRowsPerStatement stays below the 1,000 from which MariaDB turns a list into a join.
const maxRowsPerStatement = 256

// byStatement puts together the rows that one statement can serve.
func byStatement[T any](rows []T, alike func(a, b T) bool) (groups [][]T) {
	for _, row := range rows {
		i := slices.IndexFunc(groups, func(group []T) bool { return len(group) < maxRowsPerStatement && alike(row, group[0]) })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], row)
	}
	return groups
}

// Locking is one SELECT ... FOR UPDATE for some of a Batch's lookups.
type Locking struct {
	SQL     string
	Lookups []*Lookup
}

// Lockings lock the rows of all lookups. Those that need the same of their rows share one.
func (b *Batch) Lockings() (lockings []Locking) {
	for _, lookups := range byStatement(b.lookups, (*Lookup).readsLike) {
		lockings = append(lockings, Locking{b.LockSQL(lookups...), lookups})
	}
	return lockings
}

func (l *Lookup) readsLike(other *Lookup) bool {
	return l.planned != nil && other.planned != nil && l.planned.keyIndex == other.planned.keyIndex &&
		slices.Equal(l.columns, other.columns) && slices.Equal(l.probes, other.probes)
}

// LockSQL locks the rows of lookups that read alike, and reads what their updates need.
func (b *Batch) LockSQL(lookups ...*Lookup) string { return b.ReadSQL(lookups...) + " FOR UPDATE" }

// ReadSQL is LockSQL without the lock.
func (b *Batch) ReadSQL(lookups ...*Lookup) string {
	first := lookups[0]
	var list []string
	for _, column := range first.columns {
		list = append(list, column.Quoted)
	}
	for _, column := range b.identity() {
		list = append(list, exactSQL(column))
	}
	selected := "SELECT " + strings.Join(append(list, first.probes...), ",")
	if len(lookups) == 1 {
		return selected + " FROM " + b.table.Quoted + " WHERE " + first.where
	}
	// The last columns tell whose row it is. Only the server can tell that of a string.
	index, wheres := first.planned.keyIndex, make([]string, len(lookups))
	for i, l := range lookups {
		wheres[i] = l.where
	}
	whose := schema.QuotedList(b.table.Keys[index])
	if !areNumbers(b.table.Keys[index]) {
		cases := make([]string, len(wheres))
		for i, where := range wheres {
			cases[i] = " WHEN " + where + " THEN " + strconv.Itoa(i)
		}
		whose = "CASE" + strings.Join(cases, "") + " END"
	}
	table, where := b.anyOf(index, wheres)
	return selected + "," + whose + " FROM " + table + " WHERE " + where
}

// anyOf picks rows by one of the table's keys. For several it names the index, to keep the server
// from scanning a small table, which would lock rows that the batch has no use for.
func (b *Batch) anyOf(index int, wheres []string) (table, where string) {
	if len(wheres) == 1 {
		return b.table.Quoted, wheres[0]
	}
	key := b.table.Keys[index]
	table = b.table.Quoted + " FORCE INDEX (" + b.table.KeyNames[index] + ")"
	numbers, listable := make([]string, len(wheres)), len(key) == 1 && areNumbers(key)
	for i := 0; i < len(wheres) && listable; i++ {
		numbers[i], listable = strings.CutPrefix(wheres[i], key[0].Quoted+"=")
	}
	if !listable {
		return table, strings.Join(wheres, " OR ")
	}
	return table, key[0].Quoted + " IN (" + strings.Join(numbers, ",") + ")"
}

// exactSQL reads a key's column so that no two of its values print alike.
func exactSQL(column *schema.Column) string {
	switch column.Class {
	case schema.Timestamp:
		return "UNIX_TIMESTAMP(" + column.Quoted + ")"
	case schema.Enum:
		return column.Quoted + "+0"
	case schema.Text:
		return "CAST(" + column.Quoted + " AS BINARY)"
	default:
		return column.Quoted
	}
}

// identity returns columns that tell any two rows apart that a key can find.
func (b *Batch) identity() []*schema.Column {
	if first := b.table.Keys[0]; !slices.ContainsFunc(first, func(c *schema.Column) bool { return c.Nullable }) {
		return first
	}
	return slices.Concat(b.table.Keys...)
}

// LoadAll takes the rows that a Locking returned. Of two spellings of one key in it, only the first is found.
func (b *Batch) LoadAll(k Locking, rows [][][]byte) error {
	switch {
	case len(rows) == 0:
		return nil
	case len(rows) > len(k.Lookups): // as a local time may, when the clocks go back
		return errors.New("one key has found several rows")
	case len(k.Lookups) == 1:
		return b.Load(k.Lookups[0], rows[0])
	}
	byName, key := make(map[string]*Lookup, len(k.Lookups)), b.table.Keys[k.Lookups[0].planned.keyIndex]
	for i, l := range k.Lookups {
		if areNumbers(key) {
			byName[l.where] = l
		} else {
			byName[strconv.Itoa(i)] = l
		}
	}
	for _, cells := range rows {
		end := len(cells) - 1
		name := string(cells[end])
		if areNumbers(key) {
			end = len(cells) - len(key)
			name = storedKey(key, cells[end:])
		}
		if l := byName[name]; l != nil {
			if err := b.Load(l, cells[:end]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Load takes the row that LockSQL returned for one lookup. Lookups that found the same row share it from here on.
func (b *Batch) Load(l *Lookup, cells [][]byte) error {
	firstAnswer := len(cells) - len(l.probes)
	l.row = b.row(cells[len(l.columns):firstAnswer])
	for i, column := range l.columns {
		n := columnNumber(column, decimal.Zero)
		n.Null = cells[i] == nil
		if !n.Null {
			var err error
			n.Decimal, err = decimal.NewFromString(string(cells[i]))
			if err != nil {
				return fmt.Errorf("reading column %s: %w", column.Quoted, err)
			}
		}
		l.row.before[column.Position], l.row.after[column.Position] = n, n
	}
	for _, answer := range cells[firstAnswer:] {
		l.answers = append(l.answers, string(answer) == "1")
	}
	return nil
}

func (b *Batch) row(identity [][]byte) *lockedRow {
	b.scratch = b.scratch[:0]
	for _, cell := range identity {
		size := int64(len(cell))
		if cell == nil {
			size = -1
		}
		b.scratch = append(binary.AppendVarint(b.scratch, size), cell...)
	}
	r := b.found[string(b.scratch)]
	if r == nil {
		r = newLockedRow(make([]Number, len(b.table.Columns)))
		b.rows, b.found[string(b.scratch)] = append(b.rows, r), r
	}
	return r
}
