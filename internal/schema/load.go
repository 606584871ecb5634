package schema

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/sqltext"
)

// These parts of a definition vary with the rows, and with the session's time zone.
var (
	nextAutoIncrement = regexp.MustCompile(` AUTO_INCREMENT=\d+`)
	timestampDefault  = regexp.MustCompile("(` timestamp[^'\n]* DEFAULT ')[12][^']*")
)

// FingerprintSQL returns the statements whose results Fingerprint takes. In a transaction that
// has used the table they stay true until it ends, because DDL waits for its metadata lock.
func FingerprintSQL(schema, table string) []string {
	return []string{
		"SHOW CREATE TABLE " + sqltext.TableName(schema, table),
		"SELECT EVENT_MANIPULATION FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA=" +
			sqltext.Text(schema) + " AND EVENT_OBJECT_TABLE=" + sqltext.Text(table),
	}
}

// Fingerprint sums up the results of FingerprintSQL.
func Fingerprint(results []backend.Result) string {
	definition := timestampDefault.ReplaceAllString(string(results[0].Rows[0][1]), "$1")
	if options := strings.LastIndex(definition, "\n)"); options >= 0 {
		definition = definition[:options] + nextAutoIncrement.ReplaceAllString(definition[options:], "")
	}
	return definition + "\n" + triggerEvents(results[1])
}

// CheckSQL returns the statements whose results IsCurrent takes.
func (t *Table) CheckSQL() []string {
	return append(FingerprintSQL(t.Schema, t.Name), backend.GrantsSQL)
}

// IsCurrent reports whether the table is still as it was loaded. Without its grants, hotrow's account would be shown no triggers.
func (t *Table) IsCurrent(conn *backend.Conn, results []backend.Result) bool {
	grants, err := conn.Grants(results[len(results)-1])
	return err == nil && grants == t.Grants && Fingerprint(results) == t.Fingerprint
}

// triggerEvents returns one list, since a trigger may itself have several events in MariaDB.
func triggerEvents(result backend.Result) string {
	var events []string
	for _, row := range result.Rows {
		events = append(events, string(row[0]))
	}
	slices.Sort(events)
	return strings.Join(events, ",")
}

// Load reads a table's definition. It returns known itself if that still holds.
func Load(conn *backend.Conn, schema, name string, known *Table) (*Table, error) {
	grants, err := LoadGrants(conn)
	if err != nil {
		return nil, err
	}
	t := &Table{Schema: schema, Name: name, Quoted: sqltext.TableName(schema, name), MariaDB: conn.MariaDB}
	t.Grants, t.InsertsGranted = grants.text, grants.Allow("INSERT", schema, name)
	if t.SeenFromAll = grants.MissingSight() == ""; !grants.Sees(schema) {
		t.MissingSight = grants.MissingSight()
	}

	defer conn.Rollback()
	results, err := conn.Run(append([]string{"BEGIN", "SELECT 1 FROM " + t.Quoted + " LIMIT 0"}, FingerprintSQL(schema, name)...)...)
	if err != nil {
		return nil, err
	}
	// Without TRIGGER the server hides the table's triggers.
	if missing := grants.Missing(schema, name, "SELECT", "UPDATE", "TRIGGER"); missing != "" {
		return nil, fmt.Errorf("hotrow's account lacks a grant; run: %s", missing)
	}
	t.Fingerprint = Fingerprint(results[2:])
	if known != nil && known.Fingerprint == t.Fingerprint && known.Grants == t.Grants {
		return known, nil
	}
	events := triggerEvents(results[3])
	t.UpdateTrigger, t.InsertTrigger = strings.Contains(events, "UPDATE"), strings.Contains(events, "INSERT")
	t.Checks = checkExpressions(results[2].Rows[0][1])
	if err := t.loadDetails(conn); err != nil {
		return nil, err
	}
	t.findDroppedDefaults(string(results[2].Rows[0][1]))
	return t, nil
}

// findDroppedDefaults notes nullable columns that an INSERT must name, after ALTER COLUMN ... DROP DEFAULT.
// Only SHOW CREATE TABLE tells them apart, and MySQL's not for TEXT and BLOB.
func (t *Table) findDroppedDefaults(definition string) {
	for _, column := range t.Columns {
		_, line, _ := strings.Cut(definition, "\n  "+column.Quoted+" ")
		line, _, _ = strings.Cut(line, "\n")
		dataType, _, _ := strings.Cut(strings.TrimSuffix(line, ","), " ")
		column.Attributes = afterType(line)
		shown := strings.Contains(line, " DEFAULT ") || strings.HasSuffix(dataType, "text") || strings.HasSuffix(dataType, "blob")
		column.Optional = column.Optional && (shown || column.AutoIncrement)
	}
}

func afterType(line string) string {
	l := sqltext.NewLexer([]byte(line), sqltext.Syntax{})
	if l.Next(); l.Peek().Is("(") {
		for token := l.Next(); token.Kind != sqltext.End && !token.Is(")"); {
			token = l.Next()
		}
	}
	return line[l.Offset():]
}

func (t *Table) loadDetails(conn *backend.Conn) error {
	schema, name := sqltext.Text(t.Schema), sqltext.Text(t.Name)
	where := " WHERE TABLE_SCHEMA=" + schema + " AND TABLE_NAME=" + name
	results, err := conn.Run(
		"SELECT 1 FROM information_schema.TABLES"+where+" AND ENGINE='InnoDB' AND TABLE_TYPE='BASE TABLE'",
		"SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, IS_NULLABLE, COLUMN_DEFAULT, EXTRA, GENERATION_EXPRESSION,"+
			"NUMERIC_PRECISION, COALESCE(NUMERIC_SCALE, DATETIME_PRECISION), CHARACTER_MAXIMUM_LENGTH,"+
			"CHARACTER_OCTET_LENGTH, CHARACTER_SET_NAME, COLLATION_NAME FROM information_schema.COLUMNS"+where+" ORDER BY ORDINAL_POSITION",
		"SHOW INDEX FROM "+t.Quoted,
		"SELECT COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE"+where+" AND REFERENCED_TABLE_NAME IS NOT NULL",
		"SELECT REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE WHERE TABLE_SCHEMA="+schema+
			" AND REFERENCED_TABLE_SCHEMA="+schema+" AND REFERENCED_TABLE_NAME="+name)
	if err != nil {
		return err
	}
	t.InnoDB = len(results[0].Rows) > 0
	for position, row := range results[1].Rows {
		t.Columns = append(t.Columns, newColumn(position, row))
	}
	for _, row := range results[1].Rows {
		t.constrainInputs(row[6])
	}
	t.readIndexes(results[2])
	t.ForeignKeys = len(results[3].Rows) > 0
	for _, row := range slices.Concat(results[3].Rows, results[4].Rows) {
		if column := t.Column(string(row[0])); column != nil {
			column.Constrained = true
		}
	}
	return nil
}

// constrainInputs marks the columns of an expression, which the server prints with quoted names.
func (t *Table) constrainInputs(expression []byte) {
	lower := strings.ToLower(string(expression))
	for _, column := range t.Columns {
		if strings.Contains(lower, strings.ToLower(column.Quoted)) {
			column.Constrained = true
		}
	}
}

func (t *Table) readIndexes(result backend.Result) {
	type uniqueIndex struct {
		name     string
		columns  []*Column
		unusable bool
	}
	var indexes []uniqueIndex // the server lists the primary key first
	for _, row := range result.Rows {
		cell := func(name string) string {
			if i := slices.Index(result.Columns, name); i >= 0 {
				return string(row[i])
			}
			return ""
		}
		t.constrainInputs([]byte(cell("Expression")))
		column := t.Column(cell("Column_name"))
		if column != nil {
			column.Indexed = true
		}
		if cell("Non_unique") != "0" {
			continue
		}
		if len(indexes) == 0 || indexes[len(indexes)-1].name != cell("Key_name") {
			indexes = append(indexes, uniqueIndex{name: cell("Key_name")})
		}
		index := &indexes[len(indexes)-1]
		if column != nil {
			column.Constrained = true
			index.columns = append(index.columns, column)
		}
		index.unusable = index.unusable || column == nil || column.Class == Other || column.Class == OtherNumber ||
			cell("Sub_part") != "" || cell("Index_type") != "BTREE" || cell("Visible") == "NO" || cell("Ignored") == "YES"
	}
	t.UniqueIndexes = len(indexes)
	for _, index := range indexes {
		if !index.unusable {
			t.Keys, t.KeyNames = append(t.Keys, index.columns), append(t.KeyNames, sqltext.Name(index.name))
		}
	}
}

// checkExpressions reads SHOW CREATE TABLE, since information_schema garbles quotes in them.
func checkExpressions(definition []byte) []string {
	var checks []string
	l := sqltext.NewLexer(definition, sqltext.Syntax{})
	for token := l.Next(); token.Kind != sqltext.End; token = l.Next() {
		if !token.Is("CHECK") || !l.Peek().Is("(") {
			continue
		}
		start := l.Offset()
		l.Next()
		for depth := 1; depth > 0 && token.Kind != sqltext.End; {
			if token = l.Next(); token.Is("(") {
				depth++
			} else if token.Is(")") {
				depth--
			}
		}
		checks = append(checks, strings.TrimSpace(string(definition[start:l.Offset()])))
	}
	return checks
}
