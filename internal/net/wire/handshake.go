package wire

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Capabilities are the protocol's 32 flags, with MariaDB's extended flags above them.
type Capabilities uint64

const (
	mariaDBProgress      = 1 << 32
	mariaDBBulk          = 1 << 34
	mariaDBExtendedTypes = 1 << 35
	mariaDBBulkResults   = 1 << 37

	// CacheMetadata has MariaDB leave out the column definitions that it takes a client to have.
	CacheMetadata Capabilities = 1 << 36

	// followed is every flag whose effect on the protocol is known here.
	followed Capabilities = 1<<32 - 1 | mariaDBProgress | mariaDBBulk | mariaDBExtendedTypes |
		CacheMetadata | mariaDBBulkResults

	compression = mysql.CLIENT_COMPRESS | mysql.CLIENT_ZSTD_COMPRESSION_ALGORITHM

	loginFixedSize = 32
)

// Has reports whether any of the given mysql.CLIENT_ flags is set.
func (c Capabilities) Has(flags uint32) bool { return uint32(c)&flags != 0 }

// OfReplies leaves out the flags that bear only on the login or end at hotrow.
func (c Capabilities) OfReplies() Capabilities {
	return c &^ Capabilities(compression|mysql.CLIENT_CONNECT_WITH_DB|mysql.CLIENT_CONNECT_ATTRS|mysql.CLIENT_MULTI_STATEMENTS)
}

// Greeting is the server's first packet.
type Greeting struct {
	ConnectionID uint32
	Capabilities Capabilities
	MariaDB      bool
}

// ParseGreeting decodes a greeting and clears, in place, the flags that hotrow cannot follow and those of MariaDB's that are withheld.
func ParseGreeting(payload []byte, withheld Capabilities) (Greeting, error) {
	c := cursor{rest: payload}
	if c.uint(1) != uint64(mysql.ClassicProtocolVersion) {
		return Greeting{}, ErrMalformed
	}
	version := c.text()
	g := Greeting{ConnectionID: uint32(c.uint(4)), MariaDB: bytes.Contains(version, []byte("MariaDB"))}
	c.bytes(9) // scramble, filler
	low := c.uint(2)
	c.bytes(3) // collation, status
	g.Capabilities = Capabilities(low | c.uint(2)<<16)
	c.bytes(7) // scramble length, reserved
	extended := c.bytes(4)
	if c.short {
		return Greeting{}, ErrMalformed
	}
	g.Capabilities = withExtended(g.Capabilities, extended, withheld)
	return g, nil
}

// ParseLogin returns the flags of a TLS request or handshake response. It clears, in place,
// those that ParseGreeting does, and compression, which ends at hotrow.
func ParseLogin(payload []byte, withheld Capabilities) (Capabilities, error) {
	if len(payload) < loginFixedSize {
		return 0, ErrMalformed
	}
	flags := binary.LittleEndian.Uint32(payload)
	if flags&mysql.CLIENT_PROTOCOL_41 == 0 {
		return 0, ErrMalformed
	}
	binary.LittleEndian.PutUint32(payload, flags&^compression)
	return withExtended(Capabilities(flags), payload[loginFixedSize-4:loginFixedSize], withheld), nil
}

// LoginSchema returns the default schema that a handshake response asks for, or "".
func LoginSchema(payload []byte, caps Capabilities) string {
	c := cursor{rest: payload}
	return string(c.loginSchema(caps))
}

// loginSchema reads a handshake response as far as the name of the plugin.
func (c *cursor) loginSchema(caps Capabilities) []byte {
	c.bytes(loginFixedSize)
	c.skipCredentials(caps)
	if !caps.Has(mysql.CLIENT_CONNECT_WITH_DB) {
		return nil
	}
	return c.text()
}

func (c *cursor) skipCredentials(caps Capabilities) {
	c.text() // user
	switch {
	case caps.Has(mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA):
		c.lengthEncodedBytes()
	case caps.Has(mysql.CLIENT_SECURE_CONNECTION):
		c.bytes(c.uint(1))
	default:
		c.text()
	}
}

// withExtended adds MariaDB's flags, whose presence it signals by clearing the lowest flag.
func withExtended(c Capabilities, field []byte, withheld Capabilities) Capabilities {
	if c.Has(mysql.CLIENT_LONG_PASSWORD) {
		return c
	}
	c = (c | Capabilities(binary.LittleEndian.Uint32(field))<<32) & followed &^ withheld
	binary.LittleEndian.PutUint32(field, uint32(c>>32))
	return c
}

// PasswordlessLogin is a handshake response that offers user and no password.
func PasswordlessLogin(user string) []byte {
	const flags = mysql.CLIENT_LONG_PASSWORD | mysql.CLIENT_PROTOCOL_41 |
		mysql.CLIENT_SECURE_CONNECTION | mysql.CLIENT_PLUGIN_AUTH
	payload := make([]byte, loginFixedSize)
	binary.LittleEndian.PutUint32(payload, flags)
	payload[8] = 45 // utf8mb4_general_ci, which every supported server has
	return slices.Concat(payload, []byte(user+"\x00\x00"+mysql.AUTH_NATIVE_PASSWORD+"\x00"))
}
