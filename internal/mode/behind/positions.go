package behind

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

const (
	// positionTableName is in each schema that has a write-behind rule, where clients' grants tend to cover it.
	positionTableName = "_hotrow_positions_v1"
	positionColumns   = " (run BINARY(16) NOT NULL, row_id BINARY(16) NOT NULL, position BIGINT UNSIGNED NOT NULL," +
		" PRIMARY KEY (run, row_id)) ENGINE=InnoDB COMMENT='How far hotrow has flushed each row. Do not edit.'"
	sweepRows = 5000 // in one DELETE
)

// positionTable is that of one schema.
type positionTable struct {
	pool              *backend.Pool
	quoted, ofThisRun string

	// The rest is guarded by store.mu.
	ready    bool
	failure  string // as last logged
	last     uint64 // the highest position stored
	sweeping uint64 // positions up to here may have been deleted
	swept    uint64 // and up to here, have been
}

// MissingGrants returns the GRANT statements that hotrow's account still needs for a rule.
func MissingGrants(grants schema.Grants, rule *rules.Rule) []string {
	if missing := grants.Missing(rule.Schema, positionTableName, "CREATE", "SELECT", "INSERT", "UPDATE", "DELETE"); missing != "" && wants(rule) {
		return []string{missing}
	}
	return nil
}

func binaryLiteral(id [16]byte) string { return "X'" + hex.EncodeToString(id[:]) + "'" }

func (s *store) positionsIn(schema string) *positionTable {
	if s.positions[schema] == nil {
		quoted := sqltext.TableName(schema, positionTableName)
		s.positions[schema] = &positionTable{pool: s.Pool.In(schema), quoted: quoted, ofThisRun: " FROM " + quoted + " WHERE run=" + binaryLiteral(s.run)}
	}
	return s.positions[schema]
}

// lacksSQL tests that a row is not flushed up to a position, as the statement that it stands in sees it.
func (p *positionTable) lacksSQL(r *pendingRow, position uint64) string {
	return fmt.Sprintf("COALESCE((SELECT position%s AND row_id=%s),0)<%d", p.ofThisRun, binaryLiteral(r.id), position)
}

func (p *positionTable) create(conn *backend.Conn) error {
	_, err := conn.Run("CREATE TABLE IF NOT EXISTS " + p.quoted + positionColumns)
	return err
}

func (p *positionTable) prepare(conn *backend.Conn) error {
	if _, err := conn.Run("SELECT 1 FROM " + p.quoted + " LIMIT 0"); err != nil {
		if err := p.create(conn); err != nil {
			return err
		}
	}
	_, err := conn.Run("EXPLAIN INSERT INTO "+p.quoted+" VALUES ('','',0) ON DUPLICATE KEY UPDATE position=position", "EXPLAIN DELETE"+p.ofThisRun)
	return err
}

// preparePositions makes sure of each position table before anything is acknowledged that needs it.
func (s *store) preparePositions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.allTables() {
		p := t.positions
		if p.ready || t.next == nil {
			continue
		}
		s.mu.Unlock()
		err := t.pool.Do(p.prepare)
		s.mu.Lock()
		p.ready = err == nil
		if err != nil && err.Error() != p.failure {
			p.failure = err.Error()
			t.log.Error("cannot write behind, so updates wait for their commit; hotrow check lists the grants needed",
				"table", positionTableName, "error", err)
		}
	}
}

// readPositions returns nil if the schema is gone, and with it the rows.
func (f *flush) readPositions() (map[rowID]uint64, error) {
	positions, ids := f.table.positions, each(f.parts, func(p *part) string { return binaryLiteral(p.row.id) })
	results, err := f.conn.Run("SELECT row_id, position" + positions.ofThisRun + " AND row_id IN (" + strings.Join(ids, ",") + ")")
	if code := backend.ErrorCode(err); code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_DB_ERROR {
		f.conn.Rollback()
		createErr := positions.create(f.conn)
		if backend.ErrorCode(createErr) == mysql.ER_BAD_DB_ERROR && !slices.ContainsFunc(f.parts, func(p *part) bool { return p.refusal == nil }) {
			return nil, nil
		}
		return nil, errors.Join(err, createErr)
	}
	if err != nil {
		return nil, err
	}
	stored := map[rowID]uint64{}
	for _, cells := range results[0].Rows {
		stored[rowID(cells[0])], err = strconv.ParseUint(string(cells[1]), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", positions.quoted, err)
		}
	}
	return stored, nil
}

func (f *flush) positionsSQL() []string {
	var tuples []string
	for _, p := range f.parts {
		if p.taken.last != 0 {
			tuples = append(tuples, fmt.Sprintf("(%s,%s,%d)", binaryLiteral(f.table.store.run), binaryLiteral(p.row.id), p.taken.last))
		}
	}
	if len(tuples) == 0 {
		return nil
	}
	return []string{"INSERT INTO " + f.table.positions.quoted + " VALUES " + strings.Join(tuples, ",") +
		" ON DUPLICATE KEY UPDATE position=VALUES(position)"}
}

// sweep deletes this run's positions up to one that nothing refers to any more.
// Those that it fails to delete only take up room.
func (p *positionTable) sweep(through uint64) (done bool) {
	sql := fmt.Sprintf("DELETE%s AND position<=%d ORDER BY run, row_id LIMIT %d", p.ofThisRun, through, sweepRows)
	return nil == p.pool.Do(func(conn *backend.Conn) error {
		for {
			if results, err := conn.RunIfWritable(sql); err != nil || results[0].AffectedRows < sweepRows {
				return err
			}
		}
	})
}
