package backend

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pires/go-proxyproto"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/net/socket"
	"github.com/hotrow/hotrow/internal/net/wire"
)

const (
	dialTimeout  = 5 * time.Second
	loginTimeout = 2 * dialTimeout
)

var (
	errCleartext = accountError{errors.New("the server asks for the password in clear text, which hotrow sends only over TLS; turn TLS on in the server")}
	errNoAnswer  = errors.New("no answer")
	errCutShort  = errors.New("the server closed the connection or stopped answering during the login")

	switchToCleartext = append([]byte{mysql.EOF_HEADER}, mysql.AUTH_CLEAR_PASSWORD...)
)

// Dial opens a socket to the server. The simulation replaces it.
var Dial = func(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, mysql.GetNetProto(address), address)
	if err != nil {
		return nil, err
	}
	return socket.Quick(conn), nil
}

// attempt is one login.
type attempt struct {
	*target
	address string
	timeout time.Duration // also of each exchange afterwards
	// announce sends a PROXY header, as for a client at hotrow's own address.
	announce bool
	site     *site // learns the server's variables from it; may be nil
}

func (a attempt) connect(wanted context.Context) (conn *Conn, err error) {
	password, err := a.config.CurrentPassword()
	if err != nil {
		return nil, a.failed(accountError{err})
	}
	ctx, cancel := context.WithTimeout(wanted, a.timeout)
	defer cancel()
	err = a.gates[a.address].pass(password, func() (err error) {
		conn, err = a.open(ctx, password)
		return err
	})
	if err == nil {
		err = unlessLate(ctx, conn.socket, conn.configure)
	}
	if err == nil && a.site != nil {
		err = unlessLate(ctx, conn.socket, func() error { return a.site.learnEnvironment(conn) })
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("%w within %s", errNoAnswer, a.timeout)
	}
	if err != nil {
		return nil, a.failed(err)
	}
	return conn, nil
}

func (a attempt) open(ctx context.Context, password string) (conn *Conn, err error) {
	server, err := Dial(ctx, a.address)
	if err != nil {
		return nil, err
	}
	// The client library cannot use TLS only where it is offered, so look first.
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = server.SetDeadline(time.Now())
		close(interrupted)
	})
	first, err := wire.ReadPacket(server)
	if !stop() {
		<-interrupted
	}
	if isTimeout(err) {
		AbandonLogin(server)
		return nil, errNoAnswer
	}
	if err != nil {
		_ = server.Close()
		return nil, fmt.Errorf("reading the greeting: %w", err)
	}
	err = unlessLate(ctx, server, func() (err error) {
		conn, err = a.login(server, first, password)
		return err
	})
	return conn, err
}

// unlessLate closes the socket if step fails, or ctx ends first.
func unlessLate(ctx context.Context, server net.Conn, step func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = server.Close() })
	err := step()
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		_ = server.Close()
	}
	return err
}

func isTimeout(err error) bool {
	return errors.Is(err, errNoAnswer) || errors.Is(err, os.ErrDeadlineExceeded)
}

func (a attempt) failed(cause error) error {
	if refusesAccount(ErrorCode(cause)) {
		cause = accountError{cause}
	}
	return fmt.Errorf("logging in to %s as %q: %w", a.address, a.config.User, cause)
}

func (a attempt) login(server net.Conn, first wire.Packet, password string) (*Conn, error) {
	greeting, _ := wire.ParseGreeting(first.Head, 0) // the library reports a bad one
	if a.announce && greeting.MariaDB {
		if err := Announce(server, server.LocalAddr(), server.RemoteAddr()); err != nil {
			return nil, err
		}
	}
	network := mysql.GetNetProto(a.address)
	useTLS := a.config.TLS != rules.BackendTLS{} || network == "tcp" && greeting.Capabilities.Has(mysql.CLIENT_SSL)
	watched := &loginSocket{Conn: server, unread: wire.AppendPacket(nil, first.Seq, first.Head), guarding: !useTLS}

	dial := func(context.Context, string, string) (net.Conn, error) { return watched, nil }
	c, err := client.ConnectWithDialer(context.Background(), network, a.address, a.config.User, password, "", dial,
		func(c *client.Conn) error {
			if useTLS {
				c.SetTLSConfig(a.tls)
			}
			c.SetAttributes(map[string]string{"program_name": "hotrow"})
			if !greeting.MariaDB {
				_ = c.SetCapability(mysql.CLIENT_SESSION_TRACK) // one that the library knows
			}
			c.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF)
			c.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
			return c.SetCollation("utf8mb4_general_ci")
		})
	watched.guarding = false
	if watched.refused {
		return nil, errCleartext
	}
	if err != nil {
		return nil, withoutCallNames(err)
	}
	return &Conn{
		MariaDB: greeting.MariaDB, client: c, socket: server, account: a.account, timeout: a.timeout, openedAt: time.Now(), autocommit: true,
	}, nil
}

// withoutCallNames drops the names of its own functions that the client library puts before an error.
func withoutCallNames(err error) error {
	if sent := (*mysql.MyError)(nil); errors.As(err, &sent) {
		return sent
	}
	if errors.Is(err, mysql.ErrBadConn) {
		return errCutShort
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// loginSocket gives the library a greeting that has been read already. While guarding, it keeps
// a request for the password in clear text from the library, which would grant it without TLS.
type loginSocket struct {
	net.Conn
	unread            []byte
	guarding, refused bool
}

func (s *loginSocket) Read(p []byte) (int, error) {
	if len(s.unread) == 0 && s.guarding {
		next, err := wire.ReadPacket(s.Conn)
		if err != nil {
			return 0, err
		}
		s.refused = bytes.HasPrefix(next.Head, switchToCleartext)
		if s.refused {
			declinePassword(s.Conn, wire.Packet{Seq: next.Seq + 1})
			return 0, errCleartext
		}
		s.unread = wire.AppendPacket(nil, next.Seq, next.Head)
	}
	if len(s.unread) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// Announce answers MariaDB's greeting with a PROXY header, after which the login counts as coming from client.
func Announce(server net.Conn, client, reached net.Addr) error {
	_, err := proxyproto.HeaderProxyFromAddrs(2, client, reached).WriteTo(server)
	return err
}
