package harness

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// Endpoint is somewhere to log in: the server or a proxy. Copy it to change a field.
type Endpoint struct {
	Address string // host:port, or a Unix socket path
	Account Account
	Schema  string

	t testing.TB
}

// As is the same endpoint under another account.
func (e Endpoint) As(account Account) Endpoint {
	e.Account = account
	return e
}

// DSN is a go-sql-driver DSN with options such as "clientFoundRows=true".
// Arguments are server-prepared unless "interpolateParams=true" is among them.
func (e Endpoint) DSN(options ...string) string {
	network := "tcp"
	if strings.Contains(e.Address, "/") {
		network = "unix"
	}
	return fmt.Sprintf("%s:%s@%s(%s)/%s?%s",
		e.Account.User, e.Account.Password, network, e.Address, e.Schema, strings.Join(options, "&"))
}

// DB is a pool of connections.
type DB struct {
	*sql.DB
	Queries
}

// DB opens a pool, which is closed when the test ends.
func (e Endpoint) DB(options ...string) *DB {
	e.t.Helper()
	db, err := sql.Open("mysql", e.DSN(options...))
	Must(e.t, err)
	db.SetMaxIdleConns(1024)
	e.t.Cleanup(func() { _ = db.Close() })
	return &DB{db, Queries{e.t, db}}
}

// Conn is one connection, which is never replaced unseen.
type Conn struct {
	*sql.Conn
	Queries
}

// Conn logs in. Close, or the end of the test, disconnects.
func (e Endpoint) Conn(options ...string) *Conn {
	e.t.Helper()
	db := e.DB(options...)
	db.SetMaxIdleConns(0)
	conn, err := db.Conn(e.t.Context())
	Must(e.t, err)
	e.t.Cleanup(func() { _ = conn.Close() })
	return &Conn{conn, Queries{e.t, conn}}
}

// Conns opens n connections.
func (e Endpoint) Conns(n int, options ...string) []*Conn {
	e.t.Helper()
	conns := make([]*Conn, n)
	for i := range conns {
		conns[i] = e.Conn(options...)
	}
	return conns
}

// Queries are the shorthands that DB and Conn share. Each gives up after twice Patience.
type Queries struct {
	t  testing.TB
	on interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

// Try runs a statement and returns its affected rows or its error.
func (q Queries) Try(statement string, args ...any) (int64, error) {
	ctx, cancel := context.WithTimeout(q.t.Context(), 2*Patience)
	defer cancel()
	result, err := q.on.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// MustExec runs a statement and returns its affected rows.
func (q Queries) MustExec(statement string, args ...any) int64 {
	q.t.Helper()
	affected, err := q.Try(statement, args...)
	if err != nil {
		q.t.Fatalf("%.500s: %v", statement, err)
	}
	return affected
}

// TryRows returns a result as text, with NULL as "NULL", or its error.
func (q Queries) TryRows(query string, args ...any) ([][]string, error) {
	ctx, cancel := context.WithTimeout(q.t.Context(), 2*Patience)
	defer cancel()
	rows, err := q.on.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var table [][]string
	for rows.Next() {
		row, targets := make([]string, len(columns)), make([]any, len(columns))
		for i := range row {
			targets[i] = (*cell)(&row[i])
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		table = append(table, row)
	}
	return table, rows.Err()
}

type cell string

func (c *cell) Scan(value any) error {
	var text sql.NullString
	err := text.Scan(value)
	if *c = cell(text.String); !text.Valid {
		*c = "NULL"
	}
	return err
}

// Rows returns a result as text, with NULL as "NULL".
func (q Queries) Rows(query string, args ...any) [][]string {
	q.t.Helper()
	table, err := q.TryRows(query, args...)
	if err != nil {
		q.t.Fatalf("%.500s: %v", query, err)
	}
	return table
}

// Text returns a result with a space between cells and a newline between rows.
func (q Queries) Text(query string, args ...any) string {
	q.t.Helper()
	var lines []string
	for _, row := range q.Rows(query, args...) {
		lines = append(lines, strings.Join(row, " "))
	}
	return strings.Join(lines, "\n")
}

// Int returns a result of one integer.
func (q Queries) Int(query string, args ...any) int64 {
	q.t.Helper()
	n, err := strconv.ParseInt(q.Text(query, args...), 10, 64)
	if err != nil {
		q.t.Fatalf("%.500s: %v", query, err)
	}
	return n
}
