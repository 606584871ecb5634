package wire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	lastGTID          = "last_gtid"
	statusAndWarnings = 4 // bytes of an OK
)

// changeOfState has the trackers in the server's order. It is nil if none has anything to say.
func (ok OK) changeOfState() (state []byte) {
	if ok.LastGTID != "" {
		state = appendField(append(state, mysql.SESSION_TRACK_SYSTEM_VARIABLES), appendField(appendField(nil, lastGTID), ok.LastGTID))
	}
	if ok.GTID != "" {
		const asText = 0
		state = appendField(append(state, mysql.SESSION_TRACK_GTIDS), appendField([]byte{asText}, ok.GTID))
	}
	if ok.Transaction != "" {
		state = appendField(append(state, mysql.SESSION_TRACK_TRANSACTION_STATE), appendField(nil, ok.Transaction))
	}
	return state
}

// GTID is the commit that an OK tells of, in either server's way, or "".
func (t *Transcript) GTID() string {
	if t.HasRows {
		return ""
	}
	for _, one := range t.Changes() {
		data := cursor{rest: one.data}
		if one.tracker == mysql.SESSION_TRACK_GTIDS && data.uint(1) == 0 ||
			one.tracker == mysql.SESSION_TRACK_SYSTEM_VARIABLES && string(data.lengthEncodedBytes()) == lastGTID {
			return string(data.lengthEncodedBytes())
		}
	}
	return ""
}

// Changes are those of a session's state, as an OK tells of them.
type Changes []change

type change struct {
	tracker byte
	data    []byte
}

// variable is the name of the one that has changed, or nil.
func (c change) variable() []byte {
	if c.tracker != mysql.SESSION_TRACK_SYSTEM_VARIABLES {
		return nil
	}
	return (&cursor{rest: c.data}).lengthEncodedBytes()
}

// replaces reports whether both tell of the same thing.
func (c change) replaces(earlier change) bool {
	return c.tracker == earlier.tracker && bytes.Equal(c.variable(), earlier.variable())
}

// splitOK returns an OK's payload up to the end of its count of warnings, and what follows. The client must track state.
func splitOK(payload []byte) (head, info []byte, changes Changes) {
	ok := cursor{rest: payload[1:]}
	ok.lengthEncodedInt()
	ok.lengthEncodedInt()
	ok.bytes(statusAndWarnings)
	head, info = ok.since(payload), ok.lengthEncodedBytes()
	for state := (cursor{rest: ok.lengthEncodedBytes()}); len(state.rest) > 0; {
		changes = append(changes, change{byte(state.uint(1)), state.lengthEncodedBytes()})
	}
	return head, info, changes
}

// Changes returns those of the OK that ends the response, if one does.
func (t *Transcript) Changes() Changes {
	if !t.AtOK() || t.Status&mysql.SERVER_SESSION_STATE_CHANGED == 0 || !t.caps.Has(mysql.CLIENT_SESSION_TRACK) {
		return nil
	}
	_, _, changes := splitOK(t.last)
	return changes
}

// Then returns what one OK would tell of both, in the server's order.
func (c Changes) Then(later Changes) (all Changes) {
	for _, earlier := range c {
		if !slices.ContainsFunc(later, func(l change) bool { return l.replaces(earlier) }) {
			all = append(all, earlier)
		}
	}
	all = append(all, later...)
	place := func(c change) byte { return min(c.tracker, mysql.SESSION_TRACK_TRANSACTION_CHARACTERISTICS) } // one tracker gives the last two
	slices.SortStableFunc(all, func(a, b change) int {
		return cmp.Or(cmp.Compare(place(a), place(b)), bytes.Compare(a.variable(), b.variable()))
	})
	return all
}

// Besides returns the changes of the schema and of other variables than these, with the mark of a change if there are any.
func (c Changes) Besides(variables ...string) Changes {
	others := slices.DeleteFunc(slices.Clone(c), func(one change) bool {
		return one.tracker > mysql.SESSION_TRACK_STATE_CHANGE || slices.Contains(variables, string(one.variable()))
	})
	if len(others) == 0 || others[0].tracker == mysql.SESSION_TRACK_STATE_CHANGE {
		return nil
	}
	return others
}

// OfTransaction returns those of the transaction's state and characteristics.
func (c Changes) OfTransaction() Changes {
	return slices.DeleteFunc(slices.Clone(c), func(one change) bool { return one.tracker < mysql.SESSION_TRACK_TRANSACTION_CHARACTERISTICS })
}

// AddTo returns a copy of an OK packet that tells of these changes too.
func (c Changes) AddTo(packet []byte) []byte {
	head, info, later := splitOK(packet[headerSize:])
	var state []byte
	for _, one := range c.Then(later) {
		state = appendField(append(state, one.tracker), one.data)
	}
	payload := bytes.Clone(head)
	status := payload[len(payload)-statusAndWarnings:]
	binary.LittleEndian.PutUint16(status, binary.LittleEndian.Uint16(status)|mysql.SERVER_SESSION_STATE_CHANGED)
	return AppendPacket(nil, packet[headerSize-1], appendField(appendField(payload, info), state))
}

// AddToReply is AddTo for the first OK of the reply to a statement. If there is none, the changes are left.
func (c Changes) AddToReply(caps Capabilities, packets []byte) (amended []byte, left Changes) {
	response := Expect(mysql.COM_QUERY, caps)
	for start, end := 0, 0; end < len(packets); start = end {
		size := payloadSize(packets[start:])
		end = start + headerSize + size
		if _, err := response.Feed(Packet{Size: size, Head: packets[start+headerSize : end]}); err != nil {
			break
		}
		if response.AtOK() {
			return slices.Concat(packets[:start], c.AddTo(packets[start:end]), packets[end:]), nil
		}
	}
	return packets, c
}
