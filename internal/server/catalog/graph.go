package catalog

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/sql/access"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

const (
	// objectLife is how long DDL that bypasses hotrow can go unnoticed. An object in use is read again before that.
	objectLife         = 5 * time.Second
	refreshObjectAfter = 3 * time.Second
	maxObjects         = 10_000
	maxSteps           = 1024
	graphConnections   = 2
)

// Name is a table, a view or a routine.
type Name struct {
	Schema, Name string
	routine      bool
}

// is errs on the side of yes, since case may or may not matter to the server.
func (n Name) is(other Name) bool {
	return strings.EqualFold(n.Name, other.Name) && strings.EqualFold(n.Schema, other.Schema)
}

// Graph knows how a statement can get at tables that it does not name: by views, triggers, routines
// and foreign keys. It looks names up as statements use them. What it cannot see may lead anywhere.
// In a nil Graph every name is a plain table.
type Graph struct {
	load  func(Name) (*object, error)
	close func()

	mu    sync.Mutex
	known map[Name]*lookup
}

// lookup is guarded by Graph.mu.
type lookup struct {
	object  *object
	began   time.Time
	loading chan struct{} // closed when the load in flight ends; nil if there is none
}

// NewGraph returns a Graph with connections of its own, so that no statement waits behind a rule's flushes.
func NewGraph(shared *backend.Pool) *Graph {
	pool := shared.Annex(graphConnections)
	return &Graph{close: pool.CloseIdle, load: func(name Name) (*object, error) {
		return backend.Ask(pool, func(conn *backend.Conn) (*object, error) { return loadObject(conn, name) })
	}}
}

// Close closes the connections that are idle.
func (g *Graph) Close() { g.close() }

// Forget is for when definitions may have changed.
func (g *Graph) Forget() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.known = nil
}

func (g *Graph) object(name Name) *object {
	if g == nil {
		return &object{}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.known[name]
	if l == nil {
		l = &lookup{object: &object{unseen: true}}
		if g.known == nil || len(g.known) >= maxObjects {
			g.known = map[Name]*lookup{}
		}
		g.known[name] = l
	}
	age := time.Since(l.began)
	if age > refreshObjectAfter && l.loading == nil {
		l.loading = make(chan struct{})
		go g.refresh(name, l)
	}
	if loading := l.loading; age > objectLife {
		g.mu.Unlock()
		<-loading
		g.mu.Lock()
	}
	return l.object
}

// refresh keeps what was last known if the server cannot be asked, and then tries again soon.
func (g *Graph) refresh(name Name, l *lookup) {
	began := time.Now()
	found, err := g.load(name)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		l.object, l.began = found, began
	} else {
		l.began = time.Now().Add(retryAfter - refreshObjectAfter)
	}
	close(l.loading)
	l.loading = nil
}

// IsViewed reports whether a view in a table's schema may show it.
func (g *Graph) IsViewed(schema, table string) bool {
	views := g.object(Name{Schema: schema})
	return views.unseen || slices.ContainsFunc(views.bodies, func(b body) bool { return b.Names(schema, schema, table) > 0 })
}

func scanned(sql []byte, syntax sqltext.Syntax) *access.Scan {
	text := new(access.Scan)
	text.Read(sql, syntax)
	text.Anything = text.Has(sqltext.HasBrokenToken) || text.Anything
	return text
}
