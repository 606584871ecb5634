package preview

import (
	"time"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

const (
	// The server refreshes INNODB_TRX only once it has gone unread for 100 ms.
	pauseBetweenLooks = 150 * time.Millisecond
	// A server that is slow to answer gets this many times as long to itself.
	restFactor = 5
	// MySQL lists every lock in order to find those that wait, and holds up others meanwhile.
	maxLockedRows = 100_000
)

const (
	// This gives no row unless somebody waits.
	lockedRowsSQL = "SELECT SUM(trx_rows_locked) FROM information_schema.INNODB_TRX HAVING SUM(trx_state='LOCK WAIT')>0"
	// MySQL 8.0 has the text of a prepared statement only in INNODB_TRX.
	mysqlLocksSQL = `SELECT l.OBJECT_SCHEMA, l.OBJECT_NAME, CONCAT_WS(':',l.INDEX_NAME,l.LOCK_DATA), l.ENGINE_TRANSACTION_ID,
		COALESCE(i.trx_query, t.PROCESSLIST_INFO), s.TIMER_WAIT/1e12, x.AUTOCOMMIT, CONCAT('the ',LOWER(n.OBJECT_TYPE),' ',n.OBJECT_NAME)
		FROM performance_schema.data_locks l JOIN performance_schema.threads t ON t.THREAD_ID=l.THREAD_ID
		LEFT JOIN information_schema.INNODB_TRX i ON i.trx_id=l.ENGINE_TRANSACTION_ID AND i.trx_state='LOCK WAIT'
		LEFT JOIN performance_schema.events_statements_current s ON s.THREAD_ID=l.THREAD_ID AND s.NESTING_EVENT_LEVEL=0
		LEFT JOIN performance_schema.events_statements_current n ON n.THREAD_ID=l.THREAD_ID AND n.NESTING_EVENT_LEVEL=1
		LEFT JOIN performance_schema.events_transactions_current x ON x.THREAD_ID=l.THREAD_ID AND x.STATE='ACTIVE'
		WHERE l.LOCK_STATUS='WAITING' AND l.LOCK_TYPE='RECORD' LIMIT 10000`
	// INNODB_LOCKS has only the locks that wait or are waited for.
	mariaDBLocksSQL = `SELECT l.lock_table, t.trx_requested_lock_id <=> l.lock_id, CONCAT_WS(':',l.lock_space,l.lock_page,l.lock_rec), t.trx_id,
		t.trx_query, p.TIME_MS/1e3
		FROM information_schema.INNODB_LOCKS l JOIN information_schema.INNODB_TRX t ON t.trx_id=l.lock_trx_id
		LEFT JOIN information_schema.PROCESSLIST p ON p.ID=t.trx_mysql_thread_id
		WHERE l.lock_type='RECORD' LIMIT 10000`
)

// lock is a row lock that a transaction waits for, or holds while others wait.
type lock struct {
	table            tableName
	row, transaction string
	waiting          bool
	statement        []byte
	code             string  // the trigger or routine that it is in
	seconds          float64 // since the statement began
	// Both are false if the server does not say.
	inTransaction, autocommit bool
}

// queues are what repeated looks at the lock waits have shown.
type queues map[tableName]*queue

func (s *server) watchWaits(period time.Duration) queues {
	seen, pause := queues{}, pauseBetweenLooks
	var looks, skipped int
	for end := time.Now().Add(period); s.err == nil && (time.Now().Before(end) || looks < minLooks); looks++ {
		time.Sleep(pause)
		started := time.Now()
		if s.MariaDB {
			seen.add(s.mariaDBLocks())
		} else if locked := s.cell(lockedRowsSQL); number(locked) > maxLockedRows {
			skipped++
		} else if locked != nil {
			seen.add(s.mysqlLocks())
		}
		pause = max(pauseBetweenLooks, min(restFactor*time.Since(started), period))
	}
	if skipped > looks/2 {
		s.fail("over %d rows are locked, and listing their locks would slow the server; try again when that transaction has ended", maxLockedRows)
	}
	return seen
}

// add keeps of each table the row with the most locks.
func (seen queues) add(locks []lock) {
	type rowName struct {
		table tableName
		row   string
	}
	byRow, longest := map[rowName][]lock{}, map[tableName][]lock{}
	for _, l := range locks {
		name := rowName{l.table, l.row}
		byRow[name] = append(byRow[name], l)
		if len(byRow[name]) > len(longest[l.table]) {
			longest[l.table] = byRow[name]
		}
	}
	for table, ofRow := range longest {
		if seen[table] == nil {
			seen[table] = new(queue)
		}
		seen[table].add(ofRow)
	}
}

func (s *server) mysqlLocks() (locks []lock) {
	for _, row := range s.rows(mysqlLocksSQL) {
		locks = append(locks, lock{
			table: tableName{string(row[0]), string(row[1])}, row: string(row[2]), transaction: string(row[3]), waiting: true,
			statement: row[4], code: string(row[7]), seconds: number(row[5]), inTransaction: string(row[6]) == "NO", autocommit: string(row[6]) == "YES",
		})
	}
	return locks
}

func (s *server) mariaDBLocks() (locks []lock) {
	for _, row := range s.rows(mariaDBLocksSQL) {
		name := sqltext.NewLexer(row[0], sqltext.Syntax{})
		schema, _, table := name.Next(), name.Next(), name.Next()
		l := lock{
			table: tableName{string(schema.Name()), string(table.Name())}, waiting: string(row[1]) == "1",
			row: string(row[2]), transaction: string(row[3]), statement: row[4], seconds: number(row[5]),
		}
		// MariaDB records no transactions by default. But only in one does the holder go on to anything else.
		if !l.waiting {
			l.autocommit = locksRowsOf(l.statement, l.table)
			l.inTransaction = !l.autocommit
		}
		locks = append(locks, l)
	}
	return locks
}
