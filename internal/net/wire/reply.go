package wire

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// OK is a successful reply without rows.
type OK struct {
	AffectedRows uint64
	InsertID     uint64
	Status       uint16
	Warnings     uint16
	Info         string
	// Transaction is a change of its state, in the letters of session_track_transaction_info.
	Transaction string
	// GTID names its commit as MySQL's session_track_gtids does, and LastGTID as MariaDB's tracked variable does.
	GTID, LastGTID string
}

// Changed reports whether the statement may have changed a row. With CLIENT_FOUND_ROWS, the count alone does not tell.
func (ok OK) Changed() bool { return ok.AffectedRows > 0 && !strings.Contains(ok.Info, "Changed: 0 ") }

// Keeps reports whether it bears out the answer that an update was given before it ran.
func (ok OK) Keeps(promised OK) bool {
	return ok.Changed() && ok.AffectedRows == promised.AffectedRows && ok.InsertID == promised.InsertID && ok.Warnings <= promised.Warnings
}

// Matched is the rows that an UPDATE has found, or -1 for any other statement.
func (ok OK) Matched() int64 {
	text, isUpdate := strings.CutPrefix(ok.Info, "Rows matched: ")
	if !isUpdate {
		return -1
	}
	digits, _, _ := strings.Cut(text, " ")
	matched, _ := strconv.ParseInt(digits, 10, 64)
	return matched
}

// Append frames the reply.
func (ok OK) Append(dst []byte, seq byte) []byte {
	start := len(dst)
	dst = append(appendHeader(dst, 0, seq), mysql.OK_HEADER)
	dst = mysql.AppendLengthEncodedInteger(dst, ok.AffectedRows)
	dst = mysql.AppendLengthEncodedInteger(dst, ok.InsertID)
	state := ok.changeOfState()
	if state != nil {
		ok.Status |= mysql.SERVER_SESSION_STATE_CHANGED
	}
	dst = binary.LittleEndian.AppendUint16(dst, ok.Status)
	dst = binary.LittleEndian.AppendUint16(dst, ok.Warnings)
	if ok.Info != "" || state != nil {
		dst = appendField(dst, ok.Info)
	}
	if state != nil {
		dst = appendField(dst, state)
	}
	appendHeader(dst[:start], len(dst)-start-headerSize, seq)
	return dst
}

// AppendError frames an error. In place of a greeting, an error has no SQLSTATE: leave it empty.
func AppendError(dst []byte, seq byte, e *mysql.MyError) []byte {
	payload := binary.LittleEndian.AppendUint16([]byte{mysql.ERR_HEADER}, e.Code)
	if e.State != "" {
		payload = append(payload, "#"+e.State...)
	}
	return AppendPacket(dst, seq, append(payload, e.Message...))
}

// AppendCommand frames a command whose only argument is text.
func AppendCommand(dst []byte, command byte, text string, caps Capabilities) []byte {
	payload := []byte{command}
	if command == mysql.COM_QUERY && caps.Has(mysql.CLIENT_QUERY_ATTRIBUTES) {
		payload = append(payload, 0, 1) // no attributes, in one set
	}
	return AppendPacket(dst, 0, append(payload, text...))
}

// AppendExecute appends a COM_STMT_EXECUTE of a statement without parameters.
func AppendExecute(dst []byte, statementID uint32) []byte {
	const noCursor, once = 0, 1
	return AppendPacket(dst, 0, append(binary.LittleEndian.AppendUint32([]byte{mysql.COM_STMT_EXECUTE}, statementID), noCursor, once, 0, 0, 0))
}

// AppendClose frames a COM_STMT_CLOSE.
func AppendClose(dst []byte, statementID uint32) []byte {
	return AppendPacket(dst, 0, binary.LittleEndian.AppendUint32([]byte{mysql.COM_STMT_CLOSE}, statementID))
}

// AppendReset frames a COM_STMT_RESET.
func AppendReset(dst []byte, statementID uint32) []byte {
	return AppendPacket(dst, 0, binary.LittleEndian.AppendUint32([]byte{mysql.COM_STMT_RESET}, statementID))
}
