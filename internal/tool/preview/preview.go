// Package preview finds hot rows in the server's own records, with no traffic through hotrow. It only reads.
package preview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/tool/hotspot"
)

const maxTables = 50

// Watch reads the records of a period, and prefers what it has watched to what the totals imply.
// The longest queue comes first. The caveat says what may have been missed, if anything.
func Watch(conn *backend.Conn, period time.Duration) (tables []hotspot.Evidence, caveat string, err error) {
	s := &server{Conn: conn}
	s.checkAccess()
	before := s.digests()
	seen := s.watchWaits(period)
	totals := s.digests()
	byTable, recent := totals.evidence(), totals.since(before)
	for table, q := range seen {
		if len(q.holds) >= minLooks {
			byTable[table] = q.evidence(table, recent)
		}
	}
	tables = slices.SortedFunc(maps.Values(byTable), func(a, b hotspot.Evidence) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Table, b.Table))
	})
	// The totals charge a trigger's waits to the statement that sets it off.
	inCode := slices.ContainsFunc(tables, func(e hotspot.Evidence) bool { return e.StoredCode != "" })
	tables = slices.DeleteFunc(tables, func(e hotspot.Evidence) bool {
		return e.Table == "" || !rules.IsApplications(e.Schema, e.Table) || inCode && !e.Watched
	})
	if len(seen) == 0 && totals.lockSeconds >= 1 {
		caveat = fmt.Sprintf("No wait was seen now, but clients have waited %.0f s for rows since the server started. "+
			"Its digests leave out prepared statements and stored code, so run this again at the busiest time.", totals.lockSeconds)
	}
	return tables[:min(len(tables), maxTables)], caveat, s.err
}

// rank puts whatever was watched before the rest.
func rank(e hotspot.Evidence) float64 {
	if e.Watched {
		return e.Clients
	}
	return -1 / e.Clients
}

type tableName struct{ schema, name string }
