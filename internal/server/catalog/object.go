package catalog

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/access"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// object is where a name leads. One that surely does not exist leads nowhere. It never changes once loaded.
type object struct {
	unseen bool
	isView bool
	bodies []body // a view's definition, a routine's, or a table's triggers
	keys   []foreignKey

	autoIncrement   string
	hasBeforeInsert bool
	// writesInPlace means that a write cannot be rolled back, or may take a default from its session.
	writesInPlace bool
}

type body struct {
	*access.Scan
	on access.Events // that set off a trigger
}

type foreignKey struct {
	parent             Name
	columns            []string // of the parent
	onUpdate, onDelete bool     // that change of the parent changes the child
}

// loadObject takes a name without a table for all the views of its schema.
func loadObject(conn *backend.Conn, name Name) (*object, error) {
	grants, err := schema.LoadGrants(conn)
	switch {
	case err != nil:
		return nil, err
	case name.routine:
		// Nothing less shows that a routine does not exist.
		return loadRoutine(conn, name, grants.Allow("SELECT", "", "") && grants.Allow("SELECT", name.Schema, ""))
	case name.Name == "":
		views, err := conn.Query("SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA=" + sqltext.Text(name.Schema))
		return viewOf(views), err
	default:
		return loadTable(conn, name, grants)
	}
}

func viewOf(definitions backend.Result) *object {
	o := &object{isView: true}
	for _, row := range definitions.Rows { // empty without SHOW VIEW
		o.unseen, o.bodies = o.unseen || len(row[0]) == 0, append(o.bodies, body{Scan: scanned(row[0], sqltext.Syntax{})})
	}
	return o
}

func loadTable(conn *backend.Conn, name Name, grants schema.Grants) (*object, error) {
	inSchema, named := sqltext.Text(name.Schema), sqltext.Text(name.Name)
	where := " WHERE TABLE_SCHEMA=" + inSchema + " AND TABLE_NAME=" + named
	results, err := conn.Run(
		"SELECT VIEW_DEFINITION FROM information_schema.VIEWS"+where,
		"SELECT TRIGGER_NAME, EVENT_MANIPULATION, ACTION_TIMING FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA="+inSchema+" AND EVENT_OBJECT_TABLE="+named,
		"SELECT CONSTRAINT_NAME, UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME, UPDATE_RULE, DELETE_RULE"+
			" FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA="+inSchema+" AND TABLE_NAME="+named,
		"SELECT CONSTRAINT_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE"+where+" AND REFERENCED_TABLE_NAME IS NOT NULL",
		"SELECT 1 FROM information_schema.TABLES"+where+" AND (ENGINE<>'InnoDB' OR TABLE_TYPE<>'BASE TABLE')",
		"SELECT COLUMN_NAME, COLUMN_DEFAULT, EXTRA FROM information_schema.COLUMNS"+where+" ORDER BY ORDINAL_POSITION")
	if err != nil {
		return nil, err
	}
	if len(results[0].Rows) > 0 {
		return viewOf(results[0]), nil
	}
	o := &object{unseen: !grants.Allow("TRIGGER", name.Schema, name.Name), keys: foreignKeys(results[2], results[3])}
	o.writesInPlace = len(results[4].Rows) > 0
	for _, row := range results[5].Rows {
		if bytes.Contains(row[2], []byte("auto_increment")) {
			o.autoIncrement = string(row[0])
		}
		// MariaDB quotes a default that is no expression, and MySQL marks one that is.
		if conn.MariaDB || bytes.Contains(row[2], []byte("DEFAULT_GENERATED")) {
			expression := scanned(bytes.ReplaceAll(row[1], []byte(`\'`), []byte("'")), sqltext.Syntax{})
			o.writesInPlace = o.writesInPlace || len(expression.Uses) > 0 || expression.UsesSession()
		}
	}
	for _, row := range results[1].Rows {
		o.hasBeforeInsert = o.hasBeforeInsert || string(row[2]) == "BEFORE" && eventsOf(string(row[1]))&access.Insert != 0
		if err := o.addBody(conn, "TRIGGER", name.Schema, string(row[0]), eventsOf(string(row[1]))); err != nil {
			return nil, err
		}
	}
	return o, nil
}

// eventsOf reads a list, since a trigger may have several events in MariaDB.
func eventsOf(list string) (events access.Events) {
	for word, event := range map[string]access.Events{"INSERT": access.Insert, "UPDATE": access.Update, "DELETE": access.Delete} {
		if strings.Contains(list, word) {
			events |= event
		}
	}
	return events
}

func foreignKeys(constraints, columns backend.Result) (keys []foreignKey) {
	changesChild := func(rule []byte) bool { return !slices.Contains([]string{"RESTRICT", "NO ACTION"}, string(rule)) }
	for _, row := range constraints.Rows {
		key := foreignKey{parent: Name{Schema: string(row[1]), Name: string(row[2])}, onUpdate: changesChild(row[3]), onDelete: changesChild(row[4])}
		for _, column := range columns.Rows {
			if string(column[0]) == string(row[0]) {
				key.columns = append(key.columns, string(column[1]))
			}
		}
		keys = append(keys, key)
	}
	return keys
}

func loadRoutine(conn *backend.Conn, name Name, seesAll bool) (*object, error) {
	kinds, err := conn.Query("SELECT ROUTINE_TYPE FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA=" + sqltext.Text(name.Schema) +
		" AND ROUTINE_NAME=" + sqltext.Text(name.Name))
	o := &object{unseen: !seesAll}
	for _, kind := range kinds.List() {
		if kind != "FUNCTION" && kind != "PROCEDURE" {
			o.unseen = true
		} else if err := o.addBody(conn, kind, name.Schema, name.Name, 0); err != nil {
			return nil, err
		}
	}
	return o, err
}

// addBody reads SHOW CREATE, since information_schema drops the escapes from a body's strings.
func (o *object) addBody(conn *backend.Conn, kind, inSchema, name string, on access.Events) error {
	shown, err := conn.Query("SHOW CREATE " + kind + " " + sqltext.TableName(inSchema, name))
	if err != nil {
		return err
	}
	sqlMode, sql := shown.Cell(1), shown.Rows[0][2]
	l, headEnd := sqltext.NewLexer(sql, sqltext.SyntaxOf(sqlMode)), "("
	if kind == "TRIGGER" {
		headEnd = "EACH"
	}
	token := l.Next()
	for token.Kind != sqltext.End && !token.Is(headEnd) {
		token = l.Next()
	}
	// In MariaDB's Oracle mode a procedure is called without CALL.
	o.unseen = o.unseen || token.Kind == sqltext.End || strings.Contains(sqlMode, "ORACLE")
	o.bodies = append(o.bodies, body{scanned(sql[l.Offset():], sqltext.SyntaxOf(sqlMode)), on})
	return nil
}
