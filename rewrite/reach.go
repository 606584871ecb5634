package rewrite

import (
	"github.com/hotrow/hotrow/internal/access"
	"github.com/hotrow/hotrow/internal/sqltext"
)

// TableName aliases a statement's text. Schema is nil if the name is not qualified.
type TableName struct{ Schema, Table []byte }

// Reach sums up how the text of a query or a change gets at rows. It reuses its storage from one Scan to the next.
type Reach struct {
	Tables   []TableName
	Anything bool // Tables may be incomplete
	Calls    bool // what may be a stored function
	Writes   bool
	Inserts  bool // it writes only by adding rows, and reads none
	Locks    bool // by FOR UPDATE, FOR SHARE or LOCK IN SHARE MODE

	text access.Scan
}

// LocksPartly reports whether a locking read may also read from the snapshot, as a subquery does.
func (r *Reach) LocksPartly() bool { return r.text.LocksPartly() }

// Scan reads a statement.
func (r *Reach) Scan(sql []byte, syntax sqltext.Syntax) {
	t := &r.text
	t.Read(sql, syntax)
	r.Tables, r.Calls, r.Writes, r.Inserts, r.Locks = r.Tables[:0], false, t.Events != 0, t.OnlyAdds(), t.Locks
	r.Anything = t.Anything || t.Loose || t.Broken || t.Several
	for _, use := range t.Uses {
		if r.Calls = r.Calls || use.Routine; !use.Routine {
			r.Tables = append(r.Tables, TableName{use.Schema, use.Name})
		}
	}
}
