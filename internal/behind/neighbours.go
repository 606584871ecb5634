package behind

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/schema"
	"github.com/hotrow/hotrow/internal/sqltext"
)

const (
	neighbourLife = 5 * time.Second
	maxNeighbours = 10_000
	maxAncestors  = 64
)

type tableName struct{ schema, name string }

// is errs on the side of yes, since case may or may not matter to the server.
func (n tableName) is(t *table) bool {
	return strings.EqualFold(n.name, t.name) && strings.EqualFold(n.schema, t.schema)
}

func isSystemSchema(name string) bool {
	return slices.ContainsFunc([]string{"information_schema", "performance_schema", "mysql", "sys"},
		func(system string) bool { return strings.EqualFold(name, system) })
}

// neighbour is how a name in a statement can lead to other tables. The zero value can lead anywhere.
type neighbour struct {
	isTable    bool        // not a view, and not hidden from hotrow's account
	noTriggers bool        // and hotrow's account would see them
	parents    []tableName // by foreign key
	expires    time.Time
}

// neighbours looks names up as statements use them, and remembers them for a while.
type neighbours struct {
	pool *backend.Pool

	mu     sync.Mutex
	known  map[tableName]neighbour
	viewed map[tableName]neighbour // isTable is set if no view in its schema may show the table
}

// forget is for when definitions may have changed.
func (n *neighbours) forget() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.known, n.viewed = nil, nil
}

// cached has one caller renew an old entry while the others go on using it.
func (n *neighbours) cached(cache *map[tableName]neighbour, name tableName, load func(*backend.Conn, tableName) (neighbour, error)) neighbour {
	now := time.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	if *cache == nil || len(*cache) >= maxNeighbours {
		*cache = map[tableName]neighbour{}
	}
	entries := *cache // a load that races forget ends up in the forgotten map
	found, known := entries[name]
	if now.Before(found.expires) {
		return found
	}
	if known && now.Before(found.expires.Add(neighbourLife)) {
		found.expires = now.Add(neighbourLife)
		entries[name] = found
	}
	n.mu.Unlock()
	err := n.pool.Do(func(conn *backend.Conn) (err error) {
		found, err = load(conn, name)
		return err
	})
	if n.mu.Lock(); err != nil {
		found = neighbour{}
	}
	found.expires = now.Add(neighbourLife)
	entries[name] = found
	return found
}

func (n *neighbours) get(name tableName) neighbour { return n.cached(&n.known, name, loadNeighbour) }

func loadNeighbour(conn *backend.Conn, name tableName) (neighbour, error) {
	grants, err := schema.LoadGrants(conn)
	if err != nil {
		return neighbour{}, err
	}
	inSchema, named := sqltext.Text(name.schema), sqltext.Text(name.name)
	where := " WHERE TABLE_SCHEMA=" + inSchema + " AND TABLE_NAME=" + named
	results, err := conn.Run(
		"SELECT 1 FROM information_schema.TABLES"+where+" AND TABLE_TYPE<>'VIEW'",
		"SELECT 1 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA="+inSchema+" AND EVENT_OBJECT_TABLE="+named,
		"SELECT REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME FROM information_schema.KEY_COLUMN_USAGE"+where+
			" AND REFERENCED_TABLE_NAME IS NOT NULL")
	if err != nil {
		return neighbour{}, err
	}
	found := neighbour{
		isTable:    len(results[0].Rows) > 0,
		noTriggers: len(results[1].Rows) == 0 && grants.Allow("TRIGGER", name.schema, name.name),
	}
	for _, cells := range results[2].Rows {
		found.parents = append(found.parents, tableName{string(cells[0]), string(cells[1])})
	}
	return found, nil
}

// isViewed reports whether a view in the table's schema may show it. A definition that hotrow's account may not see is empty.
func (n *neighbours) isViewed(t *table) bool {
	return !n.cached(&n.viewed, tableName{t.schema, t.name}, func(conn *backend.Conn, name tableName) (neighbour, error) {
		results, err := conn.Run("SELECT 1 FROM information_schema.VIEWS WHERE TABLE_SCHEMA=" + sqltext.Text(name.schema) +
			" AND (COALESCE(VIEW_DEFINITION,'')='' OR LOCATE(" + sqltext.Text(sqltext.Name(name.name)) + ",VIEW_DEFINITION)) LIMIT 1")
		return neighbour{isTable: err == nil && len(results[0].Rows) == 0}, err
	}).isTable
}

// cascadesTo reports whether foreign keys lead from a change of the named table to a change of t.
func (n *neighbours) cascadesTo(t *table, changed tableName) bool {
	ancestors := []tableName{{t.schema, t.name}}
	for i := 0; i < len(ancestors); i++ {
		for _, parent := range n.get(ancestors[i]).parents {
			if strings.EqualFold(parent.name, changed.name) && strings.EqualFold(parent.schema, changed.schema) || len(ancestors) > maxAncestors {
				return true
			}
			if !slices.Contains(ancestors, parent) {
				ancestors = append(ancestors, parent)
			}
		}
	}
	return false
}
