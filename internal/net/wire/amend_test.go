package wire

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/shopspring/decimal"
)

func TestAmendedAddsOnlyToANumberWithRoom(t *testing.T) {
	result := func(command byte, row string) *Transcript {
		var raw []byte
		tiny := "\x03def\x00\x00\x00\x01c\x01n\x0c\x3f\x00\x04\x00\x00\x00\x01\x00\x00\x00\x00\x00"
		for i, payload := range []string{"\x02", column, tiny, eofDone, row, eofDone} {
			raw = AppendPacket(raw, byte(i+1), []byte(payload))
		}
		transcript, err := ParseTranscript(command, 0, raw)
		check(t, err)
		return transcript
	}
	for _, c := range []struct {
		command           byte
		column, row, want string // want is empty where it must refuse
	}{
		{mysql.COM_QUERY, "n", "\xfb\x018", "\xfb\x0213"},
		{mysql.COM_QUERY, "c", "\xfb\x018", ""},
		{mysql.COM_QUERY, "n", "\x018\xfb", ""},
		{mysql.COM_QUERY, "n", "\x018", ""},
		{mysql.COM_STMT_EXECUTE, "n", "\x00\x04\xfe", "\x00\x04\x03"},
		{mysql.COM_STMT_EXECUTE, "n", "\x00\x04\x7e", ""},
		{mysql.COM_STMT_EXECUTE, "n", "\x00\x0c", ""},
		{mysql.COM_STMT_EXECUTE, "n", "\x00", ""},
	} {
		got := result(c.command, c.row).Amended([]Addition{{}, {c.column, decimal.New(5, 0)}})
		if (got == nil) != (c.want == "") || got != nil && (string(got.Raw) != string(result(c.command, c.want).Raw) || got.RowCount() != 1) {
			t.Errorf("%q: got %+v", c.row, got)
		}
	}
}
