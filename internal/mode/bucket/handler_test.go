package bucket

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/test/fake"
)

const sell = "UPDATE sku SET stock = stock - 1 WHERE id = 1 AND stock >= 1"

// splitRow returns a client of a table whose row 1 has two buckets, leased from so much stock.
func splitRow(stock int64) (*fake.Conn, *split) {
	rule := fake.SKU(func(r *rules.Rule) { r.Buckets = 2 })
	pool := backend.NewPool(rules.Backend{}, nil, 1)
	name := tableName{"shop", "sku"}
	m := &manager{shared: pool, log: slog.New(slog.DiscardHandler), ctx: context.Background(), rules: ruleSet{name: rule.Rule}}
	t := newTable(m, name)
	m.tables.publish([]*bucketTable{t})
	layout := newLayout(rule.Table(), columnTypes{"key:id": "int", "delta:stock": "decimal"})
	s := t.newSplit(&trackedRow{}, &rowChange{layout: layout, additions: []addition{{column: layout.counters[0], delta: decimal.NewFromInt(-1)}}})
	s.where = "`id`=1"
	t.rows[s.where] = s.row
	s.renew([]decimal.NullDecimal{decimal.NewNullDecimal(decimal.NewFromInt(stock))})
	t.views.publish(&splitView{layout: layout, claims: []claim{s.claim}})
	until := time.Now().Add(time.Hour)
	t.trustedUntil.Store(&until)
	return fake.Connect(m, rule), s
}

const (
	inBucket = "SET s.`hotrow:writes`"
	inBase   = "UPDATE `shop`.`sku` SET"
	gathers  = "LIMIT 65536 FOR UPDATE"
)

func TestWhatAStatementDoesAboutASplitRow(t *testing.T) {
	for sql, want := range map[string]struct{ fate, did string }{
		sell: {"answered", inBucket},
		"UPDATE sku SET stock = stock - 500 WHERE id = 1": {"answered", inBase},
		"UPDATE sku SET stock = stock - 1 WHERE id = 2":   {"forwarded", ""},
		"UPDATE sku SET note = 'x' WHERE id = 1":          {"forwarded", ""},
		"UPDATE line SET sku = 1":                         {"forwarded", ""},
		"INSERT INTO sku VALUES (3, 0, '')":               {"forwarded", ""},
		"SELECT note FROM sku":                            {"forwarded", ""},
		"SELECT stock FROM sku WHERE id = 2":              {"forwarded", ""},
		"SELECT SUM(stock) FROM sku":                      {"rewritten", ""},
		"SELECT stock FROM sku WHERE id = 1 FOR UPDATE":   {"forwarded", gathers},
		"UPDATE sku SET stock = 0 WHERE id = 1":           {"forwarded", gathers},
		"DELETE FROM sku":                                 {"forwarded", gathers},
	} {
		conn, _ := splitRow(1000)
		got := conn.Run("BEGIN", "INSERT INTO orders VALUES (1)", sql)
		if got != want.fate || !conn.Did(want.did) || want.did == "" && conn.Did("query") {
			t.Errorf("%s: %s after %q, want %+v", sql, got, conn.Events, want)
		}
	}
}

func TestAnUpdateThatNoPartCanServeGathers(t *testing.T) {
	conn, s := splitRow(1000)
	conn.Replies = func(string) (backend.Result, error) { return backend.Result{}, nil }
	if got := conn.Run("BEGIN", sell); got != "forwarded" || !conn.Did(inBucket) || !conn.Did(inBase) || !conn.Did(gathers) || s.isOpen() {
		t.Errorf("%s after %q", got, conn.Events)
	}
}

func TestWritingWhatWasReadBackRestarts(t *testing.T) {
	conn, s := splitRow(1000)
	got := conn.Run("BEGIN", sell, "SELECT stock FROM sku WHERE id = 1", "UPDATE sku SET stock = 999 WHERE id = 1")
	pause, _ := s.row.paused.Paused()
	if got != "error 1213" || !conn.Did("ROLLBACK") || pause != reasonTouchedAgain {
		t.Errorf("%s after %q, and the pause is %q", got, conn.Events, pause)
	}
}

func TestOverlappingTransactionsGetDifferentBuckets(t *testing.T) {
	first, s := splitRow(1000)
	first.Run("BEGIN", sell)
	fake.Connect(s.table.manager, first.Statement.Rule).Run("BEGIN", sell)
	first.Run("COMMIT")
	if rooms := s.accounts[0].rooms; s.users[0]+s.users[1] != 1 || !rooms[0].least.Equal(rooms[1].least) {
		t.Errorf("the slots have %v users and the rooms %+v", s.users, rooms)
	}
}

func TestLeasesLeaveHalfInTheBaseRow(t *testing.T) {
	for stock, want := range map[int64]string{1000: "64", 100: "25", 8: "2", 7: "", -5: "", 600_000: ""} {
		got := ""
		if _, s := splitRow(stock); s.isOpen() {
			got = s.accounts[0].lease.String()
		}
		if got != want {
			t.Errorf("of %d, each bucket got %q, want %q", stock, got, want)
		}
	}
}

func TestAnOldSnapshotStillShowsARowAsSplit(t *testing.T) {
	_, s := splitRow(1000)
	before := time.Now().Add(-time.Second)
	folded := s.table.views.peek().next(s.layout, nil, false)
	if !folded.splitSince(s.where, before) || folded.splitSince("`id`=2", before) || folded.splitSince(s.where, time.Now().Add(time.Second)) {
		t.Errorf("the view is %+v", folded)
	}
}
