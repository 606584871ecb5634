package rewrite

import (
	"strings"

	"github.com/hotrow/hotrow/internal/sqltext"
)

const maxReachedTables = 64

// TableName aliases a statement's text. Schema is nil if the name is not qualified.
type TableName struct{ Schema, Table []byte }

// Reach is every way in which the text of a query or a change gets at rows.
// It reuses its storage from one Scan to the next.
type Reach struct {
	Tables []TableName
	// Anything is set if Tables may be incomplete: by several statements, or text that only the server can read.
	Anything bool
	Calls    bool // what may be a stored function
	Writes   bool
	// Inserts is set if it writes only by adding rows, and reads none.
	Inserts bool
	Locks   bool // by FOR UPDATE, FOR SHARE or LOCK IN SHARE MODE

	levels   []nesting
	selects  int
	lockList bool // FOR UPDATE OF
}

// LocksPartly reports whether a locking read may also read from the snapshot, as a subquery does.
func (r *Reach) LocksPartly() bool {
	return r.Locks && !r.Writes && (r.selects > 1 || r.lockList && len(r.Tables) > 1)
}

// Scan reads a statement that is neither DDL nor sqltext.Opaque.
func (r *Reach) Scan(sql []byte, syntax sqltext.Syntax) {
	*r = Reach{Tables: r.Tables[:0], levels: append(r.levels[:0], nesting{})}
	l := sqltext.NewLexer(sql, syntax)
	var previous sqltext.Token
	for token := l.Next(); token.Kind != sqltext.End && !r.Anything; token = l.Next() {
		switch {
		case token.Kind == sqltext.Executable && token.Text[2] == '+': // a hint reads nothing
			continue
		case token.Kind == sqltext.Executable || token.Kind == sqltext.Broken || previous.Is(";"):
			r.Anything = true
		case token.Kind == sqltext.Symbol:
			r.symbol(token)
		case !token.IsName() || previous.Is("@") && !token.Spaced:
		case token.Kind == sqltext.Word && !previous.Is(".") && r.keyword(previous, token, &l):
		case r.level().wantTable:
			r.table(token, &l)
		case l.Peek().Is("("):
			r.Calls = r.Calls || previous.Is(".") || !isBuiltIn(token)
		}
		previous = token
	}
}

func (r *Reach) level() *nesting { return &r.levels[len(r.levels)-1] }

func (r *Reach) symbol(token sqltext.Token) {
	level := r.level()
	switch wantTable := level.wantTable; token.Text[0] {
	case '(':
		level.wantTable = false
		r.levels = append(r.levels, nesting{from: wantTable, wantTable: wantTable})
	case ')':
		r.levels = r.levels[:max(len(r.levels)-1, 1)]
	case ',':
		level.wantTable = level.from
	case '{':
		r.Anything = true
	}
}

func (r *Reach) keyword(previous, token sqltext.Token, l *sqltext.Lexer) bool {
	switch level := r.level(); {
	case token.Is("SELECT"):
		*level, r.Inserts = nesting{query: true}, false
		r.selects++
	case token.Is("FROM"):
		level.from, level.wantTable = level.query, level.query
	case token.IsAny("JOIN", "ORDER", "GROUP") && previous.Is("FOR"): // in an index hint
	case token.IsAny("JOIN", "STRAIGHT_JOIN"):
		level.wantTable = level.from
	case token.Is("TABLE"):
		level.wantTable, r.Inserts = true, false
	case token.IsAny("UPDATE", "SHARE") && previous.Is("FOR"), token.Is("SHARE") && previous.Is("IN"):
		r.Locks, r.lockList, level.from = true, r.lockList || l.Peek().Is("OF"), false
	case token.Is("UPDATE") && previous.Is("KEY"):
		level.from, r.Inserts = false, false
	case token.IsAny("UPDATE", "DELETE"):
		*level, r.Writes = nesting{query: true, from: true, wantTable: true}, true
	case token.IsAny("INSERT", "REPLACE", "LOAD") && previous.Kind == sqltext.End:
		level.wantTable, r.Writes, r.Inserts = !token.Is("LOAD"), true, token.Is("INSERT")
	case token.Is("USING") && r.Writes && level.from && !l.Peek().Is("("):
		level.wantTable = true
	case token.IsAny("WHERE", "SET", "GROUP", "HAVING", "ORDER", "LIMIT", "UNION", "VALUES", "DUAL", "WITH", "RETURNING"):
		level.from, level.wantTable = false, false
	case token.Is("INTO"):
		level.from = false
	default:
		return token.IsAny("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "LATERAL")
	}
	return true
}

func (r *Reach) table(first sqltext.Token, l *sqltext.Lexer) {
	name := TableName{Table: first.Name()}
	if l.Peek().Is(".") {
		l.Next()
		name = TableName{Schema: name.Table, Table: l.Next().Name()}
	}
	r.Tables, r.Anything, r.level().wantTable = append(r.Tables, name), len(r.Tables) >= maxReachedTables, false
}

// builtIn is words that come before a parenthesis and, unquoted, never call a stored function on
// MySQL or MariaDB. One that is missing costs only a flush.
var builtIn = func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(`
		ABS ADDDATE ADDTIME AGAINST ALL AND ANY ANY_VALUE AS ASCII AVG BETWEEN BIN BINARY BIN_TO_UUID BIT_AND BIT_COUNT BIT_OR
		BIT_XOR BY CASE CAST CEIL CEILING CHAR CHARACTER_LENGTH CHAR_LENGTH COALESCE CONCAT CONCAT_WS CONNECTION_ID CONV CONVERT
		CONVERT_TZ COUNT CRC32 CURDATE CURRENT_DATE CURRENT_ROLE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER CURTIME DATABASE DATE
		DATEDIFF DATETIME DATE_ADD DATE_FORMAT DATE_SUB DAY DAYOFMONTH DAYOFWEEK DAYOFYEAR DECIMAL DEFAULT DENSE_RANK DISTINCT DIV
		DO ELSE ELT EXCEPT EXISTS EXP EXTRACT FIELD FIND_IN_SET FIRST_VALUE FLOOR FORMAT FOUND_ROWS FROM_BASE64 FROM_UNIXTIME GET_LOCK
		GREATEST GROUP_CONCAT HEX HOUR IF IFNULL IN INDEX INET6_ATON INET6_NTOA INET_ATON INET_NTOA INSERT INSTR INTERSECT INTERVAL
		ISNULL JSON_ARRAY JSON_ARRAYAGG JSON_CONTAINS JSON_CONTAINS_PATH JSON_EXTRACT JSON_KEYS JSON_LENGTH JSON_MERGE_PATCH
		JSON_OBJECT JSON_OBJECTAGG JSON_REMOVE JSON_REPLACE JSON_SEARCH JSON_SET JSON_TYPE JSON_UNQUOTE JSON_VALID JSON_VALUE KEY
		LAG LAST_DAY LAST_INSERT_ID LAST_VALUE LEAD LEAST LEFT LENGTH LIKE LN LOCALTIME LOCALTIMESTAMP LOCATE LOG LOG10 LOG2 LOWER
		LPAD LTRIM MATCH MAX MD5 MICROSECOND MIN MINUTE MOD MONTH NOT NOW NTILE NULLIF ON OR OVER PARTITION POSITION POW POWER QUARTER RAND
		RANK REGEXP REGEXP_LIKE REGEXP_REPLACE REGEXP_SUBSTR RELEASE_LOCK REPEAT REPLACE REVERSE RIGHT ROUND ROW ROW_COUNT ROW_NUMBER
		RPAD RTRIM SCHEMA SECOND SHA1 SHA2 SIGN SLEEP SQRT STDDEV STRCMP STR_TO_DATE SUBDATE SUBSTR SUBSTRING SUBSTRING_INDEX SUM
		SYSDATE THEN TIME TIMEDIFF TIMESTAMP TIMESTAMPADD TIMESTAMPDIFF TO_BASE64 TO_DAYS TRIM TRUNCATE UNHEX UNIX_TIMESTAMP UPPER
		USER USING UTC_DATE UTC_TIMESTAMP UUID UUID_SHORT UUID_TO_BIN VALUE VERSION WEEK WEEKDAY WHEN XOR YEAR YEARWEEK`) {
		set[word] = true
	}
	return set
}()

func isBuiltIn(name sqltext.Token) bool {
	return name.Kind == sqltext.Word && builtIn[strings.ToUpper(string(name.Text))]
}
