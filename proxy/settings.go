package proxy

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// settings are the state of the client's session that bears on merging. hotrow never works
// them out from SQL text. It asks the server, when they matter and may have changed.
type settings struct {
	rewrite.Settings
	current bool // otherwise all of this is a guess

	schema   []byte
	foldCase bool // table names are not case-sensitive
	server   string
	obstacle rewrite.Reason // keeps every statement from merging

	lockWait, idleTimeout time.Duration
	plainCommit           bool // COMMIT neither chains nor disconnects
	rollbackOnTimeout     bool
	checksSnapshot        bool // innodb_snapshot_isolation

	mayPinClock bool
	// oneShot means that SET TRANSACTION may be waiting for the next statement that uses a table.
	// No query shows that, and a hidden one would use it up.
	oneShot bool
}

// dialect stands for a stretch of the session in which SQL text keeps its meaning.
// Prepared statements keep the meaning that they had then.
type dialect struct {
	settings *settings // nil if they were never read
	used     bool
}

// The columns of settingsSQL.
const (
	schemaCell = iota
	sqlModeCell
	charsetCell
	zoneCell
	lockWaitCell
	idleTimeoutCell
	foldCaseCell
	serverCell
	plainCommitCell
	ordinaryCell
	untrackedCell
	clockCell
	rollbackCell
	snapshotCell
	settingsCells
)

const snapshotIsolation = "@@innodb_snapshot_isolation+0"

var (
	mysqlSettingsSQL = settingsSQL("@@gtid_next='AUTOMATIC'",
		"@@session_track_gtids='OFF' AND @@session_track_transaction_info='OFF' AND "+
			"LOCATE('statement_id',@@session_track_system_variables)+LOCATE('*',@@session_track_system_variables)=0", "0")
	mariaDBSettingsSQL = settingsSQL("@@max_statement_time=0 AND NOT @@skip_replication AND @@gtid_seq_no=0 AND "+
		"@@gtid_domain_id=@@global.gtid_domain_id AND @@server_id=@@global.server_id",
		"@@session_track_transaction_info='OFF' AND LOCATE('last_gtid',@@session_track_system_variables)+"+
			"LOCATE('*',@@session_track_system_variables)=0", snapshotIsolation)
	olderMariaDBSettingsSQL = strings.Replace(mariaDBSettingsSQL, snapshotIsolation, "0", 1)

	// Under any other mode the server may read or compute a statement otherwise than hotrow does.
	harmlessModes = strings.Fields(`ALLOW_INVALID_DATES ANSI ANSI_QUOTES ERROR_FOR_DIVISION_BY_ZERO HIGH_NOT_PRECEDENCE
		IGNORE_BAD_TABLE_OPTIONS IGNORE_SPACE NO_AUTO_CREATE_USER NO_AUTO_VALUE_ON_ZERO NO_BACKSLASH_ESCAPES
		NO_DIR_IN_CREATE NO_ENGINE_SUBSTITUTION NO_ZERO_DATE NO_ZERO_IN_DATE ONLY_FULL_GROUP_BY PIPES_AS_CONCAT
		REAL_AS_FLOAT SIMULTANEOUS_ASSIGNMENT STRICT_ALL_TABLES STRICT_TRANS_TABLES TRADITIONAL`)
)

func settingsSQL(ordinary, untracked, checksSnapshot string) string {
	cells := [settingsCells]string{
		schemaCell: "DATABASE()", sqlModeCell: "@@sql_mode", zoneCell: "@@time_zone", clockCell: "@@timestamp",
		charsetCell:  "IF(@@character_set_client=@@character_set_connection,@@character_set_client,NULL)",
		lockWaitCell: "@@innodb_lock_wait_timeout", idleTimeoutCell: "@@wait_timeout",
		foldCaseCell: "@@lower_case_table_names<>0", serverCell: backend.ServerIdentitySQL,
		plainCommitCell: "@@completion_type='NO_CHAIN'", untrackedCell: untracked,
		rollbackCell: "@@innodb_rollback_on_timeout+0", snapshotCell: checksSnapshot,
		ordinaryCell: "@@sql_log_bin AND @@binlog_format=@@global.binlog_format AND @@lc_messages='en_US' AND " +
			"@@innodb_lock_wait_timeout>0 AND @@sql_auto_is_null=0 AND " + ordinary,
	}
	// The casts undo character_set_results, and the limit sql_select_limit.
	return "SELECT CAST(" + strings.Join(cells[:], " AS BINARY),CAST(") + " AS BINARY) LIMIT 1"
}

// readSettings makes the settings current. If the server will not tell, they hold an obstacle.
func (s *session) readSettings() error {
	if s.settings.current {
		return nil
	}
	sql := mysqlSettingsSQL
	if s.mariaDB {
		sql = mariaDBSettingsSQL
	}
	if s.mariaDB && s.server.lacksSnapshotIsolation.Load() {
		sql = olderMariaDBSettingsSQL
	}
	rows, err := s.queryRows(sql)
	if sql == mariaDBSettingsSQL && backend.ErrorCode(err) == mysql.ER_UNKNOWN_SYSTEM_VARIABLE {
		s.server.lacksSnapshotIsolation.Store(true)
		return s.readSettings()
	}
	if err := unlessRefused(err); err != nil {
		return err
	}
	if len(rows) != 1 || len(rows[0]) != settingsCells {
		s.settings.current, s.settings.obstacle = true, reasonSession
		return nil
	}
	s.settings.read(rows[0], s.caps.Has(mysql.CLIENT_SESSION_TRACK))
	if s.dialect.settings == nil {
		frozen := s.settings
		s.dialect.settings = &frozen
	}
	return s.checkClock(rows[0][clockCell])
}

func (set *settings) read(row [][]byte, tracksState bool) {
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
	set.rollbackOnTimeout, set.checksSnapshot = isOn(rollbackCell), isOn(snapshotCell)
	set.current, set.schema, set.server = true, bytes.Clone(row[schemaCell]), string(row[serverCell])
	set.foldCase, set.plainCommit = isOn(foldCaseCell), isOn(plainCommitCell)
	set.lockWait, set.idleTimeout = seconds(lockWaitCell), seconds(idleTimeoutCell)
	switch {
	case slices.ContainsFunc(modes, func(mode string) bool { return !slices.Contains(harmlessModes, mode) }):
		set.obstacle = reasonSQLMode
	case set.Repertoire == schema.NoCharacters:
		set.obstacle = reasonCharset
	case !isOn(ordinaryCell) || tracksState && !isOn(untrackedCell):
		set.obstacle = reasonSession
	default:
		set.obstacle = ""
	}
}

// checkClock finds out whether SET timestamp has stopped the session's clock.
func (s *session) checkClock(before []byte) error {
	if !s.settings.mayPinClock {
		return nil
	}
	rows, err := s.queryRows("SELECT CAST(@@timestamp AS BINARY) LIMIT 1")
	if s.settings.mayPinClock = len(rows) != 1 || bytes.Equal(rows[0][0], before); s.settings.mayPinClock {
		s.settings.obstacle = reasonSession
	}
	return unlessRefused(err)
}

// unlessRefused drops the server's refusal of a hidden query, unless the client's
// own statement would have met the same end.
func unlessRefused(err error) error {
	var refusal *mysql.MyError
	if errors.As(err, &refusal) && refusal.Code != mysql.ER_QUERY_INTERRUPTED && refusal.Code != mysql.ER_LOCK_WAIT_TIMEOUT &&
		refusal.Code != mysql.ER_LOCK_DEADLOCK {
		return nil
	}
	return err
}

func (set *settings) pingInterval() time.Duration {
	if set.idleTimeout == 0 {
		return time.Minute
	}
	return set.idleTimeout / 10
}

func (s *session) forgetSettings() {
	s.settings.current, s.transaction.lastMerged = false, false
	s.proofs.forget()
}

// foreseeSettings notes what a statement that can change any setting may do, going by its words.
func (s *session) foreseeSettings(st *statement) error {
	unknown := st.Verb == sqltext.Opaque || !st.whole
	mentions := func(words ...string) bool {
		return unknown || slices.ContainsFunc(words, func(word string) bool { return sqltext.Mentions(st.sql, word) })
	}
	if mentions("USE", "SQL_MODE", "NAMES", "CHAR", "COLLATION") {
		if readsLastStatement(st) { // which asking would change
			s.dialect = &dialect{}
		} else if err := s.endDialect(); err != nil {
			return err
		}
	}
	s.forgetSettings()
	s.settings.mayPinClock = s.settings.mayPinClock || mentions("TIMESTAMP")
	l := sqltext.NewLexer(st.sql, sqltext.Syntax{})
	first, second := l.Next(), l.Next()
	forSession := st.Verb == sqltext.Configure && second.Is("SESSION") && !mayHoldSeveral(st)
	s.settings.oneShot = s.settings.oneShot || mentions("TRANSACTION", "TX_") && !forSession
	if first.Is("USE") {
		s.settings.schema = bytes.Clone(second.Name())
	}
	return nil
}

// endDialect is called before SQL text may change its meaning.
func (s *session) endDialect() error {
	if s.dialect.used && s.dialect.settings == nil && len(s.server.rules.Load().rules) > 0 {
		if err := s.readSettings(); !errors.As(err, new(*mysql.MyError)) && err != nil {
			return err
		}
	}
	s.dialect = &dialect{}
	return nil
}
