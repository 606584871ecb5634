package preview

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
)

// server reads the server's records. After the first error it asks nothing more, and each answer is empty.
type server struct {
	*backend.Conn
	err error
}

func (s *server) fail(format string, args ...any) { s.err = cmp.Or(s.err, fmt.Errorf(format, args...)) }

func (s *server) rows(query string) [][][]byte {
	if s.err != nil {
		return nil
	}
	results, err := s.Run(query)
	if err == nil {
		return results[0].Rows
	}
	switch backend.ErrorCode(err) {
	case mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		grants, loadErr := schema.LoadGrants(s.Conn)
		missing := strings.TrimSpace(grants.Missing("performance_schema", "", "SELECT") + "\n" + grants.Missing("", "", "PROCESS"))
		if loadErr == nil && missing != "" {
			s.fail("hotrow's account may not read the server's records; run this as an administrator:\n%s", missing)
		}
	}
	s.fail("reading the server's records: %w", err)
	return nil
}

// cell returns the last of the first row, or nil.
func (s *server) cell(query string) []byte {
	if rows := s.rows(query); len(rows) > 0 {
		return rows[0][len(rows[0])-1]
	}
	return nil
}

// number reads NULL as 0.
func number(cell []byte) float64 {
	n, _ := strconv.ParseFloat(string(cell), 64)
	return n
}

// checkAccess fails where the server would otherwise answer with empty tables, which would read as "nothing is hot".
func (s *server) checkAccess() {
	if number(s.cell("SELECT @@performance_schema")) != 1 {
		s.fail("performance_schema is off; set performance_schema=ON in the server's configuration and restart it, " +
			"or send the traffic through hotrow and run suggest without --from-server")
	}
	s.cell("SELECT COUNT(*) FROM information_schema.INNODB_TRX") // which needs PROCESS
	consumers := "'global_instrumentation','statements_digest'"
	if !s.MariaDB {
		consumers += ",'thread_instrumentation','events_statements_current'"
	}
	const recordsNothing = "performance_schema does not record statements; run this as an administrator:\nUPDATE performance_schema."
	if off := s.cell("SELECT GROUP_CONCAT(QUOTE(NAME)) FROM performance_schema.setup_consumers WHERE ENABLED='NO' AND NAME IN (" + consumers + ")"); off != nil {
		s.fail(recordsNothing+"setup_consumers SET ENABLED='YES' WHERE NAME IN (%s);", off)
	}
	if s.cell("SELECT 1 FROM performance_schema.setup_instruments WHERE NAME='statement/sql/update' AND ENABLED='YES' AND TIMED='YES'") == nil {
		s.fail(recordsNothing + "setup_instruments SET ENABLED='YES', TIMED='YES' WHERE NAME LIKE 'statement/%%';")
	}
}
