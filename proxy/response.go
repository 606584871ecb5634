package proxy

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/wire"
)

const (
	maxKeptResponse = 4 << 20 // to a command of hotrow's own
	retypedChunk    = 32 << 10
)

var errResponseTooLarge = fmt.Errorf("the response to one of hotrow's commands is larger than %d bytes", maxKeptResponse)

// exchange is the command in flight and what to do with its response.
type exchange struct {
	response wire.Response

	statement *statement // the client's, if the command runs one
	keep      bool       // the response goes to session.out.kept instead of the client
	retyper   *wire.Retyper
	// pretend means that the client has a transaction that the server has not begun, or has rolled back.
	pretend bool

	// Both run on the response goroutine: before the client has all of the response, and after.
	onEnd, afterward func(*wire.Response)
}

// output is where the server's packets go.
type output struct {
	client  io.Writer
	keeping bool
	kept    []byte
	retyped []byte
}

func (o *output) Write(p []byte) (int, error) {
	if !o.keeping {
		return o.client.Write(p)
	}
	o.kept = append(o.kept, p...)
	return len(p), nil
}

// expect hands the session to the response goroutine. The caller may fill in the exchange
// until it calls dispatch, and must then send the command.
func (s *session) expect(command byte) *exchange {
	s.exchange = exchange{response: wire.Expect(command, s.caps)}
	return &s.exchange
}

func (s *session) dispatch() {
	if s.busy = !s.exchange.response.Done(); s.busy {
		s.awaited.Store(&s.exchange)
	}
}

// await waits for the response in flight, if any, and takes the session back.
func (s *session) await() error {
	if !s.busy {
		return nil
	}
	if err := s.up.Flush(); err != nil {
		return err
	}
	select {
	case <-s.responded:
		s.busy = false
		return nil
	case <-s.gone:
		return errGone
	}
}

func (s *session) startResponses() {
	s.out.client = s.client
	s.down = wire.NewStream(s.backend, &s.out)
	s.dispatch()
	s.responses.Go(func() {
		defer s.hangUp()
		defer s.survivePanic()
		var err error
		for err == nil {
			err = s.relayPacket()
		}
		if !errors.Is(err, io.EOF) {
			s.server.log.Debug("stopped relaying responses", "connection", s.id, "error", err)
		}
	})
}

func (s *session) relayPacket() error {
	p, err := s.down.Next(wire.ResponseHead)
	if err != nil {
		return err
	}
	x := s.awaited.Load()
	switch {
	case x == nil:
		return s.relayLastWords()
	case x.response.Endless():
		return s.down.PassAll()
	case x.pretend:
		x.response.MarkInTransaction(p)
	}
	part, err := x.response.Feed(p)
	if err != nil {
		return err
	}
	if part != wire.Row {
		s.replySeq.Store(uint32(p.Seq + 1))
		s.uploading.Store(part == wire.FileRequest)
	}
	if x.keep || x.retyper != nil {
		err = s.divert(x, part)
	} else {
		err = s.down.Pass()
	}
	if err != nil || !x.response.Done() {
		return err
	}
	return s.endExchange(x)
}

// relayLastWords passes on the error with which the server closes an idle connection. A client
// would take it for the answer to its statement, so no statement may be applied beside it.
func (s *session) relayLastWords() error {
	if s.ending.Store(true); s.answering.Load() {
		return errOutcomeUnknown
	}
	return errors.Join(s.down.Pass(), s.down.Flush())
}

// divert takes the next packet out of the relay.
func (s *session) divert(x *exchange, part wire.Part) error {
	out := &s.out
	out.keeping = true
	err := errors.Join(s.down.Pass(), s.down.Flush())
	out.keeping = false
	switch {
	case err != nil:
		return err
	case x.keep && len(out.kept) > maxKeptResponse:
		return errResponseTooLarge
	case x.keep:
		return nil
	}
	if out.retyped, err = x.retyper.Append(out.retyped, out.kept, part); err != nil {
		s.server.log.Error("cannot relay a rewritten read; closing the connection", "connection", s.id, "error", err)
		return err
	}
	if out.kept = out.kept[:0]; len(out.retyped) >= retypedChunk {
		return out.flushRetyped()
	}
	return nil
}

func (o *output) flushRetyped() error {
	for len(o.retyped) > 0 {
		size := min(len(o.retyped), 2*retypedChunk)
		if _, err := o.client.Write(o.retyped[:size]); err != nil {
			return err
		}
		o.retyped = o.retyped[size:]
	}
	o.kept, o.retyped = nil, nil
	return nil
}

// endExchange takes in what the response says before the client can act on it.
func (s *session) endExchange(x *exchange) error {
	s.noteStatus(&x.response)
	if x.statement != nil {
		s.forwarded(x.statement, &x.response)
	}
	if x.onEnd != nil {
		x.onEnd(&x.response)
	}
	s.awaited.Store(nil)
	if err := s.down.Flush(); err != nil {
		return err
	}
	if x.retyper != nil {
		if err := s.out.flushRetyped(); err != nil {
			return err
		}
	}
	if x.afterward != nil {
		x.afterward(&x.response)
	}
	s.responded <- struct{}{}
	return nil
}

func (s *session) noteStatus(response *wire.Response) {
	wasOpen := s.status&mysql.SERVER_STATUS_IN_TRANS != 0
	if response.HasStatus {
		s.status, s.transaction.maybeEnded = response.Status, false
		if t := &s.transaction; t.maybeOpen {
			t.maybeOpen, t.touched = false, t.touched || s.status&mysql.SERVER_STATUS_IN_TRANS != 0
		}
	}
	// An error carries no flags. This one rolls back; after another, open is the safe guess.
	if response.ErrorCode == mysql.ER_LOCK_DEADLOCK && wasOpen {
		s.status &^= mysql.SERVER_STATUS_IN_TRANS
		s.transaction.maybeOpen = true
		s.forgetSettings() // so the server is asked before anything merges
	}
	if code := response.ErrorCode; wasOpen && (code == mysql.ER_LOCK_WAIT_TIMEOUT || code == mysql.ER_CHECKREAD) {
		s.transaction.maybeEnded = true
	}
	if wasOpen && s.status&mysql.SERVER_STATUS_IN_TRANS == 0 {
		s.transactionEnded()
	}
	s.diagnostics.stale = s.diagnostics.stale || response.Warnings || response.ErrorCode != 0
}
