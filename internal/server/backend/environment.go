package backend

import (
	"errors"
)

// ServerIdentitySQL tells apart the servers that one address may lead to over time.
const ServerIdentitySQL = "CONCAT_WS(':',@@hostname,@@port,@@global.server_id,SHA2(@@datadir,224))"

// mayLogStatementsSQL is a condition. Filters of the binary log go by a logged statement's default schema.
const mayLogStatementsSQL = "@@log_bin AND @@binlog_format<>'ROW'"

// Environment is where and how a session's changes commit. A change is made on another connection only if that has the same.
type Environment struct {
	Server    string // the value of ServerIdentitySQL
	Variables string // that of Variables.CommitSQL
}

// ErrDefaultsChanged means that a new connection would differ from this one.
var ErrDefaultsChanged = errors.New("the server's global variables have changed since hotrow logged in")

// Environment is that of hotrow's newest connection.
func (p *Pool) Environment() Environment { return *p.site.environment.Load() }

// learnEnvironment follows a login for a Pool.
func (s *site) learnEnvironment(c *Conn) (err error) {
	c.variables, err = c.readVariables(s.variables.Load())
	if err != nil {
		return err
	}
	v := c.variables
	shown, err := c.Query("SELECT " + v.CommitSQL + "," + v.defaultsSQL + "," + v.clusterSQL + "," + mayLogStatementsSQL)
	if err != nil {
		return err
	}
	c.Variables, c.defaults = shown.Cell(0), shown.Cell(1)
	c.Cluster, c.mayLogStatements = shown.Cell(2), shown.Cell(3) == "1"
	if last := s.environment.Load(); *last == c.Environment {
		c.Environment = *last // whose strings then compare by their address
	}
	environment := c.Environment
	s.variables.Store(v)
	s.environment.Store(&environment)
	return nil
}

// CheckDefaults retires a connection that has kept old values of global variables.
func (c *Conn) CheckDefaults() error {
	results, err := c.RunEach("SELECT " + c.variables.defaultsSQL)
	if err == nil && (results[0].Refusal != nil || results[0].Cell(0) != c.defaults) {
		c.Retire()
		return ErrDefaultsChanged
	}
	return err
}
