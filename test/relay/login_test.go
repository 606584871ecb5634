package relay

import (
	"bytes"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"net"
	"regexp"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	basicCaps = mysql.CLIENT_LONG_PASSWORD | mysql.CLIENT_PROTOCOL_41 | mysql.CLIENT_TRANSACTIONS |
		mysql.CLIENT_SECURE_CONNECTION | mysql.CLIENT_PLUGIN_AUTH | mysql.CLIENT_CONNECT_WITH_DB |
		mysql.CLIENT_MULTI_RESULTS | mysql.CLIENT_PS_MULTI_RESULTS
	utf8mb4GeneralCI = 45
)

// login is what a client asks for. Flags that the server does not offer are left out.
type login struct {
	user, password, schema string

	caps, extended uint32
	tls            *tls.Config
	eagerTLS       bool // send the TLS request and the ClientHello in one write
}

// greet reads the greeting, or returns the error that came instead.
func (c *client) greet() (failure []byte) {
	c.t.Helper()
	greeting, err := c.receive()
	check(c.t, err)
	if errorCode(greeting) != 0 {
		return greeting
	}
	version, rest, _ := bytes.Cut(greeting, []byte{0})
	c.id = binary.LittleEndian.Uint32(rest)
	c.caps = uint32(binary.LittleEndian.Uint16(rest[13:])) | uint32(binary.LittleEndian.Uint16(rest[18:]))<<16
	c.extended = binary.LittleEndian.Uint32(rest[27:])
	c.scramble = slices.Concat(rest[4:12], rest[31:43])
	c.note("greeting %q %q %q", version, rest[12:27], rest[43:])
	return nil
}

// login returns the packet that ends the exchange.
func (c *client) login(l login) []byte {
	c.t.Helper()
	if failure := c.greet(); failure != nil {
		return failure
	}
	return c.answerGreeting(l)
}

func (c *client) answerGreeting(l login) []byte {
	c.t.Helper()
	fixed := c.negotiate(l)
	if l.tls != nil {
		check(c.t, c.startTLS(fixed, l))
	}
	c.write(c.frame(slices.Concat(fixed, c.credentials(l), []byte(mysql.AUTH_NATIVE_PASSWORD+"\x00"))))
	return c.authenticate(l.password)
}

// negotiate returns the part of a handshake response that is also the TLS request.
func (c *client) negotiate(l login) []byte {
	if l.tls != nil {
		l.caps |= mysql.CLIENT_SSL
	}
	c.caps, c.extended = c.caps&(basicCaps|l.caps), c.extended&l.extended
	return slices.Concat(uint32Field(c.caps), uint32Field(1<<30), []byte{utf8mb4GeneralCI}, make([]byte, 19), uint32Field(c.extended))
}

func (c *client) credentials(l login) []byte {
	proof := proofOfPassword(mysql.AUTH_NATIVE_PASSWORD, c.scramble, l.password)
	return slices.Concat([]byte(l.user+"\x00"), textField(string(proof)), []byte(l.schema+"\x00"))
}

func (c *client) startTLS(request []byte, l login) error {
	c.t.Helper()
	raw := &prefixedConn{Conn: c.conn, prefix: c.frame(request)}
	if !l.eagerTLS {
		c.write(raw.prefix)
		raw.prefix = nil
	}
	secured := tls.Client(raw, l.tls)
	c.conn, c.secure = secured, true
	return secured.Handshake()
}

// prefixedConn sends prefix together with its first write.
type prefixedConn struct {
	net.Conn
	prefix []byte
}

func (c *prefixedConn) Write(p []byte) (int, error) {
	_, err := c.Conn.Write(append(c.prefix, p...))
	c.prefix = nil
	return len(p), err
}

// changeUser returns the packet that ends the exchange.
func (c *client) changeUser(l login, collation uint16) []byte {
	c.t.Helper()
	c.send(command(mysql.COM_CHANGE_USER, c.credentials(l), uint16Field(collation), []byte(mysql.AUTH_NATIVE_PASSWORD+"\x00")))
	return c.authenticate(l.password)
}

// From MariaDB 11.4 on, the OK has a hash of the password, the scramble and the server's certificate.
var certificateProof = regexp.MustCompile("\x01[0-9a-fA-F]{64}")

// authenticate follows the server until it says yes or no. Scrambles stay out of the transcript.
func (c *client) authenticate(password string) []byte {
	c.t.Helper()
	for {
		p, err := c.receive()
		check(c.t, err)
		switch {
		case p[0] == mysql.OK_HEADER || p[0] == mysql.ERR_HEADER:
			c.note("#%d: %q", c.seq-1, certificateProof.ReplaceAll(p, nil))
			return p
		case p[0] == mysql.EOF_HEADER:
			plugin, scramble, _ := bytes.Cut(p[1:], []byte{0})
			c.note("#%d: switch to %s", c.seq-1, plugin)
			c.scramble = scramble[:20]
			c.write(c.frame(proofOfPassword(string(plugin), c.scramble, password)))
		case p[1] == mysql.CACHE_SHA2_FAST_AUTH:
			c.note("fast authentication")
		default:
			c.note("full authentication")
			c.sendPassword(password)
		}
	}
}

func (c *client) sendPassword(password string) {
	c.t.Helper()
	if c.secure {
		c.write(c.frame([]byte(password + "\x00")))
		return
	}
	c.write(c.frame([]byte{2})) // asks for the server's public key
	block, _ := pem.Decode(c.read()[1:])
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	check(c.t, err)
	encrypted, err := mysql.EncryptPassword(password, c.scramble, key.(*rsa.PublicKey))
	check(c.t, err)
	c.write(c.frame(encrypted))
}

func proofOfPassword(plugin string, scramble []byte, password string) []byte {
	if plugin == mysql.AUTH_CACHING_SHA2_PASSWORD {
		return mysql.CalcCachingSha2Password(scramble, []byte(password))
	}
	return mysql.CalcNativePassword(scramble, []byte(password))
}
