package preview

import (
	"fmt"
	"time"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/internal/tool/hotspot"
)

const digestsSQL = `SELECT SCHEMA_NAME, DIGEST, LEFT(DIGEST_TEXT,4096), %s, COUNT_STAR, SUM_TIMER_WAIT/1e12, MAX_TIMER_WAIT/1e12, %s/1e12, SUM_ERRORS
	FROM performance_schema.events_statements_summary_by_digest WHERE DIGEST IS NOT NULL AND COUNT_STAR>0
	ORDER BY SUM_TIMER_WAIT DESC LIMIT 10000`

// digests are the server's totals for each kind of statement. They leave out those of the binary protocol.
type digests struct {
	byID        map[digestID]digest
	lockSeconds float64 // of all waits for rows
	mostClients float64 // that were ever connected at once
	codeSeconds float64 // in triggers and routines, on MariaDB
	at          time.Time
	period      float64 // in seconds, of a difference
}

type digestID struct{ schema, hash string }

type digest struct {
	verb      sqltext.Verb
	table     tableName
	text      []byte
	statement *hotspot.Statement // if it may wait for a row, and is whole

	count, failed, seconds, slowest, waited float64
}

func (s *server) digests() digests {
	all := digests{byID: map[digestID]digest{}}
	query := fmt.Sprintf(digestsSQL, "LEFT(QUERY_SAMPLE_TEXT,1024)", "SUM_LOCK_TIME")
	if s.MariaDB { // its lock time leaves out rows, so begin with all the time beyond the fastest run's
		query = fmt.Sprintf(digestsSQL, "NULL", "(SUM_TIMER_WAIT-1e0*COUNT_STAR*MIN_TIMER_WAIT)")
		all.codeSeconds = number(s.cell("SELECT SUM(SUM_TIMER_WAIT)/1e12 FROM performance_schema.events_statements_summary_by_program"))
	}
	rows := s.rows(query)
	all.lockSeconds = number(s.cell("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_time'")) / 1000
	all.mostClients = number(s.cell("SHOW GLOBAL STATUS LIKE 'Max_used_connections'"))
	all.at = time.Now()
	for _, row := range rows {
		text := row[3]
		if len(text) == 0 || len(text) >= maxTextBytes {
			text = fromDigest(row[2])
		}
		all.byID[digestID{string(row[0]), string(row[1])}] = digest{
			verb: sqltext.Classify(text).Verb, table: firstTable(text, string(row[0])), text: text, statement: readStatement(text),
			count: number(row[4]), failed: number(row[8]), seconds: number(row[5]), slowest: number(row[6]),
			waited: min(number(row[7]), number(row[5])), // a statement that was not timed still has a lock time
		}
	}
	return all
}

func (all digests) since(before digests) digests {
	recent := digests{byID: map[digestID]digest{}, codeSeconds: all.codeSeconds - before.codeSeconds, period: all.at.Sub(before.at).Seconds()}
	for id, d := range all.byID {
		earlier := before.byID[id]
		d.count, d.failed, d.seconds = d.count-earlier.count, d.failed-earlier.failed, d.seconds-earlier.seconds
		if d.count > 0 && d.seconds >= 0 {
			recent.byID[id] = d
		}
	}
	return recent
}

// evidence returns the tables whose statements have spent most of their time waiting.
func (all digests) evidence() map[tableName]hotspot.Evidence {
	var claimed float64
	for _, d := range all.byID {
		if d.statement != nil {
			claimed += d.waited
		}
	}
	queued := map[tableName]digest{}
	for _, d := range all.byID {
		if claimed > all.lockSeconds { // the rest was not spent on waiting for rows
			d.waited *= all.lockSeconds / claimed
		}
		onePileUp := all.mostClients * d.slowest // the most that one long holder can have caused
		if d.statement != nil && d.waited > max(d.seconds/2, onePileUp) && d.waited > queued[d.table].waited {
			queued[d.table] = d
		}
	}
	found := map[tableName]hotspot.Evidence{}
	for table, d := range queued {
		e := all.traffic(table).Evidence
		e.Hold = max((d.seconds-d.waited)/d.count, shortestHold)
		e.Clients = min(d.seconds/d.count/e.Hold, all.mostClients)
		found[table] = e
	}
	return found
}

// traffic is what ran on a table, and beside it in its schema. The digests do not say in what order, or on which connection.
type traffic struct {
	hotspot.Evidence
	locking, failed, otherSeconds, commits, commitSeconds float64
}

func (all digests) traffic(table tableName) traffic {
	t := traffic{Evidence: hotspot.Evidence{Schema: table.schema, Table: table.name}}
	var reads []digest
	var others, readsBack float64
	for id, d := range all.byID {
		switch {
		case d.table == table && d.statement != nil:
			t.Statements.Add(d.statement, d.count)
			t.locking, t.failed = t.locking+d.count, t.failed+d.failed
		case d.table == table:
			reads = append(reads, d)
		case id.schema != table.schema && id.schema != "":
		case d.verb == sqltext.Commit:
			t.commits, t.commitSeconds = t.commits+d.count, t.commitSeconds+d.seconds
		case d.statement != nil && id.schema != "":
			others, t.otherSeconds = others+d.count, t.otherSeconds+d.seconds
		}
	}
	for _, d := range reads {
		if t.Statements.IsReadBy(scan(d.text)) {
			readsBack += d.count
		}
	}
	// Prepared statements leave no digests, and are taken to do all this.
	t.Accompanied, t.ReadsBack = others >= hotspot.NotableShare*t.locking, readsBack >= hotspot.NotableShare*t.locking
	t.Longer = t.Accompanied || t.ReadsBack
	t.InTransactions = t.commits > 0 && t.commits >= t.locking/3
	return t
}
