package proxy

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/catalog"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/wire"
)

// session is one client and its own connection to the server.
//
// Two goroutines serve it, so that either side's hanging up is noticed at once: one reads the
// client's commands (this file), the other the server's responses (response.go). Only one
// command is ever in flight, and the session's state goes with it: it belongs to the response
// goroutine from expect until the response ends, and otherwise to the command goroutine.
type session struct {
	server *Server
	socket net.Conn // the client's, under any TLS

	// Fixed once the login has begun.
	client, backend     net.Conn
	up, down            *wire.Stream
	caps                wire.Capabilities
	id                  uint32
	mariaDB, compressed bool

	// Shared by the goroutines.
	awaited     atomic.Pointer[exchange]
	uploading   atomic.Bool   // the client is sending a file
	replySeq    atomic.Uint32 // the number that the server expects next
	loggedIn    atomic.Bool
	answering   atomic.Bool // a statement is in hand, which hotrow may apply by itself
	ending      atomic.Bool // set before the client can learn that its connection has failed
	responded   chan struct{}
	interrupted chan struct{} // by KILL QUERY
	gone        chan struct{} // closed by hangUp
	hangUpOnce  sync.Once
	toServer    atomic.Pointer[net.Conn] // the server's socket, under any TLS
	responses   sync.WaitGroup

	busy bool // an exchange has not been awaited yet; the command goroutine's own

	// The state that goes with the command in flight.
	exchange        exchange
	statement       statement
	out             output
	status          uint16 // the server's last status flags
	multiStatements bool
	settings        settings
	dialect         *dialect
	proofs          proofs
	diagnostics     diagnostics
	prepared        preparedStatements
	transaction     transaction
	hot             *hotUpdate
	behind          behindSession
	buckets         bucketSession
	holds           holdSession
	reach           *catalog.Reach // of the statement in hand, once it is asked for
	dynamic         catalog.Dynamics
	giveUpAt        time.Time // of the statement in hand, once it waits
	observed        observedSession
	spokeAt         time.Time // no later than the last command to the server
	answer          []byte
}

var errGone = errors.New("the connection is closed")

func newSession(server *Server, client net.Conn) *session {
	s := &session{
		server: server, socket: client, client: client, dialect: &dialect{},
		responded: make(chan struct{}, 1), interrupted: make(chan struct{}, 1), gone: make(chan struct{}),
	}
	s.settings.Repertoire = schema.Unicode
	return s
}

func (s *session) run() {
	defer s.close()
	defer s.survivePanic()
	err := s.connect()
	if err == nil {
		err = s.authenticate()
	}
	for err == nil {
		err = s.nextCommand()
	}
	if errors.Is(err, errOutcomeUnknown) {
		s.hangUp() // the server's last words are an error, which would read as "not applied"
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, errGone) && !errors.Is(err, net.ErrClosed) {
		s.server.log.Debug("connection ended", "connection", s.id, "error", err)
	}
}

func (s *session) nextCommand() error {
	p, err := s.up.Next(wire.MaxInspected)
	if errors.Is(err, os.ErrDeadlineExceeded) && s.server.stopping.Load() {
		return s.leaveWhenIdle()
	}
	if err != nil {
		return err
	}
	if s.awaited.Load() != nil && (p.Seq != 0 || s.uploading.Load()) {
		return s.passContinuation(p)
	}
	if err := s.await(); err != nil {
		return err
	}
	if p.Seq != 0 {
		return s.rejectOutOfOrder()
	}
	if err := s.command(p); err != nil || !s.server.stopping.Load() {
		return err
	}
	s.wake()
	return nil
}

// passContinuation forwards the client's part in a response: a file, or steps of a change of user.
func (s *session) passContinuation(p wire.Packet) error {
	if p.Size == 0 {
		s.uploading.Store(false)
	}
	if !s.compressed {
		return s.up.Pass()
	}
	// Inside compressed frames clients number packets as they like, but the server's leg is plain.
	seq := s.replySeq.Load()
	next, err := s.up.PassAs(byte(seq))
	s.replySeq.CompareAndSwap(seq, uint32(next))
	return err
}

func (s *session) rejectOutOfOrder() error {
	defer s.hangUp() // before the server, whose input ends here, adds an error of its own
	_, err := s.out.client.Write(wire.AppendError(nil, 1, mysql.NewDefaultError(mysql.ER_NET_PACKETS_OUT_OF_ORDER)))
	return errors.Join(wire.ErrMalformed, err)
}

// wake has the command goroutine stop waiting for the client, and see that the proxy is stopping.
// A login is left to finish, since the server counts a broken one toward max_connect_errors.
func (s *session) wake() {
	if s.loggedIn.Load() {
		_ = s.socket.SetReadDeadline(time.Now())
	}
}

func (s *session) leaveWhenIdle() error {
	const lookAgain = 20 * time.Millisecond
	if s.awaited.Load() != nil { // not awaited here, since the response may need the client
		return s.socket.SetReadDeadline(time.Now().Add(lookAgain))
	}
	if err := s.await(); err != nil {
		return err
	}
	if s.inTransaction() {
		return s.socket.SetReadDeadline(time.Now().Add(lookAgain))
	}
	return errors.Join(errGone, s.send(wire.AppendCommand(nil, mysql.COM_QUIT, "", s.caps)))
}

// hangUp ends the session from any goroutine.
func (s *session) hangUp() {
	s.hangUpOnce.Do(func() {
		s.ending.Store(true)
		close(s.gone)
		_ = s.socket.Close()
	})
	if socket := s.toServer.Load(); socket != nil {
		_ = (*socket).Close()
	}
}

func (s *session) close() {
	if s.down != nil {
		s.finishResponses()
	}
	s.hangUp()
	s.responses.Wait()
	s.statement.leaveRow(false)
	s.transaction.forget()
	s.closeBehind()
	s.closeBuckets()
	s.holds.close()
}

// finishResponses passes on the client's end of input, and gives it the server's last words.
func (s *session) finishResponses() {
	if half, ok := s.backend.(interface{ CloseWrite() error }); ok && s.up.Flush() == nil && half.CloseWrite() == nil {
		<-s.gone
	}
}

// survivePanic keeps a fault in one session from ending the others.
func (s *session) survivePanic() {
	if cause := recover(); cause != nil {
		s.server.log.Error("internal error; closing the connection", "connection", s.id, "panic", cause, "stack", string(debug.Stack()))
		s.hangUp()
	}
}
