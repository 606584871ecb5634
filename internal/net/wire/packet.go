package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// ErrMalformed means that a payload ended early or broke the protocol.
var ErrMalformed = errors.New("malformed packet")

// ErrTooLarge means that a login packet was longer than MaxInspected.
var ErrTooLarge = fmt.Errorf("login packet is larger than %d bytes", MaxInspected)

func payloadSize(header []byte) int {
	return int(header[0]) | int(header[1])<<8 | int(header[2])<<16
}

func appendHeader(dst []byte, size int, seq byte) []byte {
	return append(dst, byte(size), byte(size>>8), byte(size>>16), seq)
}

// AppendPacket frames a payload shorter than mysql.MaxPayloadLen.
func AppendPacket(dst []byte, seq byte, payload []byte) []byte {
	return append(appendHeader(dst, len(payload), seq), payload...)
}

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(mysql.AppendLengthEncodedInteger(dst, uint64(len(field))), field...)
}

// ReadPacket reads one packet and not a byte more, because a TLS handshake may follow it.
func ReadPacket(r io.Reader) (Packet, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Packet{}, err
	}
	p := Packet{Seq: header[3], Size: payloadSize(header[:])}
	if p.Size > MaxInspected {
		return p, ErrTooLarge
	}
	p.Head = make([]byte, p.Size)
	_, err := io.ReadFull(r, p.Head)
	return p, err
}

// cursor reads fields off a payload. Past the end it yields zeros and sets short,
// so that a decoder checks once, when it is done.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) bytes(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.rest, c.short = nil, true
		return nil
	}
	field := c.rest[:n:n]
	c.rest = c.rest[n:]
	return field
}

func (c *cursor) uint(size uint64) uint64 {
	var padded [8]byte
	copy(padded[:], c.bytes(size))
	return binary.LittleEndian.Uint64(padded[:])
}

func (c *cursor) lengthEncodedInt() uint64 {
	switch first := c.uint(1); first {
	case 0xfc:
		return c.uint(2)
	case 0xfd:
		return c.uint(3)
	case 0xfe:
		return c.uint(8)
	default:
		return first
	}
}

func (c *cursor) lengthEncodedBytes() []byte { return c.bytes(c.lengthEncodedInt()) }

// text reads up to a zero byte.
func (c *cursor) text() []byte {
	text, _, _ := bytes.Cut(c.rest, []byte{0})
	c.bytes(uint64(len(text) + 1))
	return text
}

// since returns what has been read of an earlier rest.
func (c *cursor) since(rest []byte) []byte { return rest[:len(rest)-len(c.rest)] }

func (c *cursor) err() error {
	if c.short {
		return ErrMalformed
	}
	return nil
}
