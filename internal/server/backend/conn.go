// Package backend holds hotrow's own connections to the server.
package backend

import (
	"errors"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

// Conn is one connection under hotrow's account.
type Conn struct {
	Environment
	MariaDB bool
	// Cluster is "Galera", "Group Replication" or empty.
	Cluster string
	// GTID is that of the last Commit, if the server gives them.
	GTID string

	client   *client.Conn
	socket   net.Conn
	account  *account
	timeout  time.Duration // of an exchange
	openedAt time.Time
	heardAt  time.Time // of the latest reply

	// These are set only if a Pool lends it.
	site             *site
	primary          *Primary
	stopFollowing    func() bool
	resting          *time.Timer
	variables        *Variables
	defaults         string // the value of variables.defaultsSQL at login
	mayLogStatements bool

	loginGrants               string
	zone, schema              string
	autocommit, inTransaction bool
	broken, retired           bool
}

// Discard keeps the connection from being used again.
func (c *Conn) Discard() { c.broken = true }

// Retire lets the connection finish its work, and then has the pool start afresh.
func (c *Conn) Retire() { c.retired = true }

// Broken reports whether the connection is lost or discarded.
func (c *Conn) Broken() bool { return c.broken }

func (c *Conn) close() {
	if c.primary != nil {
		c.stopFollowing()
	}
	if c.resting != nil {
		c.resting.Stop()
	}
	_ = c.client.SetDeadline(time.Now().Add(time.Second))
	if c.client.Quit() != nil {
		_ = c.client.Close()
	}
}

// ErrorCode returns the number of an error that the server sent, or 0 for any other.
func ErrorCode(err error) uint16 {
	var sent *mysql.MyError
	if errors.As(err, &sent) {
		return sent.Code
	}
	return 0
}
