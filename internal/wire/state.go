package wire

import "github.com/go-mysql-org/go-mysql/mysql"

const lastGTID = "last_gtid"

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(mysql.AppendLengthEncodedInteger(dst, uint64(len(field))), field...)
}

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
	if t.HasRows || t.ErrorCode != 0 || t.Status&mysql.SERVER_SESSION_STATE_CHANGED == 0 || !t.caps.Has(mysql.CLIENT_SESSION_TRACK) {
		return ""
	}
	ok := cursor{rest: t.payloads[len(t.payloads)-1][1:]}
	ok.lengthEncodedInt()
	ok.lengthEncodedInt()
	ok.bytes(4) // status, warnings
	ok.lengthEncodedBytes()
	for state := (cursor{rest: ok.lengthEncodedBytes()}); len(state.rest) > 0 && !state.short; {
		tracker, change := byte(state.uint(1)), cursor{rest: state.lengthEncodedBytes()}
		if tracker == mysql.SESSION_TRACK_GTIDS && change.uint(1) == 0 ||
			tracker == mysql.SESSION_TRACK_SYSTEM_VARIABLES && string(change.lengthEncodedBytes()) == lastGTID {
			return string(change.lengthEncodedBytes())
		}
	}
	return ""
}
