package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/wire"
)

const (
	refusalTimeout = time.Second
	abortedUser    = "hotrow_aborted_login"
	packetHeader   = 4
)

var errRefused = errors.New("the server refused the connection")

// connect relays the greeting and the client's answer to it, with TLS on both legs or on neither.
func (s *session) connect() error {
	deadline := time.Now().Add(s.server.config.Limits.HandshakeTimeout)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	socket, err := backend.Dial(ctx, s.server.config.Backend.Address)
	if err != nil {
		return s.unreachable(err)
	}
	s.backend = socket
	s.toServer.Store(&socket)
	if err := errors.Join(s.backend.SetDeadline(deadline), s.client.SetDeadline(deadline)); err != nil {
		return err
	}
	offered, err := s.relayGreeting()
	if err != nil {
		return err
	}
	login, err := s.readLogin(offered)
	if err != nil {
		return err
	}
	s.settings.schema = []byte(wire.LoginSchema(login.Head, s.caps))
	s.multiStatements = s.caps.Has(mysql.CLIENT_MULTI_STATEMENTS)
	return writePacket(s.backend, login)
}

func (s *session) relayGreeting() (wire.Capabilities, error) {
	p, err := wire.ReadPacket(s.backend)
	if err != nil {
		return 0, s.unreachable(err)
	}
	if len(p.Head) > 0 && p.Head[0] == mysql.ERR_HEADER {
		return 0, errors.Join(errRefused, writePacket(s.client, p))
	}
	greeting, err := wire.ParseGreeting(p.Head)
	if err != nil {
		return 0, s.unreachable(fmt.Errorf("its greeting: %w", err))
	}
	s.id, s.mariaDB = greeting.ConnectionID, greeting.MariaDB
	s.server.identify(s, s.id)
	if err := writePacket(s.client, p); err != nil {
		return 0, s.abortLogin(err)
	}
	return greeting.Capabilities, nil
}

func (s *session) readLogin(offered wire.Capabilities) (wire.Packet, error) {
	login, asked, err := s.readLoginPacket()
	if err != nil {
		return login, s.abortLogin(err)
	}
	s.caps = asked & offered
	if !asked.Has(mysql.CLIENT_SSL) {
		return login, nil
	}
	if !offered.Has(mysql.CLIENT_SSL) {
		s.refuseLogin(login, "Bad handshake: the server does not offer TLS")
		return login, s.abortLogin(wire.ErrMalformed)
	}
	// The client's leg goes first, so that a client who gives up leaves the server's leg able to abort.
	request, set := login, s.server.rules.Load()
	s.client = tls.Server(s.client, set.clientTLS)
	if login, asked, err = s.readLoginPacket(); err != nil {
		return login, s.abortLogin(err)
	}
	s.caps = asked & offered
	if err = writePacket(s.backend, request); err == nil {
		secured := tls.Client(s.backend, set.backendTLS)
		s.backend, err = secured, secured.Handshake()
	}
	if err != nil {
		s.server.log.Error("cannot start TLS with the server", "error", err)
		s.refuseLogin(login, "hotrow cannot start TLS with the server: "+err.Error())
	}
	return login, err
}

func (s *session) readLoginPacket() (wire.Packet, wire.Capabilities, error) {
	var asked wire.Capabilities
	p, err := wire.ReadPacket(s.client)
	if err == nil {
		asked, err = wire.ParseLogin(p.Head)
	}
	if errors.Is(err, wire.ErrMalformed) || errors.Is(err, wire.ErrTooLarge) {
		s.refuseLogin(p, "Bad handshake")
	}
	return p, asked, err
}

// abortLogin ends the server's handshake with a failed login. An unfinished one would count
// toward max_connect_errors, which blocks hotrow's host for every client.
func (s *session) abortLogin(cause error) error {
	_ = s.backend.SetDeadline(time.Now().Add(refusalTimeout))
	answer := wire.Packet{Seq: 1, Head: wire.PasswordlessLogin(abortedUser)}
	for range 3 { // the server may switch plugins first; any of them takes an empty password
		if writePacket(s.backend, answer) != nil {
			break
		}
		p, err := wire.ReadPacket(s.backend)
		if err != nil || len(p.Head) == 0 || p.Head[0] == mysql.ERR_HEADER || p.Head[0] == mysql.OK_HEADER {
			break
		}
		answer = wire.Packet{Seq: p.Seq + 1}
	}
	return cause
}

// authenticate relays the client's side of the login exchange, up to its first command.
// The server's side is a response like any other.
func (s *session) authenticate() error {
	client := bufio.NewReaderSize(s.client, packetHeader)
	compressed := wire.NewCompressed(readWriter{client, s.client}, s.caps)
	s.up = wire.NewStream(client, s.backend)
	if s.compressed = compressed != nil; s.compressed {
		s.up = wire.NewStream(compressed, s.backend)
	}
	s.expect(mysql.COM_CHANGE_USER).afterward = func(response *wire.Response) {
		if response.ErrorCode != 0 {
			s.hangUp()
			return
		}
		if s.compressed {
			s.out.client = compressed
		}
		_ = errors.Join(s.client.SetDeadline(time.Time{}), s.backend.SetDeadline(time.Time{}))
		if s.loggedIn.Store(true); s.server.stopping.Load() {
			s.wake()
		}
	}
	s.startResponses()
	for {
		// Compressed or not, a command starts with sequence number 0, and no login packet does.
		header, err := client.Peek(packetHeader)
		if errors.Is(err, os.ErrDeadlineExceeded) && s.loggedIn.Load() {
			return nil // woken to stop: nextCommand takes leave of the server, which would otherwise send an error
		}
		if err != nil || header[packetHeader-1] == 0 {
			return err
		}
		p, err := wire.ReadPacket(client)
		if err != nil {
			return err
		}
		if s.awaited.Load() == nil {
			return wire.ErrMalformed // the login is over, so this would be a command that hotrow never saw
		}
		if err := writePacket(s.backend, p); err != nil {
			return err
		}
	}
}

type readWriter struct {
	*bufio.Reader
	to net.Conn
}

func (rw readWriter) Write(p []byte) (int, error) { return rw.to.Write(p) }

func (s *session) unreachable(cause error) error {
	s.server.log.Warn("cannot reach the server for a client", "error", cause)
	s.refuse(mysql.ER_SERVER_SHUTDOWN, "hotrow cannot reach the server: "+cause.Error())
	return cause
}

// refuse sends an error in place of a greeting.
func (s *session) refuse(code uint16, message string) {
	_ = s.client.SetDeadline(time.Now().Add(refusalTimeout))
	_, _ = s.client.Write(wire.AppendError(nil, 0, &mysql.MyError{Code: code, Message: message}))
}

func (s *session) refuseLogin(login wire.Packet, message string) {
	_, _ = s.client.Write(wire.AppendError(nil, login.Seq+1, mysql.NewError(mysql.ER_HANDSHAKE_ERROR, message)))
}

func writePacket(to net.Conn, p wire.Packet) error {
	_, err := to.Write(wire.AppendPacket(nil, p.Seq, p.Head))
	return err
}
