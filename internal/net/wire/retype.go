package wire

import (
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"
)

var errRowTooLarge = errors.New("a row of a rewritten read is 16 MiB or larger")

// Retyper makes the result of a rewritten statement look like that of the original, whose
// columns hold the same values under other definitions and, for numbers, other types.
type Retyper struct {
	binary         bool
	wanted, actual [][]byte     // column definitions
	from, to       []columnType // as the server and the client have them
}

// NewRetyper takes the definitions of the original statement, and any of the rewritten
// one that the server has sent already and so may leave out.
func NewRetyper(binaryRows bool, wanted, actual [][]byte) *Retyper {
	return &Retyper{binary: binaryRows, wanted: wanted, actual: actual}
}

// Append appends the next packet of the response, given with its header, as the client must see it.
func (r *Retyper) Append(dst, packet []byte, part Part) ([]byte, error) {
	seq, payload := packet[3], packet[headerSize:]
	var err error
	switch {
	case len(payload) >= mysql.MaxPayloadLen:
	case part == ColumnCount:
		r.start(payload)
	case part == Definition:
		payload = r.define(payload)
	case part == Row:
		payload, err = rewriteRow(payload, r.binary, r.from, r.retype)
	case part == Ending && payload[0] == mysql.EOF_HEADER:
		// These tell of hotrow's SQL, and some drivers raise an error for them.
		payload[statusAt] &^= byte(mysql.SERVER_STATUS_NO_GOOD_INDEX_USED | mysql.SERVER_STATUS_NO_INDEX_USED)
	}
	if len(payload) >= mysql.MaxPayloadLen {
		return dst, errRowTooLarge
	}
	return AppendPacket(dst, seq, payload), err
}

func (r *Retyper) start(payload []byte) {
	r.from, r.to = nil, nil
	c := cursor{rest: payload}
	if c.lengthEncodedInt() != uint64(len(r.wanted)) {
		r.wanted = nil
	}
	if !c.definitionsFollow() {
		for _, definition := range r.actual {
			r.define(definition)
		}
	}
}

// define returns the definition that the client gets. Where the original's type cannot
// describe the values, as for a bare placeholder, that is the server's.
func (r *Retyper) define(actual []byte) []byte {
	from, shown := typeOf(actual), actual
	if i := len(r.from); i < len(r.wanted) && typeOf(r.wanted[i]).canShow(from) {
		shown = r.wanted[i]
	}
	r.from, r.to = append(r.from, from), append(r.to, typeOf(shown))
	return shown
}

// canShow reports whether t can stand for the type that an expression over a column of type t has.
func (t columnType) canShow(from columnType) bool {
	switch t.fieldType {
	case mysql.MYSQL_TYPE_TIMESTAMP:
		return from.fieldType == mysql.MYSQL_TYPE_TIMESTAMP || from.fieldType == mysql.MYSQL_TYPE_DATETIME
	case mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_BLOB: // from is one of the BLOB or string types
		return from.fieldType >= mysql.MYSQL_TYPE_TINY_BLOB && from.fieldType <= mysql.MYSQL_TYPE_STRING
	default:
		return t.fieldType == from.fieldType || t.isExact() && from.isExact()
	}
}

func (r *Retyper) retype(column int, cell []byte) ([]byte, error) {
	from, to := r.from[column], r.to[column]
	if cell == nil || !from.isExact() || r.binary && from == to {
		return nil, nil
	}
	return to.field(from.digits(cell, r.binary), r.binary)
}
