package bucket

import (
	"slices"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

// path is how a statement can change a table without naming it: by a view, a trigger or a cascade.
type path struct {
	name  string
	verbs []string
}

var verbsByEvent = map[string][]string{
	"INSERT": {"INSERT", "REPLACE", "LOAD"},
	"UPDATE": {"UPDATE"},
	"DELETE": {"DELETE", "REPLACE"},
	"VIEW":   {"UPDATE", "DELETE", "REPLACE"},
}

func (p path) isIn(sql []byte) bool {
	return slices.ContainsFunc(p.verbs, func(verb string) bool { return rewrite.HasWord(sql, verb) }) && rewrite.HasWord(sql, p.name)
}

// ReachedBy reports whether a statement may change the table's counters by way of another name.
func (t *Table) ReachedBy(sql []byte) bool {
	paths := t.paths.Load()
	return paths != nil && slices.ContainsFunc(*paths, func(p path) bool { return p.isIn(sql) })
}

// loadPaths looks only in the table's own schema.
func (l *Layout) loadPaths(conn *backend.Conn) ([]path, error) {
	schema := sqltext.Text(l.Table.Schema)
	results, err := conn.Run(
		"SELECT TABLE_NAME, 'VIEW', VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA="+schema,
		"SELECT EVENT_OBJECT_TABLE, EVENT_MANIPULATION, ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA="+schema,
		"SELECT REFERENCED_TABLE_NAME, 'DELETE', CONCAT('DELETE ', TABLE_NAME) FROM information_schema.REFERENTIAL_CONSTRAINTS"+
			" WHERE CONSTRAINT_SCHEMA="+schema+" AND DELETE_RULE='CASCADE'")
	if err != nil {
		return nil, err
	}
	// Each row is a name, what sets it off, and the SQL that then runs.
	rows := slices.Concat(results[0].Rows, results[1].Rows, results[2].Rows)
	var paths []path
	for found := -1; found < len(paths); {
		found = len(paths)
		rows = slices.DeleteFunc(rows, func(row [][]byte) bool {
			leads := l.leadsHere(row[2], string(row[1]) == "VIEW", paths)
			if leads {
				paths = append(paths, path{string(row[0]), verbsByEvent[string(row[1])]})
			}
			return leads
		})
	}
	return paths, nil
}

func (l *Layout) leadsHere(body []byte, isView bool, paths []path) bool {
	has := func(word string) bool { return rewrite.HasWord(body, word) }
	if isView { // its definition is empty without SHOW VIEW
		return len(body) == 0 || has(l.Table.Name) || slices.ContainsFunc(paths, func(p path) bool { return has(p.name) })
	}
	usesCounters := has("DELETE") || has("REPLACE")
	for _, c := range l.Counters {
		usesCounters = usesCounters || has(c.Name)
	}
	return usesCounters && has(l.Table.Name) || has("CALL") || slices.ContainsFunc(paths, func(p path) bool { return p.isIn(body) })
}
