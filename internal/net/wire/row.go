package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// nullsOffset is how many bits come before the first column's in a binary row's bitmap of NULLs.
const nullsOffset = 2

// binaryRowHead reads a binary row's marker and its bitmap of NULLs.
func (c *cursor) binaryRowHead(columns int) []byte {
	return c.bytes(1 + uint64(columns+nullsOffset+7)/8)
}

// cell reads one of a text row. NULL is nil.
func (c *cursor) cell() []byte {
	if len(c.rest) > 0 && c.rest[0] == mysql.LocalInFile_HEADER {
		c.bytes(1)
		return nil
	}
	return c.lengthEncodedBytes()
}

// TextRow splits a row of a text result into its cells. NULL becomes nil.
func TextRow(payload []byte) (cells [][]byte, err error) {
	c := cursor{rest: payload}
	for len(c.rest) > 0 {
		cells = append(cells, c.cell())
	}
	return cells, c.err()
}

// rewriteRow copies a row, with the encoded fields that change returns in place of their cells. Nil keeps one.
func rewriteRow(payload []byte, binaryRow bool, types []columnType, change func(column int, cell []byte) ([]byte, error)) ([]byte, error) {
	c, row := cursor{rest: payload}, make([]byte, 0, len(payload))
	if binaryRow {
		row = append(row, c.binaryRowHead(len(types))...)
	}
	for i, t := range types {
		before, cell := c.rest, []byte(nil)
		if !binaryRow {
			cell = c.cell()
		} else if !c.short && !isNull(payload[1:], uint64(i+nullsOffset)) {
			cell = c.parameter(t.fieldType)
		}
		field, err := change(i, cell)
		if err != nil {
			return nil, err
		}
		if field == nil {
			field = c.since(before)
		}
		row = append(row, field...)
	}
	return append(row, c.rest...), c.err()
}

// namesOf returns what a result calls a column, and what its table does.
func namesOf(definition []byte) (shown, original []byte) {
	c := cursor{rest: definition}
	for range 4 { // catalog, schema, and two names of the table
		c.lengthEncodedBytes()
	}
	return c.lengthEncodedBytes(), c.lengthEncodedBytes()
}

// columnType is the end of a column definition.
type columnType struct {
	length    uint32
	fieldType byte
	flags     uint16
}

func typeOf(definition []byte) columnType {
	const tailSize = 10 // length, type, flags, decimals, filler
	c := cursor{rest: definition[max(0, len(definition)-tailSize):]}
	return columnType{length: uint32(c.uint(4)), fieldType: byte(c.uint(1)), flags: uint16(c.uint(2))}
}

// isExact reports whether the type is an integer or DECIMAL.
func (t columnType) isExact() bool {
	switch t.fieldType {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_NEWDECIMAL:
		return true
	}
	return false
}

func (t columnType) unsigned() bool { return t.flags&mysql.UNSIGNED_FLAG != 0 }

// digits spells out the cell of an exact number.
func (t columnType) digits(cell []byte, binaryRow bool) []byte {
	if binaryRow && fixedSizes[t.fieldType] > 0 {
		cell, _ = appendParameter(nil, mysql.MYSQL_TYPE_LONGLONG, t.unsigned(), cell)
	}
	return cell
}

// field encodes an exact number.
func (t columnType) field(digits []byte, binaryRow bool) ([]byte, error) {
	size := int(fixedSizes[t.fieldType])
	if !binaryRow || size == 0 {
		if t.flags&mysql.ZEROFILL_FLAG != 0 && len(digits) < int(t.length) {
			digits = append(bytes.Repeat([]byte("0"), int(t.length)-len(digits)), digits...)
		}
		return appendField(nil, digits), nil
	}
	bits, err := strconv.ParseUint(string(digits), 10, 8*size)
	if !t.unsigned() {
		var n int64
		n, err = strconv.ParseInt(string(digits), 10, 8*size)
		bits = uint64(n)
	}
	if err != nil {
		return nil, fmt.Errorf("a rewritten read does not fit its column's type: %w", err)
	}
	return binary.LittleEndian.AppendUint64(nil, bits)[:size], nil
}
