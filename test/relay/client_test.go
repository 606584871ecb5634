package relay

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// patience bounds every wait, so that a lost packet fails one test instead of hanging the run.
const patience = 60 * time.Second

// client speaks the protocol by hand and writes down every packet that it gets.
// It shares no code with hotrow, whose faults it would otherwise share.
type client struct {
	t    testing.TB
	conn net.Conn
	seq  byte

	id       uint32
	caps     uint32
	extended uint32 // MariaDB's flags
	scramble []byte
	secure   bool

	proxied    bool
	transcript []string
}

func connect(t testing.TB, address string) *client {
	t.Helper()
	network := "tcp"
	if strings.Contains(address, "/") {
		network = "unix"
	}
	conn, err := net.DialTimeout(network, address, patience)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &client{t: t, conn: conn, secure: network == "unix"}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c *client) has(flag uint32) bool { return c.caps&flag != 0 }

func (c *client) note(format string, args ...any) {
	c.transcript = append(c.transcript, fmt.Sprintf(format, args...))
}

func (c *client) unrecorded(step func()) {
	length := len(c.transcript)
	step()
	c.transcript = c.transcript[:length]
}

// frame splits a payload into packets, numbered from c.seq.
func (c *client) frame(payload []byte) (packets []byte) {
	for {
		size := min(len(payload), mysql.MaxPayloadLen)
		packets = append(append(packets, byte(size), byte(size>>8), byte(size>>16), c.seq), payload[:size]...)
		c.seq++
		if payload = payload[size:]; size < mysql.MaxPayloadLen {
			return packets
		}
	}
}

func (c *client) write(data []byte) {
	c.t.Helper()
	check(c.t, c.conn.SetDeadline(time.Now().Add(patience)))
	_, err := c.conn.Write(data)
	check(c.t, err)
}

// send writes any number of commands at once.
func (c *client) send(commands ...[]byte) {
	c.t.Helper()
	var data []byte
	for _, command := range commands {
		c.seq = 0
		data = append(data, c.frame(command)...)
	}
	c.write(data)
}

// receive reads one payload without writing it down.
func (c *client) receive() (payload []byte, err error) {
	if err := c.conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	for {
		var header [4]byte
		if _, err := io.ReadFull(c.conn, header[:]); err != nil {
			return nil, err
		}
		size, start := int(binary.LittleEndian.Uint32(header[:])&0xffffff), len(payload)
		c.seq, payload = header[3]+1, slices.Grow(payload, size)[:start+size]
		if _, err := io.ReadFull(c.conn, payload[start:]); err != nil || size < mysql.MaxPayloadLen {
			return payload, err
		}
	}
}

func (c *client) read() []byte {
	c.t.Helper()
	payload, err := c.receive()
	if err != nil {
		c.t.Fatalf("%v after\n%s", err, strings.Join(c.transcript[max(0, len(c.transcript)-8):], "\n"))
	}
	if len(payload) > 300 {
		c.note("#%d: %d bytes, CRC %x", c.seq-1, len(payload), crc32.ChecksumIEEE(payload))
	} else {
		c.note("#%d: %q", c.seq-1, payload)
	}
	return payload
}

// readToEnd returns what arrives until the other side closes the connection.
func (c *client) readToEnd() (payloads [][]byte) {
	c.t.Helper()
	for {
		payload, err := c.receive()
		if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // net does not wrap it
			c.t.Fatalf("the connection stays open after %q", payloads)
		} else if err != nil {
			return payloads
		}
		payloads = append(payloads, payload)
	}
}

func errorCode(payload []byte) uint16 {
	if len(payload) < 3 || payload[0] != mysql.ERR_HEADER {
		return 0
	}
	return binary.LittleEndian.Uint16(payload[1:])
}

func command(kind byte, fields ...[]byte) []byte {
	return append([]byte{kind}, bytes.Join(fields, nil)...)
}

func uint16Field(n uint16) []byte { return binary.LittleEndian.AppendUint16(nil, n) }
func uint32Field(n uint32) []byte { return binary.LittleEndian.AppendUint32(nil, n) }
func textField(s string) []byte   { return mysql.PutLengthEncodedString([]byte(s)) }
