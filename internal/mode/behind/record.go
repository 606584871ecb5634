package behind

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/hotrow/hotrow/internal/mode/behind/journal"
)

const recordVersion = 1

// record is one acknowledged change. It stands alone, so a replay needs no rules.
//
//	record | version u8 | position uvarint | schema text | table text | row text | effect | effect | ...
//	effect | column text | value text | delta varint | scale uvarint
//	text   | length uvarint | bytes
//
// Row, column and value are SQL as hotrow wrote it. A counter has an empty value.
type record struct {
	position           uint64
	schema, table, row string
	effects            []effect
}

func appendText[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func (r *record) append(dst []byte) []byte {
	dst = binary.AppendUvarint(append(dst, recordVersion), r.position)
	dst = appendText(appendText(appendText(dst, r.schema), r.table), r.row)
	for _, e := range r.effects {
		dst = appendText(appendText(dst, e.column), e.value)
		dst = binary.AppendUvarint(binary.AppendVarint(dst, e.delta), uint64(e.scale))
	}
	return dst
}

// journalChange needs s.mu, which keeps the journal in the order of positions.
func (s *store) journalChange(t *table, r *pendingRow, position uint64, effects []effect) *journal.Group {
	s.record = (&record{position, t.schema, t.name, r.identity, effects}).append(s.record[:0])
	s.lastGroup = s.journal.Append(position, s.record)
	return s.lastGroup
}

// readRecords passes each record of the journal to visit, in the order written.
func (s *store) readRecords(visit func(record) error) (journal.Contents, error) {
	return journal.Read(s.journalDir(), func(data []byte) error {
		change, err := parseRecord(data)
		if err != nil {
			return err
		}
		return visit(change)
	})
}

// decoder goes on after a fault, and only notes it.
type decoder struct {
	*bytes.Buffer
	failed bool
}

func (d *decoder) unsigned() uint64 {
	n, err := binary.ReadUvarint(d)
	d.failed = d.failed || err != nil
	return n
}

func (d *decoder) signed() int64 {
	n, err := binary.ReadVarint(d)
	d.failed = d.failed || err != nil
	return n
}

func (d *decoder) text() []byte {
	length := d.unsigned()
	d.failed = d.failed || length > uint64(d.Len())
	if d.failed || length == 0 {
		return nil
	}
	return bytes.Clone(d.Next(int(length)))
}

func parseRecord(data []byte) (record, error) {
	d := decoder{Buffer: bytes.NewBuffer(data)}
	version := d.unsigned()
	r := record{position: d.unsigned(), schema: string(d.text()), table: string(d.text()), row: string(d.text())}
	for d.Len() > 0 && !d.failed {
		r.effects = append(r.effects, effect{column: string(d.text()), value: d.text(), delta: d.signed(), scale: int(d.unsigned())})
	}
	if version != recordVersion || d.failed || len(r.effects) == 0 {
		return record{}, errors.New("a record is not in the format that this hotrow writes")
	}
	return r, nil
}
