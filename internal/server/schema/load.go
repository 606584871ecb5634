package schema

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// These parts of a definition vary with the rows, and with the session's time zone.
var (
	nextAutoIncrement = regexp.MustCompile(` AUTO_INCREMENT=\d+`)
	timestampDefault  = regexp.MustCompile("(` timestamp[^'\n]* DEFAULT ')[12][^']*")
)

// fingerprintSQL returns the statements whose results fingerprint takes. In a transaction that
// has used the table they stay true until it ends, because DDL waits for its metadata lock.
func fingerprintSQL(schema, table string) []string {
	return []string{
		"SHOW CREATE TABLE " + sqltext.TableName(schema, table),
		"SELECT EVENT_MANIPULATION FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA=" +
			sqltext.Text(schema) + " AND EVENT_OBJECT_TABLE=" + sqltext.Text(table),
	}
}

// fingerprint sums up the results of fingerprintSQL.
func fingerprint(results []backend.Result) string {
	definition := timestampDefault.ReplaceAllString(results[0].Cell(1), "$1")
	if options := strings.LastIndex(definition, "\n)"); options >= 0 {
		definition = definition[:options] + nextAutoIncrement.ReplaceAllString(definition[options:], "")
	}
	return definition + "\n" + triggerEvents(results[1])
}

// CheckSQL returns the statements whose results IsCurrent takes.
func (t *Table) CheckSQL() []string {
	return append(fingerprintSQL(t.Schema, t.Name), backend.GrantsSQL)
}

// IsCurrent reports whether the table is still as it was loaded. Without its grants, hotrow's account would be shown no triggers.
func (t *Table) IsCurrent(conn *backend.Conn, results []backend.Result) bool {
	grants, err := conn.Grants(results[len(results)-1])
	return err == nil && grants == t.Grants && fingerprint(results) == t.Fingerprint
}

// triggerEvents returns one list, since a trigger may itself have several events in MariaDB.
func triggerEvents(result backend.Result) string {
	events := result.List()
	slices.Sort(events)
	return strings.Join(events, ",")
}

// Load reads a table's definition. It returns known itself if that still holds.
func Load(conn *backend.Conn, schema, name string, known *Table) (*Table, error) {
	return LoadWithChildren(conn, schema, name, known, false)
}

// LoadWithChildren can look everywhere, for a mode that stores only the net result of many statements, whatever the column.
// It then looks, each time and in every schema, for foreign keys that refer to the table. On MariaDB that opens all tables.
func LoadWithChildren(conn *backend.Conn, schema, name string, known *Table, everywhere bool) (*Table, error) {
	if err := conn.CheckDefaults(); err != nil {
		return nil, err
	}
	grants, err := LoadGrants(conn)
	if err != nil {
		return nil, err
	}
	t := &Table{Schema: schema, Name: name, Quoted: sqltext.TableName(schema, name), MariaDB: conn.MariaDB, Cluster: conn.Cluster}
	t.Grants, t.InsertsGranted = grants.text, grants.Allow("INSERT", schema, name)
	t.AllMetadataVisible = grants.MissingMetadataGrant() == ""
	if !grants.ShowMetadataOf(schema) {
		t.MissingMetadataGrant = grants.MissingMetadataGrant()
	}
	t.RoutinesVisible = grants.Allow("SELECT", "mysql", "proc")
	if err := t.searchStoredCode(conn, grants); err != nil {
		return nil, err
	}
	defer conn.Rollback()
	results, err := conn.Begin(append([]string{"SELECT 1 FROM " + t.Quoted + " LIMIT 0"}, fingerprintSQL(schema, name)...)...)
	// Without TRIGGER the server hides the table's triggers.
	missing := grants.Missing(schema, name, "SELECT", "UPDATE", "TRIGGER")
	if missing != "" && (err == nil || backend.ErrorCode(err) == mysql.ER_TABLEACCESS_DENIED_ERROR) {
		return nil, &GrantError{OnTable: missing, OnSchema: grants.MissingOnSchema(schema)}
	}
	if err != nil {
		return nil, err
	}
	t.Fingerprint = fingerprint(results[1:])
	unchanged := known != nil && known.Fingerprint == t.Fingerprint && known.Grants == t.Grants &&
		known.Cluster == t.Cluster && known.GTIDIsRead == t.GTIDIsRead && known.RowCountMayBeRead == t.RowCountMayBeRead
	if unchanged && !everywhere {
		return known, nil
	}
	if err := t.loadDetails(conn, results[1].Rows[0][1], triggerEvents(results[2])); err != nil {
		return nil, err
	}
	if err := t.loadChildren(conn, everywhere); err != nil {
		return nil, err
	}
	if unchanged && slices.EqualFunc(t.Columns, known.Columns, func(a, b *Column) bool { return a.Keyed == b.Keyed }) {
		return known, nil
	}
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
		shown := sqltext.ReadFacts([]byte(line), sqltext.Syntax{}).Has(sqltext.UsesDefault) || strings.HasSuffix(dataType, "text") || strings.HasSuffix(dataType, "blob")
		column.Optional = column.Optional && (shown || column.AutoIncrement)
	}
}

func afterType(line string) string {
	l := sqltext.NewLexer([]byte(line), sqltext.Syntax{})
	l.Next()
	if l.Peek().Is("(") {
		skipParentheses(&l)
	}
	return line[l.Offset():]
}

func (t *Table) loadDetails(conn *backend.Conn, definition []byte, triggers string) error {
	where := " WHERE TABLE_SCHEMA=" + sqltext.Text(t.Schema) + " AND TABLE_NAME=" + sqltext.Text(t.Name)
	results, err := conn.Run(
		"SELECT 1 FROM information_schema.TABLES"+where+" AND ENGINE='InnoDB' AND TABLE_TYPE='BASE TABLE'",
		"SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, IS_NULLABLE, COLUMN_DEFAULT, EXTRA, GENERATION_EXPRESSION,"+
			"NUMERIC_PRECISION, COALESCE(NUMERIC_SCALE, DATETIME_PRECISION), CHARACTER_MAXIMUM_LENGTH,"+
			"CHARACTER_OCTET_LENGTH, CHARACTER_SET_NAME, COLLATION_NAME FROM information_schema.COLUMNS"+where+" ORDER BY ORDINAL_POSITION",
		"SHOW INDEX FROM "+t.Quoted,
		"SELECT COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE"+where+" AND REFERENCED_TABLE_NAME IS NOT NULL")
	if err != nil {
		return err
	}
	t.InnoDB, t.HasTriggers = len(results[0].Rows) > 0, triggers != ""
	t.UpdateTrigger, t.InsertTrigger = strings.Contains(triggers, "UPDATE"), strings.Contains(triggers, "INSERT")
	for position, row := range results[1].Rows {
		t.Columns = append(t.Columns, newColumn(position, row))
	}
	for position, row := range results[1].Rows {
		t.Columns[position].inputs = t.constrainInputs(string(row[6]))
	}
	t.readIndexes(results[2])
	t.ForeignKeys = len(results[3].Rows) > 0
	t.markKeyed(results[3])
	t.Checks = expressionsAfter("CHECK", definition)
	t.ComputesBySession = slices.ContainsFunc(slices.Concat(t.Checks, expressionsAfter("AS", definition)), t.mayDependOnSession)
	t.findDroppedDefaults(string(definition))
	return nil
}

// maxOpenedTables keeps a load quick on MariaDB, which opens every table to list foreign keys. A batch is right without that list.
const maxOpenedTables = "300"

// loadChildren has nothing to learn unless some index is not unique: a foreign key refers only to columns of an index.
func (t *Table) loadChildren(conn *backend.Conn, everywhere bool) error {
	if !slices.ContainsFunc(t.Columns, func(c *Column) bool { return c.Indexed && !c.Keyed }) {
		return nil
	}
	if !everywhere && conn.MariaDB {
		tooMany, err := conn.Query("SELECT COUNT(*)>" + maxOpenedTables + " FROM information_schema.TABLES WHERE TABLE_SCHEMA=" + sqltext.Text(t.Schema))
		if err != nil || tooMany.Cell(0) == "1" {
			return err
		}
	}
	sql := "SELECT REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_SCHEMA=" +
		sqltext.Text(t.Schema) + " AND REFERENCED_TABLE_NAME=" + sqltext.Text(t.Name)
	if !everywhere {
		sql += " AND TABLE_SCHEMA=" + sqltext.Text(t.Schema)
	}
	referenced, err := conn.Query(sql)
	t.markKeyed(referenced)
	return err
}

func (t *Table) markKeyed(names backend.Result) {
	for _, name := range names.List() {
		if column := t.Column(name); column != nil {
			column.markKeyed()
		}
	}
}

func (t *Table) readIndexes(result backend.Result) {
	type uniqueIndex struct {
		name     string
		columns  []*Column
		inputs   []*Column // of its expressions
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
		inputs := t.constrainInputs(cell("Expression"))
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
		index.inputs = append(index.inputs, inputs...)
		index.unusable = index.unusable || column == nil || column.Class == Other || column.Class == OtherNumber ||
			cell("Sub_part") != "" || cell("Index_type") != "BTREE" || cell("Visible") == "NO" || cell("Ignored") == "YES"
	}
	t.UniqueIndexes = len(indexes)
	for _, index := range indexes {
		includes := func(key []*Column) bool {
			return !slices.ContainsFunc(key, func(c *Column) bool { return !slices.Contains(index.columns, c) })
		}
		if index.unusable || !slices.ContainsFunc(t.Keys, includes) { // otherwise it cannot collide where that key does not
			for _, column := range slices.Concat(index.columns, index.inputs) {
				column.markKeyed()
			}
		}
		if !index.unusable {
			t.Keys, t.KeyNames = append(t.Keys, index.columns), append(t.KeyNames, sqltext.Name(index.name))
		}
	}
}
