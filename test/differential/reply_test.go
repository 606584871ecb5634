package differential

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// A reply is every packet that answers a statement, decoded far enough to read and to compare.
type reply []packet

type packetKind string

const (
	okPacket       packetKind = "ok"
	eofPacket      packetKind = "eof"
	errorPacket    packetKind = "error"
	rowPacket      packetKind = "row"
	preparedPacket packetKind = "prepared"
	columnPacket   packetKind = "column" // a definition, or the number of them
)

type packet struct {
	kind               packetKind
	affected, insertID uint64
	status, warnings   uint16
	code               uint16
	text               string // all else but the state
	state              string
}

func (p packet) String() string {
	switch p.kind {
	case okPacket, eofPacket:
		return fmt.Sprintf("%s: %d rows, id %d, status %#04x, %d warnings, %q%s", p.kind, p.affected, p.insertID, p.status, p.warnings, p.text, p.state)
	case errorPacket:
		return fmt.Sprintf("error %d: %q", p.code, p.text)
	default:
		return fmt.Sprintf("%s: %q", p.kind, p.text)
	}
}

// errorCode is that of the first error, or 0.
func (r reply) errorCode() uint16 {
	if i := slices.IndexFunc(r, func(p packet) bool { return p.kind == errorPacket }); i >= 0 {
		return r[i].code
	}
	return 0
}

func (r reply) has(errorCode uint16) bool { return r.errorCode() == errorCode }

func (r reply) isOutOfRange() bool {
	return r.has(mysql.ER_DATA_OUT_OF_RANGE) || r.has(mysql.ER_WARN_DATA_OUT_OF_RANGE)
}

func (r reply) warnsWhereFails(other reply) bool {
	return other.has(mysql.ER_TRUNCATED_WRONG_VALUE) &&
		slices.ContainsFunc(r, func(p packet) bool { return p.kind == okPacket && p.warnings > 0 })
}

var (
	aliasInError = regexp.MustCompile("`\\.`[^`]+`\\.`")
	copyInError  = regexp.MustCompile("`#sql-[^`]+`")
)

// comparable drops a table's alias from an overflow error. In a CHECK, MariaDB gives that of whoever first opened the table.
// It also drops the name of an ALTER's copy of a table, which has the connection's id.
func (r reply) comparable() reply {
	return r.edited(func(p *packet) {
		if p.code == mysql.ER_DATA_OUT_OF_RANGE {
			p.text = aliasInError.ReplaceAllString(p.text, "`.`")
		} else if p.kind == errorPacket {
			p.text = copyInError.ReplaceAllString(p.text, "`#sql`")
		}
	})
}

func (r reply) withoutIndexFlags() reply {
	return r.edited(func(p *packet) {
		p.status &^= mysql.SERVER_STATUS_NO_INDEX_USED | mysql.SERVER_STATUS_NO_GOOD_INDEX_USED
	})
}

func (r reply) edited(edit func(*packet)) reply {
	r = slices.Clone(r)
	for i := range r {
		edit(&r[i])
	}
	return r
}

func (r reply) without(kind packetKind) reply {
	return slices.DeleteFunc(slices.Clone(r), func(p packet) bool { return p.kind == kind })
}

// difference shows the packets between those that both replies begin and end with.
func difference(hotrow, direct reply) string {
	for len(hotrow) > 0 && len(direct) > 0 && hotrow[0] == direct[0] {
		hotrow, direct = hotrow[1:], direct[1:]
	}
	for len(hotrow) > 0 && len(direct) > 0 && hotrow[len(hotrow)-1] == direct[len(direct)-1] {
		hotrow, direct = hotrow[:len(hotrow)-1], direct[:len(direct)-1]
	}
	var text strings.Builder
	for _, p := range hotrow {
		if !slices.Contains(direct, p) {
			fmt.Fprintln(&text, "hotrow", p)
		}
	}
	for _, p := range direct {
		if !slices.Contains(hotrow, p) {
			fmt.Fprintln(&text, "direct", p)
		}
	}
	return text.String()
}

// decodePacket decodes any packet but a row, or the first that answers COM_STMT_PREPARE.
func decodePacket(payload []byte, capabilities uint32) packet {
	switch first := payload[0]; {
	case first == mysql.ERR_HEADER:
		return packet{kind: errorPacket, code: binary.LittleEndian.Uint16(payload[1:]), text: string(payload[3:])}
	case first == mysql.EOF_HEADER && capabilities&mysql.CLIENT_DEPRECATE_EOF == 0:
		return packet{kind: eofPacket, warnings: binary.LittleEndian.Uint16(payload[1:]), status: binary.LittleEndian.Uint16(payload[3:]), text: string(payload[5:])}
	case first == mysql.EOF_HEADER:
		return decodeOK(eofPacket, payload[1:])
	case first == mysql.OK_HEADER:
		return decodeOK(okPacket, payload[1:])
	default:
		return packet{kind: columnPacket, text: string(payload)}
	}
}

func decodeOK(kind packetKind, rest []byte) packet {
	affected, _, n := mysql.LengthEncodedInt(rest)
	insertID, _, m := mysql.LengthEncodedInt(rest[n:])
	rest = rest[n+m:]
	p := packet{kind: kind, affected: affected, insertID: insertID, status: binary.LittleEndian.Uint16(rest), warnings: binary.LittleEndian.Uint16(rest[2:])}
	p.text = string(rest[4:])
	if _, state := cutField(rest[4:]); len(state) > 0 {
		p.text, p.state = p.text[:len(p.text)-len(state)], describeState(state)
	}
	return p
}

// cutField cuts off a length-encoded string. What is malformed stays whole, and so shows as a difference.
func cutField(data []byte) (field, rest []byte) {
	field, _, n, err := mysql.LengthEncodedString(data)
	if err != nil || n == 0 {
		return data, nil
	}
	return field, data[n:]
}

// serialNumbers are tracked variables whose values count what the server has run, in this test or another.
var serialNumbers = []string{"last_gtid", "statement_id"}

func describeState(state []byte) string {
	changes, rest := cutField(state)
	var text strings.Builder
	for len(changes) > 0 {
		tracker := changes[0]
		var change []byte
		change, changes = cutField(changes[1:])
		if name, _ := cutField(change); tracker == mysql.SESSION_TRACK_SYSTEM_VARIABLES && slices.Contains(serialNumbers, string(name)) {
			change = name
		} else if tracker == mysql.SESSION_TRACK_GTIDS {
			change, _, _ = bytes.Cut(change[min(2, len(change)):], []byte(":")) // the source, without its length or its number
		}
		fmt.Fprintf(&text, ", tracker %d %q", tracker, change)
	}
	return fmt.Sprintf(", state%s%s", text.String(), rest)
}
