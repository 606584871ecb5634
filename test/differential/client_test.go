package differential

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/wire"
	"github.com/hotrow/hotrow/test/harness"
)

// profile is how a client connects.
type profile struct {
	capabilities uint32
	settings     []string
	unusual      bool // hotrow may forward its statements without logging their order
}

var optionalCapabilities = []uint32{
	mysql.CLIENT_FOUND_ROWS, mysql.CLIENT_SESSION_TRACK, mysql.CLIENT_DEPRECATE_EOF, mysql.CLIENT_IGNORE_SPACE,
}

func newProfile(d dice, mariaDB bool) profile {
	p := profile{unusual: d.chance(15)}
	for _, capability := range optionalCapabilities {
		if d.chance(50) {
			p.capabilities |= capability
		}
	}
	p.settings = []string{
		"SET sql_mode = " + pick(d, "DEFAULT", "DEFAULT", "''", "TRADITIONAL", "'ANSI_QUOTES,STRICT_ALL_TABLES'", "NO_BACKSLASH_ESCAPES"),
		"SET time_zone = " + pick(d, "'+00:00'", "'+00:00'", "'+00:00'", "'+05:00'"),
	}
	if !p.unusual {
		return p
	}
	modes := []string{"TIME_TRUNCATE_FRACTIONAL", "ANSI"}
	if mariaDB {
		modes = []string{"TIME_ROUND_FRACTIONAL", "ANSI", "EMPTY_STRING_IS_NULL", "SIMULTANEOUS_ASSIGNMENT", "ORACLE"}
	}
	p.settings = append(p.settings, "SET "+pick(d,
		"sql_mode = "+pick(d, modes...), "sql_mode = "+pick(d, "NO_UNSIGNED_SUBTRACTION", "PAD_CHAR_TO_FULL_LENGTH", "HIGH_NOT_PRECEDENCE"),
		"NAMES "+pick(d, "latin1", "utf8mb3", "ascii", "binary", "gbk", "utf8mb4 COLLATE utf8mb4_bin"),
		pick(d, "sql_safe_updates = 1", "sql_notes = 0", "character_set_connection = latin1",
			"sql_auto_is_null = 1", "character_set_results = NULL", "lc_messages = 'de_DE'", "timestamp = 1000000000")))
	return p
}

// session keeps replies as the bytes that were sent.
type session struct {
	*client.Conn
	prepared map[string]*preparedStatement
}

type preparedStatement struct {
	*client.Stmt
	typesSent bool
}

func (p profile) connect(t *testing.T, to harness.Endpoint) *session {
	conn, err := client.Connect(to.Address, to.Account.User, to.Account.Password, to.Schema, func(c *client.Conn) (err error) {
		c.ReadTimeout = harness.Patience + time.Minute
		c.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
		for _, capability := range optionalCapabilities {
			if p.capabilities&capability == 0 {
				c.UnsetCapability(capability)
			} else if capability != mysql.CLIENT_DEPRECATE_EOF { // which is on, and cannot be set
				err = errors.Join(err, c.SetCapability(capability))
			}
		}
		return errors.Join(err, c.SetCollation("utf8mb4_general_ci"))
	})
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	for _, setting := range p.settings {
		_, err := conn.Execute(setting)
		harness.Must(t, err)
	}
	return &session{conn, map[string]*preparedStatement{}}
}

// answer is all that a client learns from a statement.
type answer struct{ reply, followUp string }

// MySQL raises this error before it clears the warnings, so those of hotrow's question about the settings show.
const impossibleConversion = 3988

func (a answer) isError(code uint16) bool {
	return a.reply[0] == mysql.ERR_HEADER && binary.LittleEndian.Uint16([]byte(a.reply[1:])) == code
}

func (s *session) run(st statement) (a answer, err error) {
	payload := append([]byte{mysql.COM_QUERY}, st.sql...)
	if st.prepared {
		p, err := s.prepare(st)
		if refusal := new(mysql.MyError); errors.As(err, &refusal) {
			return answer{reply: "on prepare: " + refusal.Error()}, nil
		} else if err != nil {
			return a, err
		}
		if payload = p.execute(st.arguments); !st.keep {
			delete(s.prepared, st.signature())
			defer p.Close()
		}
	}
	s.ResetSequence()
	if err := s.WritePacket(wire.AppendPacket(nil, 0, payload)); err != nil {
		return a, err
	}
	reply, err := s.ReadPacket()
	if a.reply = string(reply); err != nil || st.followUp == "" || a.isError(impossibleConversion) {
		return a, err
	}
	result, err := s.Execute(st.followUp)
	if err == nil {
		a.followUp = fmt.Sprintf("%q", result.RowDatas)
	}
	return a, err
}

// signature keeps executions with different types apart. MySQL carries a type over
// from one execution to the next until it prepares the statement anew, which it may do at any time.
func (s statement) signature() string {
	signature := []byte(s.sql)
	for _, a := range s.arguments {
		signature = append(signature, a.fieldType[:]...)
	}
	return string(signature)
}

func (s *session) prepare(st statement) (*preparedStatement, error) {
	if s.prepared[st.signature()] == nil {
		stmt, err := s.Prepare(st.sql)
		if err != nil {
			return nil, err
		}
		s.prepared[st.signature()] = &preparedStatement{Stmt: stmt}
	}
	return s.prepared[st.signature()], nil
}

// execute sends types only once, as the C library does.
func (p *preparedStatement) execute(arguments []argument) []byte {
	payload := append(binary.LittleEndian.AppendUint32([]byte{mysql.COM_STMT_EXECUTE}, p.ID), 0, 1, 0, 0, 0)
	if len(arguments) == 0 {
		return payload
	}
	var types, fields []byte
	nulls := make([]byte, (len(arguments)+7)/8)
	for i, a := range arguments {
		if types, fields = append(types, a.fieldType[:]...), append(fields, a.field...); a.field == nil {
			nulls[i/8] |= 1 << (i % 8)
		}
	}
	if p.typesSent {
		return slices.Concat(payload, nulls, []byte{0}, fields)
	}
	p.typesSent = true
	return slices.Concat(payload, nulls, []byte{1}, types, fields)
}
