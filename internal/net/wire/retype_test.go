package wire

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
)

func definitionOf(name string, t columnType) []byte {
	definition := binary.LittleEndian.AppendUint32([]byte("\x03def"+name), t.length)
	return append(binary.LittleEndian.AppendUint16(append(definition, t.fieldType), t.flags), 0, 0, 0)
}

func TestRetyperGivesTheOriginalColumns(t *testing.T) {
	small := definitionOf("small", columnType{6, mysql.MYSQL_TYPE_SHORT, 0})
	padded := definitionOf("padded", columnType{5, mysql.MYSQL_TYPE_LONG, mysql.UNSIGNED_FLAG | mysql.ZEROFILL_FLAG})
	sum := definitionOf("sum", columnType{33, mysql.MYSQL_TYPE_NEWDECIMAL, 0})
	big := definitionOf("big", columnType{21, mysql.MYSQL_TYPE_LONGLONG, 0})
	text := definitionOf("text", columnType{40, mysql.MYSQL_TYPE_VAR_STRING, 0})
	wanted, actual, shown := [][]byte{small, padded, big}, [][]byte{sum, big, text}, [][]byte{small, padded, text}
	binaryRow, retypedRow := []byte("\x00\x00\x02-2\x07\x00\x00\x00\x00\x00\x00\x00\x02hi"), []byte("\x00\x00\xfe\xff\x07\x00\x00\x00\x02hi")
	for name, c := range map[string]struct {
		binary  bool
		in, out [][]byte
	}{
		"text": {
			false,
			slices.Concat([][]byte{{3}}, actual, [][]byte{[]byte("\x02-2\x017\xfb")}),
			slices.Concat([][]byte{{3}}, shown, [][]byte{[]byte("\x02-2\x0500007\xfb")}),
		},
		"binary": {
			true,
			slices.Concat([][]byte{{3}}, actual, [][]byte{binaryRow}),
			slices.Concat([][]byte{{3}}, shown, [][]byte{retypedRow}),
		},
		"cached definitions": {true, [][]byte{{3, 0}, binaryRow}, [][]byte{{3, 0}, retypedRow}},
		"null":               {true, [][]byte{{3, 0}, []byte("\x00\x0c\x02hi")}, [][]byte{{3, 0}, []byte("\x00\x0c\x02hi")}},
	} {
		retyper := NewRetyper(c.binary, wanted, actual)
		for i, payload := range c.in {
			part := Definition
			switch i {
			case 0:
				part = ColumnCount
			case len(c.in) - 1:
				part = Row
			}
			got, err := retyper.Append(nil, AppendPacket(nil, byte(i+1), payload), part)
			if want := AppendPacket(nil, byte(i+1), c.out[i]); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s, packet %d: got %q, %v; want %q", name, i, got, err, want)
			}
		}
	}
}

func TestRetyperRefusesAValueThatItWouldCut(t *testing.T) {
	retyper := NewRetyper(true, [][]byte{definitionOf("tiny", columnType{4, mysql.MYSQL_TYPE_TINY, 0})},
		[][]byte{definitionOf("sum", columnType{33, mysql.MYSQL_TYPE_NEWDECIMAL, 0})})
	if _, err := retyper.Append(nil, AppendPacket(nil, 1, []byte{1, 0}), ColumnCount); err != nil {
		t.Fatal(err)
	}
	if got, err := retyper.Append(nil, AppendPacket(nil, 2, []byte("\x00\x00\x03128")), Row); err == nil {
		t.Errorf("128 became the TINYINT %q", got)
	}
}
