package wire

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	column     = "\x03def\x00\x00\x00\x01c\x00\x0c\x3f\x00\x01\x00\x00\x00\x08\x81\x00\x00\x00\x00"
	textRow    = "\x011"
	okDone     = "\x00\x01\x00\x02\x00\x00\x00"
	okMore     = "\x00\x00\x00\x0a\x00\x00\x00"
	eofDone    = "\xfe\x00\x00\x02\x00"
	eofMore    = "\xfe\x00\x00\x0a\x00"
	eofCursor  = "\xfe\x00\x00\x42\x00"
	okAsEOF    = "\xfe\x00\x00\x02\x00\x00\x00"
	failure    = "\xff\x25\x05#70100interrupted"
	progress   = "\xff\xff\xff\x01\x01\x02\x00\x00\x00\x00"
	preparedOK = "\x00\x07\x00\x00\x00\x01\x00\x02\x00\x00\x00\x00" // id 7, one column, two parameters

	noEOF = Capabilities(mysql.CLIENT_DEPRECATE_EOF)
)

var responseCases = []struct {
	name    string
	command byte
	caps    Capabilities
	packets []string
	parts   string // one letter a packet: Framing, Row or a request for a Local file
}{
	{"no reply", mysql.COM_STMT_CLOSE, 0, nil, ""},
	{"ok", mysql.COM_QUERY, 0, []string{okDone}, "F"},
	{"error", mysql.COM_PING, 0, []string{failure}, "F"},
	{"rows", mysql.COM_QUERY, 0, []string{"\x02", column, column, eofDone, "\x00\x00", "\xfb\xfb", eofDone}, "FFFFRRF"},
	{"rows without EOF", mysql.COM_QUERY, noEOF, []string{"\x01", column, textRow, okAsEOF}, "FFRF"},
	{"error among rows", mysql.COM_QUERY, noEOF, []string{"\x01", column, textRow, failure}, "FFRF"},
	{"several results", mysql.COM_QUERY, 0, []string{okMore, "\x01", column, eofMore, textRow, eofMore, okDone}, "FFFFRFF"},
	{"progress", mysql.COM_QUERY, 0, []string{progress, progress, okDone}, "FFF"},
	{"files", mysql.COM_QUERY, 0, []string{"\xfba", okMore, "\xfbb", okDone}, "LFLF"},
	{"metadata follows", mysql.COM_STMT_EXECUTE, noEOF, []string{"\x01\x01", column, "\x00\x00\x01", okAsEOF}, "FFRF"},
	{"metadata left out", mysql.COM_STMT_EXECUTE, 0, []string{"\x02\x00", eofDone, "\x00\x00\x01", eofDone}, "FFRF"},
	{"a prepared read's own cursor", mysql.COM_STMT_EXECUTE, 0, []string{"\x01", column, eofCursor, "\x00\x00\x01", eofCursor}, "FFFRF"},
	{"cursor without EOF", mysql.COM_STMT_EXECUTE, noEOF, []string{"\x01", column, eofCursor + "\x00\x00"}, "FFF"},
	{"fetch", mysql.COM_STMT_FETCH, 0, []string{"\x00\x00\x01", eofCursor}, "RF"},
	{"a routine's own cursor", mysql.COM_QUERY, 0, []string{"\x01", column, eofCursor, textRow, eofCursor}, "FFFRF"},
	{"a prepared call's own cursor", mysql.COM_STMT_EXECUTE, 0, []string{"\x01", column, "\xfe\x00\x00\x4a\x00", "\x00\x00\x01", eofMore, okDone}, "FFFRFF"},
	{"OUT parameters", mysql.COM_STMT_EXECUTE, 0, []string{"\x01", column, "\xfe\x00\x00\x0a\x10", "\x00\x00\x01", eofDone, okDone}, "FFFRFF"},
	{"prepare", mysql.COM_STMT_PREPARE, 0, []string{preparedOK, column, column, eofDone, column, eofDone}, "FFFFFF"},
	{"prepare without EOF", mysql.COM_STMT_PREPARE, noEOF, []string{preparedOK, column, column, column}, "FFFF"},
	{"prepare without metadata", mysql.COM_STMT_PREPARE, noEOF, []string{preparedOK + "\x00"}, "F"},
	{"field list", mysql.COM_FIELD_LIST, 0, []string{column, eofDone}, "RF"},
	{"set option", mysql.COM_SET_OPTION, 0, []string{eofDone}, "F"},
	{"statistics", mysql.COM_STATISTICS, 0, []string{"Uptime: 1"}, "F"},
	{"empty statistics", mysql.COM_STATISTICS, 0, []string{""}, "F"},
	{"auth switch", mysql.COM_CHANGE_USER, 0, []string{"\xfeplugin\x00", "\x01\x04", "", "\x02plugin\x00", okDone}, "FFFFF"},
}

func whole(payload string) Packet { return Packet{Size: len(payload), Head: []byte(payload)} }

func feed(t *testing.T, r *Response, packets ...string) (parts string) {
	t.Helper()
	for i, payload := range packets {
		if r.Done() {
			t.Fatalf("done before packet %d", i)
		}
		p := whole(payload)
		p.Head = p.Head[:min(p.Size, ResponseHead)]
		part, err := r.Feed(p)
		check(t, err)
		parts += "FRFFFL"[part : part+1]
	}
	return parts
}

func TestResponsesEndAtTheirLastPacket(t *testing.T) {
	for _, c := range responseCases {
		t.Run(c.name, func(t *testing.T) {
			r := Expect(c.command, c.caps)
			if parts := feed(t, &r, c.packets...); parts != c.parts || !r.Done() {
				t.Errorf("got %s, want %s; done: %v", parts, c.parts, r.Done())
			}
		})
	}
}

func TestOnlyACursorThatWasAskedForEndsAResponse(t *testing.T) {
	for flags, want := range map[string]bool{"\x00": false, "\x01": true, "\x08": false, "\x09": true} {
		r := Expect(mysql.COM_STMT_EXECUTE, 0)
		r.NoteRequest([]byte("\x17\x07\x00\x00\x00" + flags + "\x01\x00\x00\x00"))
		if feed(t, &r, "\x01", column, eofCursor); r.Done() != want {
			t.Errorf("flags %q: done is %v", flags, r.Done())
		}
	}
}

func TestResponseFindings(t *testing.T) {
	r := Expect(mysql.COM_QUERY, 0)
	feed(t, &r, "\x00\xfc\x00\x01\xfe12345678\x0b\x00\x01\x00", failure)
	if r.AffectedRows != 256 || r.Status != 0x0b || !r.HasStatus || !r.Warnings || !r.MultiResult || r.ErrorCode != 1317 {
		t.Errorf("got %+v", r)
	}
	r = Expect(mysql.COM_STMT_PREPARE, 0)
	feed(t, &r, preparedOK)
	if r.StatementID != 7 || r.Params != 2 || r.HasStatus {
		t.Errorf("got %+v", r)
	}
	if r = Expect(mysql.COM_BINLOG_DUMP, 0); !r.Endless() {
		t.Error("a binlog dump is expected to end")
	}
}

func TestHugeRowIsNoEOF(t *testing.T) {
	r := Expect(mysql.COM_STMT_FETCH, 0)
	if part, err := r.Feed(Packet{Size: mysql.MaxPayloadLen, Head: []byte("\xfe\x00\x00\x00\x01\x00\x00\x00\x00")}); part != Row || err != nil {
		t.Errorf("got part %d, %v", part, err)
	}
}

func TestCutResponsesAreMalformed(t *testing.T) {
	for _, payload := range []string{"", okDone[:6], failure[:2], "\xfc\x01"} {
		r := Expect(mysql.COM_QUERY, 0)
		if _, err := r.Feed(whole(payload)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q: got %v", payload, err)
		}
	}
}

// No packets can leave a response in a state that an error does not end.
func FuzzResponse(f *testing.F) {
	for _, c := range responseCases {
		f.Add(c.command, uint64(c.caps), strings.Join(c.packets, "|"))
	}
	f.Fuzz(func(t *testing.T, command byte, caps uint64, packets string) {
		r := Expect(command, Capabilities(caps))
		for payload := range strings.SplitSeq(packets, "|") {
			if _, err := r.Feed(whole(payload)); err != nil || r.Done() {
				return
			}
		}
		if feed(t, &r, failure); !r.Done() || r.ErrorCode != 1317 {
			t.Fatalf("got %+v", r)
		}
	})
}
