package proxy

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/session"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// epoch is a stretch of the session in which SQL text keeps its meaning.
// Prepared statements keep the meaning that they had then.
type epoch struct {
	settings *session.Settings // nil if they were never read
	used     bool
}

// The columns of settingsSQL.
const (
	schemaCell = iota
	sqlModeCell
	charsetCell
	zoneCell
	lockWaitCell
	tableLockWaitCell
	idleTimeoutCell
	foldCaseCell
	serverCell
	plainCommitCell
	ordinaryCell
	untrackedCell
	tracksGTIDCell
	clockCell
	rollbackCell
	snapshotCell
	isolationCell
	statementLogCell
	meaningCell
	peersCell
	settingsCells
)

const snapshotIsolation = "@@innodb_snapshot_isolation+0"

var (
	mysqlSettingsSQL = settingsSQL("@@gtid_next='AUTOMATIC'",
		"@@session_track_gtids='OWN_GTID'", "@@session_track_gtids<>'ALL_GTIDS' AND @@session_track_transaction_info='OFF' AND "+
			"LOCATE('statement_id',@@session_track_system_variables)+LOCATE('*',@@session_track_system_variables)=0", "0", "@@transaction_isolation",
		"@@binlog_rows_query_log_events,@@binlog_row_value_options,@@default_collation_for_utf8mb4,@@max_execution_time,@@resultset_metadata")
	mariaDBSettingsSQL = settingsSQL("@@max_statement_time=0 AND NOT @@skip_replication AND @@gtid_seq_no=0 AND "+
		"@@gtid_domain_id=@@global.gtid_domain_id AND @@server_id=@@global.server_id",
		"LOCATE('last_gtid',@@session_track_system_variables)>0",
		"@@session_track_transaction_info='OFF' AND LOCATE('*',@@session_track_system_variables)=0", snapshotIsolation, "@@tx_isolation",
		"@@old_mode,@@check_constraint_checks,@@binlog_annotate_row_events")
	olderMariaDBSettingsSQL = strings.Replace(mariaDBSettingsSQL, snapshotIsolation, "0", 1)

	// Under any other mode the server may read or compute a statement otherwise than hotrow does.
	harmlessModes = strings.Fields(`ALLOW_INVALID_DATES ANSI ANSI_QUOTES ERROR_FOR_DIVISION_BY_ZERO HIGH_NOT_PRECEDENCE
		IGNORE_BAD_TABLE_OPTIONS IGNORE_SPACE NO_AUTO_CREATE_USER NO_AUTO_VALUE_ON_ZERO NO_BACKSLASH_ESCAPES
		NO_DIR_IN_CREATE NO_ENGINE_SUBSTITUTION NO_ZERO_DATE NO_ZERO_IN_DATE ONLY_FULL_GROUP_BY PIPES_AS_CONCAT
		REAL_AS_FLOAT SIMULTANEOUS_ASSIGNMENT STRICT_ALL_TABLES STRICT_TRANS_TABLES TRADITIONAL`)
)

func settingsSQL(ordinary, tracksGTID, untracked, checksSnapshot, isolation, peers string) string {
	cells := [settingsCells]string{
		schemaCell: "DATABASE()", sqlModeCell: "@@sql_mode", zoneCell: "@@time_zone", clockCell: "@@timestamp",
		charsetCell:  "IF(@@character_set_client=@@character_set_connection,@@character_set_client,NULL)",
		lockWaitCell: "@@innodb_lock_wait_timeout", tableLockWaitCell: "@@lock_wait_timeout", idleTimeoutCell: "@@wait_timeout",
		foldCaseCell: "@@lower_case_table_names<>0", serverCell: backend.ServerIdentitySQL,
		plainCommitCell: "@@completion_type='NO_CHAIN'", untrackedCell: untracked, tracksGTIDCell: tracksGTID,
		rollbackCell: "@@innodb_rollback_on_timeout+0", snapshotCell: checksSnapshot, isolationCell: isolation,
		statementLogCell: "@@log_bin AND @@binlog_format='STATEMENT'",
		meaningCell:      "CONCAT_WS(X'00',@@collation_connection,@@div_precision_increment,@@lc_time_names,@@default_week_format)",
		peersCell: "CONCAT_WS(X'00',CURRENT_USER(),QUOTE(CURRENT_ROLE()),QUOTE(@@character_set_results),@@foreign_key_checks,@@unique_checks," +
			"@@sql_safe_updates,@@sql_big_selects,@@max_join_size,@@max_sort_length,@@auto_increment_increment,@@auto_increment_offset," +
			"@@sql_notes,@@sql_warnings,@@max_error_count,@@max_allowed_packet,@@innodb_strict_mode,@@binlog_row_image," +
			"@@sql_select_limit,@@group_concat_max_len," + peers + ")",
		ordinaryCell: "@@insert_id=0 AND @@sql_log_bin AND @@binlog_format=@@global.binlog_format AND @@lc_messages='en_US' AND " +
			"@@innodb_lock_wait_timeout>0 AND @@sql_auto_is_null=0 AND " + ordinary,
	}
	// The casts undo character_set_results, and the limit sql_select_limit.
	return "SELECT CAST(" + strings.Join(cells[:], " AS BINARY),CAST(") + " AS BINARY) LIMIT 1"
}

// ReadSettings is part of session.Conn. If the server will not tell, they hold an obstacle.
func (c *connection) ReadSettings() error {
	if c.Settings.Current {
		return nil
	}
	sql := mysqlSettingsSQL
	if c.MariaDB {
		sql = mariaDBSettingsSQL
	}
	if c.MariaDB && c.server.lacksSnapshotIsolation.Load() {
		sql = olderMariaDBSettingsSQL
	}
	result, err := c.Query(sql)
	rows := result.Rows
	if sql == mariaDBSettingsSQL && backend.ErrorCode(err) == mysql.ER_UNKNOWN_SYSTEM_VARIABLE {
		c.server.lacksSnapshotIsolation.Store(true)
		return c.ReadSettings()
	}
	if err := session.UnlessRefused(err); err != nil {
		return err
	}
	if len(rows) != 1 || len(rows[0]) != settingsCells {
		c.Settings.Current, c.Settings.Obstacle = true, reasonSession
		return nil
	}
	c.takeSettings(rows[0])
	if c.epoch.settings == nil {
		frozen := c.Settings
		c.epoch.settings = &frozen
	}
	return c.checkClock(rows[0][clockCell])
}

func (c *connection) takeSettings(row [][]byte) {
	set, tracksState := &c.Settings, c.Capabilities.Has(mysql.CLIENT_SESSION_TRACK)
	isOn := func(cell int) bool { return string(row[cell]) == "1" }
	seconds := func(cell int) time.Duration {
		n, _ := strconv.Atoi(string(row[cell]))
		return time.Duration(n) * time.Second
	}
	modes := strings.FieldsFunc(string(row[sqlModeCell]), func(r rune) bool { return r == ',' })
	set.Settings = rewrite.Settings{
		Syntax: sqltext.SyntaxOf(string(row[sqlModeCell])), Repertoire: schema.RepertoireOf(string(row[charsetCell])), Zone: string(row[zoneCell]),
	}
	if set.Binary = string(row[charsetCell]) == "binary"; set.Binary {
		set.Repertoire = schema.ASCII
	}
	set.RollbackOnTimeout, set.ChecksSnapshot = isOn(rollbackCell), isOn(snapshotCell)
	set.Current, set.Schema, set.Server = true, string(row[schemaCell]), string(row[serverCell])
	if set.TracksGTID = tracksState && isOn(tracksGTIDCell); !tracksState {
		row[tracksGTIDCell] = []byte("0")
	}
	digest := func(cells ...int) [16]byte {
		var text []byte
		for _, cell := range cells {
			text = append(binary.AppendUvarint(text, uint64(len(row[cell]))), row[cell]...)
		}
		sum := sha256.Sum256(text)
		return [16]byte(sum[:])
	}
	set.Meaning, set.Peers = digest(schemaCell, sqlModeCell, charsetCell, zoneCell, meaningCell), digest(serverCell, isolationCell, snapshotCell, tracksGTIDCell, peersCell)
	set.Isolation = session.IsolationIn(row[isolationCell])
	set.FoldCase, set.PlainCommit, set.LogsStatements = isOn(foldCaseCell), isOn(plainCommitCell), isOn(statementLogCell)
	set.LockWait, set.TableLockWait, set.IdleTimeout = seconds(lockWaitCell), seconds(tableLockWaitCell), seconds(idleTimeoutCell)
	switch {
	case slices.ContainsFunc(modes, func(mode string) bool { return !slices.Contains(harmlessModes, mode) }):
		set.Obstacle = session.ReasonSQLMode
	case set.Repertoire == schema.NoCharacters:
		set.Obstacle = session.ReasonCharset
	case !isOn(ordinaryCell) || tracksState && !isOn(untrackedCell):
		set.Obstacle = reasonSession
	default:
		set.Obstacle = ""
	}
}

// checkClock finds out whether SET timestamp has stopped the session's clock.
func (c *connection) checkClock(before []byte) error {
	if !c.mayPinClock {
		return nil
	}
	result, err := c.Query("SELECT CAST(@@timestamp AS BINARY) LIMIT 1")
	rows := result.Rows
	if c.mayPinClock = len(rows) != 1 || bytes.Equal(rows[0][0], before); c.mayPinClock {
		c.Settings.Obstacle = reasonSession
	}
	return session.UnlessRefused(err)
}

func (c *connection) forgetSettings() {
	c.Settings.Current = false
	c.proofs.forget()
}

// foreseeSettings notes what a statement that can change any setting may do, going by its words.
func (c *connection) foreseeSettings(st *statement) error {
	unknown := st.Verb == sqltext.Opaque || !st.Whole
	mentions := func(words ...string) bool {
		return unknown || slices.ContainsFunc(words, func(word string) bool { return st.Mentions(word) })
	}
	if st.Mentions("ISOLATION") && c.Transaction.OnServer() && st.rules.optsIn { // the transaction keeps the level that it began with
		if _, err := (session.Client{Conn: c, State: &c.State}).Isolation(); err != nil {
			return err
		}
	}
	if mentions("USE", "SQL_MODE", "NAMES", "CHAR", "COLLATION", "ZONE", "PRECISION", "LC_TIME", "WEEK") {
		if st.ReadsLastStatement() { // which asking would change
			c.epoch = &epoch{}
		} else if err := c.endEpoch(); err != nil {
			return err
		}
	}
	c.forgetSettings()
	c.mayPinClock = c.mayPinClock || mentions("TIMESTAMP")
	l := sqltext.NewLexer(st.SQL, sqltext.Syntax{})
	first, second := l.Next(), l.Next()
	forSession := st.Verb == sqltext.Configure && second.Is("SESSION") && !st.Several
	c.Transaction.OneShot = c.Transaction.OneShot || mentions("TRANSACTION", "TX_") && !forSession
	if first.Is("USE") {
		c.Settings.Schema = string(second.Name())
	}
	return nil
}

// endEpoch is called before SQL text may change its meaning.
func (c *connection) endEpoch() error {
	if c.epoch.used && c.epoch.settings == nil && len(c.server.rules.Load().rules) > 0 {
		if err := c.ReadSettings(); !errors.As(err, new(*mysql.MyError)) && err != nil {
			return err
		}
	}
	c.epoch = &epoch{}
	return nil
}
