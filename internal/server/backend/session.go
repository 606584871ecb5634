package backend

import (
	"errors"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// Global defaults must not change what a flush means.
const sessionSQL = "SET NAMES utf8mb4, SESSION sql_mode='STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'," +
	"autocommit=1, completion_type=0, unique_checks=1, sql_safe_updates=0, sql_quote_show_create=1," +
	"sql_select_limit=18446744073709551615, wait_timeout=3600, " + shortWaits +
	"/*M!100100 , max_statement_time=0 */ /*!50708 , max_execution_time=0, session_track_gtids=OWN_GTID */"

// If hotrow's host vanishes, these end its transactions on the server, in whatever state they are.
const (
	shortTransfers  = "net_read_timeout=10, net_write_timeout=10"
	transactionsSQL = "SET autocommit=0, wait_timeout=10"
	statementsSQL   = "SET autocommit=1, wait_timeout=3600"
)

func (c *Conn) configure() error {
	results, err := c.Run(sessionSQL+","+shortTransfers, "SELECT "+ServerIdentitySQL+", @@binlog_format", GrantsSQL)
	if err != nil {
		return err
	}
	c.Server = results[1].Cell(0)
	_, c.loginGrants = grantLines(results[2])
	// READ COMMITTED takes no gap lock for a missing row, but statement logging forbids it.
	level := "READ COMMITTED"
	if results[1].Cell(1) == "STATEMENT" {
		level = "REPEATABLE READ"
		_ = c.set("SET innodb_snapshot_isolation=0") // only some servers have it
	}
	return c.set("SET SESSION TRANSACTION ISOLATION LEVEL " + level)
}

// set changes the session in a round trip of its own, so that nothing runs if that fails.
func (c *Conn) set(sql string) error {
	results, err := c.exchange(sql)
	if err == nil && results[0].Refusal != nil {
		return results[0].Refusal
	}
	return err
}

// useAutocommit keeps it off for transactions. If one is aborted, what was sent behind must not commit by itself.
func (c *Conn) useAutocommit(on bool) error {
	if c.autocommit == on {
		return nil
	}
	sql := transactionsSQL
	if on {
		sql = statementsSQL
	}
	err := c.set(sql)
	if err == nil {
		c.autocommit = on
	}
	return err
}

// useSchema has statements logged under the schema that they change. If that is refused, so are they.
func (c *Conn) useSchema(schema string) {
	if c.mayLogStatements && schema != "" && schema != c.schema && c.set("USE "+sqltext.Name(schema)) == nil {
		c.schema = schema
	}
}

// UseZone sets the session's time_zone. The empty zone stands for any.
func (c *Conn) UseZone(zone string) error {
	if zone == "" || zone == c.zone {
		return nil
	}
	err := c.set("SET time_zone=" + sqltext.Text(zone))
	if err == nil {
		c.zone = zone
	}
	return err
}

// GrantsSQL lists the privileges of the account and its active roles, which information_schema leaves out.
const GrantsSQL = "SHOW GRANTS"

// ErrGrantsChanged means that a connection may not have the privileges that GrantsSQL shows.
var ErrGrantsChanged = errors.New("the global grants or roles of hotrow's account have changed since it logged in")

// Grants takes the result of GrantsSQL, and returns its lines if they hold for this connection.
// A session keeps the global privileges and roles that it logged in with, whatever is shown later.
func (c *Conn) Grants(shown Result) (string, error) {
	all, fixedAtLogin := grantLines(shown)
	if fixedAtLogin != c.loginGrants {
		c.Retire()
		c.site.doubtConnections() // those that are lent, or of another pool, may never ask
		return "", ErrGrantsChanged
	}
	return all, nil
}

func grantLines(shown Result) (all, fixedAtLogin string) {
	lines := shown.List()
	for i, line := range lines {
		lines[i], _, _ = strings.Cut(line, " IDENTIFIED ") // MariaDB shows the password's hash
	}
	slices.Sort(lines)
	for _, line := range lines {
		if !strings.HasPrefix(line, "GRANT ") || !strings.Contains(line, " ON `") {
			fixedAtLogin += line
		}
	}
	return strings.Join(lines, "\x00"), fixedAtLogin
}
