package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/server/backend"
)

const loginTimeout = 30 * time.Second

// Target is a server or a proxy, and how to log in to it.
type Target struct {
	Address, User, Password, Schema string
	TLS                             *tls.Config // nil: none
	MultiStatements                 bool
}

// Session is one connection. It skips database/sql, since it may share its cores with what it measures.
type Session struct {
	conn   *client.Conn
	socket net.Conn
	sent   int64
}

// Connect logs in.
func (t Target) Connect(ctx context.Context) (*Session, error) {
	socket, err := backend.Dial(ctx, t.Address)
	if err != nil {
		return nil, err
	}
	s := &Session{socket: socket}
	defer time.AfterFunc(loginTimeout, s.Close).Stop()
	dial := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	s.conn, err = client.ConnectWithDialer(ctx, mysql.GetNetProto(t.Address), t.Address, t.User, t.Password, t.Schema, dial,
		func(c *client.Conn) error {
			c.SetTLSConfig(t.TLS)
			err := c.SetCollation("utf8mb4_general_ci")
			if t.MultiStatements {
				err = errors.Join(err, c.SetCapability(mysql.CLIENT_MULTI_STATEMENTS), c.SetCapability(mysql.CLIENT_MULTI_RESULTS))
			}
			return err
		})
	if err != nil {
		return nil, fmt.Errorf("logging in to %s as %q: %w", t.Address, t.User, err)
	}
	return s, nil
}

// Run logs in, runs statements and disconnects.
func (t Target) Run(ctx context.Context, statements ...string) error {
	s, err := t.Connect(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	_, err = s.exec(statements...)
	return err
}

// Number logs in, runs a query whose answer is one integer, and disconnects.
func (t Target) Number(ctx context.Context, query string) (int64, error) {
	s, err := t.Connect(ctx)
	if err != nil {
		return 0, err
	}
	defer s.Close()
	return s.number(query)
}

// Close disconnects.
func (s *Session) Close() { _ = s.socket.Close() }

// Sent counts the statements so far.
func (s *Session) Sent() int64 { return s.sent }

// InTransaction is what the last reply said.
func (s *Session) InTransaction() bool { return s.conn.IsInTransaction() }

// Execute runs one statement. With arguments, it prepares the statement first and closes it after.
func (s *Session) Execute(statement string, arguments ...any) (*mysql.Result, error) {
	s.sent++
	result, err := s.conn.Execute(statement, arguments...)
	if err != nil {
		return nil, fmt.Errorf("%.100s: %w", statement, err)
	}
	return result, nil
}

// ExecuteAll sends statements in one query, and shows each result that has rows.
func (s *Session) ExecuteAll(statements string, show func(*mysql.Result)) (failure error) {
	_, err := s.conn.ExecuteMultiple(statements, func(r *mysql.Result, err error) {
		s.sent++
		failure = cmp.Or(failure, err)
		if err == nil && r.HasResultset() && r.RowNumber() > 0 {
			show(r)
		}
	})
	if err = cmp.Or(err, failure); err != nil {
		return fmt.Errorf("%.100s: %w", statements, err)
	}
	return nil
}

// Recover rolls back after a deadlock or a lock timeout, and returns ErrRetry in its place.
func (s *Session) Recover(err error) error {
	if err == nil {
		return nil
	}
	if code := backend.ErrorCode(err); code == mysql.ER_LOCK_DEADLOCK || code == mysql.ER_LOCK_WAIT_TIMEOUT {
		return cmp.Or(s.conn.Rollback(), ErrRetry)
	}
	return err
}

// exec returns the rows that the first statement to change any changed.
func (s *Session) exec(statements ...string) (changed int64, err error) {
	for _, statement := range statements {
		rows, err := affected(s.Execute(statement))
		if err != nil {
			return 0, err
		}
		changed = cmp.Or(changed, rows)
	}
	return changed, nil
}

func affected(result *mysql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	defer result.Close()
	return int64(result.AffectedRows), nil
}

func (s *Session) number(query string) (int64, error) {
	result, err := s.Execute(query)
	if err != nil {
		return 0, err
	}
	defer result.Close()
	if result.Resultset == nil || result.RowNumber() != 1 {
		return 0, errors.New(query + ": the answer is not one row")
	}
	return result.GetInt(0, 0)
}

// loadClient runs one Load on one Session.
type loadClient struct {
	*Session
	load   *Load
	random *rand.Rand
	zipf   *rand.Zipf // nil without skew
}

// Clients returns the connect function that Measure needs.
func (l *Load) Clients(ctx context.Context, target Target) func() (Client, error) {
	var seed uint64
	return func() (Client, error) {
		session, err := target.Connect(ctx)
		if err != nil {
			return nil, err
		}
		seed++
		random := rand.New(rand.NewPCG(seed, 0))
		return &loadClient{session, l, random, rand.NewZipf(random, l.skew, 1, uint64(l.rows-1))}, nil
	}
}

func (c *loadClient) Operate() (int64, error) {
	units, err := c.load.operate(c)
	return units, c.Recover(err)
}

func (c *loadClient) row() string {
	if c.zipf != nil {
		return strconv.FormatUint(1+c.zipf.Uint64(), 10)
	}
	return strconv.Itoa(1 + c.random.IntN(c.load.rows))
}
