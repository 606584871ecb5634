package wire

import (
	"encoding/binary"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/sql/value"
)

const (
	parameterCountAvailable = 0x08
	unsignedParameter       = 0x80
	typeBool                = 0xf4
)

// A DECIMAL parameter is text of the client's choosing.
var plainDecimal = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)

// QueryText returns the SQL of a COM_QUERY, which query attributes may precede.
// After an error the server may still accept the command, whatever it says.
func QueryText(payload []byte, caps Capabilities) ([]byte, error) {
	c := cursor{rest: payload}
	c.bytes(1)
	if !caps.Has(mysql.CLIENT_QUERY_ATTRIBUTES) {
		return c.rest, c.err()
	}
	count := c.lengthEncodedInt()
	c.lengthEncodedInt() // always one set
	if count > 0 {
		nulls := c.bytes(count/8 + min(count%8, 1))
		c.bytes(1) // types always follow
		types := cursor{rest: c.types(count, true)}
		for i := uint64(0); i < count && !c.short; i++ {
			if kind, _ := types.parameterType(true); !isNull(nulls, i) {
				c.parameter(kind)
				c.short = c.short || hasDisputedSize(kind)
			}
		}
	}
	return c.rest, c.err()
}

// hasDisputedSize reports whether clients and server versions disagree on how long a value of
// this type is, and so on where the SQL after it starts.
func hasDisputedSize(fieldType byte) bool {
	return fieldType == mysql.MYSQL_TYPE_YEAR || fieldType == mysql.MYSQL_TYPE_INT24 ||
		fieldType == mysql.MYSQL_TYPE_NULL || fieldType == typeBool
}

// StatementID returns the statement that a COM_STMT_ command other than PREPARE names.
func StatementID(payload []byte) (uint32, error) {
	c := cursor{rest: payload}
	c.bytes(1)
	id := uint32(c.uint(4))
	return id, c.err()
}

// SetStatementID overwrites what StatementID returned.
func SetStatementID(payload []byte, id uint32) { binary.LittleEndian.PutUint32(payload[1:], id) }

// Execute is a decoded COM_STMT_EXECUTE. Its slices alias the payload.
type Execute struct {
	Cursor bool
	Types  []byte // nil if the client relies on those that it sent before

	params      int
	named       bool
	typesFlagAt int
	nulls       []byte
	values      []byte
}

// ParseExecute decodes an execution of a statement that has params placeholders.
func ParseExecute(payload []byte, params int, caps Capabilities) (Execute, error) {
	c := cursor{rest: payload}
	c.bytes(5)
	flags := c.uint(1)
	c.bytes(4) // always one iteration
	e := Execute{Cursor: flags&^parameterCountAvailable != 0, params: params, named: caps.Has(mysql.CLIENT_QUERY_ATTRIBUTES)}
	if params == 0 {
		return e, c.err()
	}
	count := uint64(params)
	if e.named {
		count = c.lengthEncodedInt()
		if count < uint64(params) {
			return e, ErrMalformed
		}
	}
	e.nulls = c.bytes(count/8 + min(count%8, 1))
	e.typesFlagAt = len(payload) - len(c.rest)
	if c.uint(1) != 0 {
		e.Types = c.types(count, e.named)
	}
	e.values = c.rest
	return e, c.err()
}

// HeadWithTypes returns a start for payload that binds types, and the length of the one it replaces.
func (e *Execute) HeadWithTypes(payload, types []byte) (head []byte, replaces int) {
	return slices.Concat(payload[:e.typesFlagAt], []byte{1}, types), e.typesFlagAt + 1
}

// Params is reusable storage for the values of one execution.
type Params struct {
	Values []value.Value
	data   []byte
}

// Decode copies the parameters of e, which have the given types, into p.
func (p *Params) Decode(e *Execute, types []byte) error {
	p.Values, p.data = p.Values[:0], p.data[:0]
	c, t := cursor{rest: e.values}, cursor{rest: types}
	for i := range uint64(e.params) {
		fieldType, unsigned := t.parameterType(e.named)
		start, kind := len(p.data), value.Null
		if !isNull(e.nulls, i) {
			field := c.parameter(fieldType)
			if c.short || t.short {
				return ErrMalformed
			}
			p.data, kind = appendParameter(p.data, fieldType, unsigned, field)
		}
		p.Values = append(p.Values, value.Value{Kind: kind, Data: p.data[start:]})
	}
	return t.err()
}

func isNull(bitmap []byte, i uint64) bool { return bitmap[i/8]&(1<<(i%8)) != 0 }

func (c *cursor) parameterType(named bool) (fieldType byte, unsigned bool) {
	fieldType, unsigned = byte(c.uint(1)), c.uint(1)&unsignedParameter != 0
	if named {
		c.lengthEncodedBytes()
	}
	return fieldType, unsigned
}

func (c *cursor) types(count uint64, named bool) []byte {
	start := c.rest
	for ; count > 0 && !c.short; count-- {
		c.parameterType(named)
	}
	return c.since(start)
}

// fixedSizes are those of binary values that have no length before them.
var fixedSizes = [256]uint8{
	mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_YEAR: 2,
	mysql.MYSQL_TYPE_INT24: 4, mysql.MYSQL_TYPE_LONG: 4, mysql.MYSQL_TYPE_FLOAT: 4,
	mysql.MYSQL_TYPE_LONGLONG: 8, mysql.MYSQL_TYPE_DOUBLE: 8,
}

func (c *cursor) parameter(fieldType byte) []byte {
	if size := fixedSizes[fieldType]; size > 0 || fieldType == mysql.MYSQL_TYPE_NULL {
		return c.bytes(uint64(size))
	}
	return c.lengthEncodedBytes()
}

func appendParameter(dst []byte, fieldType byte, unsigned bool, field []byte) ([]byte, value.Kind) {
	c := cursor{rest: field}
	switch fieldType {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG:
		bits, spare := c.uint(uint64(len(field))), 64-8*len(field)
		if unsigned {
			return strconv.AppendUint(dst, bits, 10), value.Unsigned
		}
		return strconv.AppendInt(dst, int64(bits<<spare)>>spare, 10), value.Integer
	case mysql.MYSQL_TYPE_DOUBLE:
		f := math.Float64frombits(c.uint(8))
		if !math.IsNaN(f) && !math.IsInf(f, 0) {
			return strconv.AppendFloat(dst, f, 'f', -1, 64), value.Double
		}
	case mysql.MYSQL_TYPE_DECIMAL, mysql.MYSQL_TYPE_NEWDECIMAL:
		if plainDecimal.Match(field) {
			return append(dst, field...), value.Decimal
		}
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING, mysql.MYSQL_TYPE_STRING:
		return append(dst, field...), value.BoundText
	case mysql.MYSQL_TYPE_TINY_BLOB, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_MEDIUM_BLOB, mysql.MYSQL_TYPE_LONG_BLOB:
		return append(dst, field...), value.Bytes
	case mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		return appendTemporal(dst, field, fieldType == mysql.MYSQL_TYPE_DATE)
	}
	return dst, value.Unsupported
}

func appendTemporal(dst, field []byte, dateOnly bool) ([]byte, value.Kind) {
	if len(field) != 4 && (dateOnly || len(field) != 7 && len(field) != 11) {
		return dst, value.Unsupported
	}
	c := cursor{rest: field} // fields left out read as zero
	year, month, day := int(c.uint(2)), time.Month(c.uint(1)), int(c.uint(1))
	hour, minute, second, micros := int(c.uint(1)), int(c.uint(1)), int(c.uint(1)), int(c.uint(4))
	t := time.Date(year, month, day, hour, minute, second, micros*1000, time.UTC)
	// time.Date carries a field that is out of range into the next one.
	if year > 9999 || t.Month() != month || t.Day() != day || t.Minute() != minute || t.Second() != second || micros > 999999 {
		return dst, value.Unsupported
	}
	if dateOnly {
		return t.AppendFormat(dst, time.DateOnly), value.Temporal
	}
	return t.AppendFormat(dst, time.DateTime+".999999"), value.Temporal
}
