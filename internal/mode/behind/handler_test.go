package behind

import (
	"bytes"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hotrow/hotrow/internal/base/metrics"
	"github.com/hotrow/hotrow/internal/client/session"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/net/wire"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/test/fake"
)

const like = "UPDATE sku SET stock = stock + 1 WHERE id = 1"

// fixture is a store that never flushes, so whatever needs a flush times out.
type fixture struct {
	*mode
	rule  *session.Rule
	table *table
}

func newFixture() *fixture {
	env := session.Env{Config: &rules.Config{}, Pool: backend.NewPool(rules.Backend{}, nil, 1), Metrics: metrics.New(), Log: slog.New(slog.DiscardHandler)}
	env.Config.Limits.PendingRows = 100
	f := &fixture{mode: &mode{store: newStore(env, newCounters(env))}, rule: fake.SKU(func(r *rules.Rule) { r.Ack = rules.AckMemory })}
	f.stop()
	f.setRules([]*session.Rule{f.rule})
	f.table = f.allTables()[0]
	f.table.positions.ready = true
	f.table.adoptDefinition(f.rule.Table())
	return f
}

// see stands in for a look at an update's row.
func (f *fixture) see(sql string, stock int64) {
	conn := fake.Connect(&mode{store: newStore(f.Env, f.counters)}, f.rule)
	conn.Run(sql)
	var e earlyUpdate
	e.bind(conn.Statement.Update)
	t, where := f.table, string(conn.Statement.Update.Where)
	seen := &recentRead{
		identity: where, row: t.row(where), server: backend.Environment{Server: fake.Server}, began: t.store.tick(), expires: time.Now().Add(time.Hour),
	}
	seen.row.measure("`stock`", stock, everything, 0)
	t.recentReads[signature{e.earlyPlan, string(e.signature)}] = seen
}

func withPendingLike(t *testing.T) (*fixture, *fake.Conn) {
	f := newFixture()
	f.see(like, 0)
	conn := fake.Connect(f, f.rule)
	expect(t, conn, like, "answered")
	return f, conn
}

func expect(t *testing.T, conn *fake.Conn, sql, want string) {
	t.Helper()
	if got := conn.Run(sql); got != want {
		t.Errorf("%s: %s, want %s; it did %q", sql, got, want, conn.Events)
	}
}

const waited = "error 1205"

func TestWhatAStatementDoesAboutAPendingChange(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT stock FROM sku WHERE id = 1":                      "rewritten",
		"SELECT * FROM sku WHERE id IN (1, 2)":                    "rewritten",
		"SELECT stock FROM sku WHERE id = 2":                      "forwarded",
		"SELECT note FROM sku":                                    "forwarded",
		"SELECT sku FROM line":                                    "forwarded",
		"INSERT INTO sku VALUES (3, 0, '')":                       "forwarded",
		"UPDATE sku SET stock = 0 WHERE id = 2":                   "forwarded",
		"SELECT SUM(stock) FROM sku":                              waited,
		"SELECT note FROM sku WHERE id = 1 FOR UPDATE":            waited,
		"UPDATE sku SET stock = 0 WHERE id = 1":                   waited,
		"UPDATE sku SET stock = stock - 1 WHERE id = 1 AND stock": waited,
		"TRUNCATE sku":                                            waited,
		"EXECUTE anything":                                        waited,
	} {
		_, conn := withPendingLike(t)
		expect(t, conn, sql, want)
	}
}

func TestAPointReadIsAmendedUnlessAFlushOverlapsIt(t *testing.T) {
	const read = "SELECT stock FROM sku WHERE id = 1"
	f, conn := withPendingLike(t)
	conn.Sent = func() *wire.Transcript { return fake.Stock("99") }
	if expect(t, conn, read, "answered"); !bytes.Equal(conn.Relayed.Raw, fake.Stock("100").Raw) {
		t.Errorf("the client got %q", conn.Relayed.Raw)
	}
	expect(t, conn, read+" AND stock > 0", "rewritten")
	expect(t, conn, "SELECT stock + 1 FROM sku WHERE id = 1", "rewritten")

	conn.Sent = func() *wire.Transcript {
		(&flush{table: f.table, parts: []*part{{row: f.table.rows["`id`=1"]}}}).take(nil)
		return fake.Stock("100")
	}
	expect(t, conn, read, "rewritten")
	conn.Sent = func() *wire.Transcript { panic("the flush is still under way") }
	expect(t, conn, read, "rewritten")
}

func TestNoUpdateIsEarlyWhileALateOneOfItsRowIsOnTheServer(t *testing.T) {
	f := newFixture()
	f.see(like, 0)
	conn, endLate := fake.Connect(f, f.rule), f.table.beginCommuting(nil, []string{"`id`=1"})
	expect(t, conn, like, waited)
	endLate()
	expect(t, conn, like, "answered")
}

func TestAFencedRowIsNotAnsweredEarlyUntilTheTransactionEnds(t *testing.T) {
	f := newFixture()
	f.see(like, 0)
	writer, liker := fake.Connect(f, f.rule), fake.Connect(f, f.rule)
	writer.Run("BEGIN", "UPDATE sku SET stock = 0 WHERE id = 1")
	expect(t, liker, like, "forwarded")
	writer.Run("COMMIT")
	f.see(like, 0)
	expect(t, liker, like, "answered")
}

func TestEarlyAnswersStop(t *testing.T) {
	const second = "UPDATE sku SET stock = stock + 1 WHERE id = 2"
	for why, arrange := range map[string]func(*fixture){
		"at the end of the range":   func(f *fixture) { f.see(second, f.rule.Table().Column("stock").Max.IntPart()) },
		"at limits.pending_rows":    func(f *fixture) { f.Config.Limits.PendingRows = 1 },
		"when the server is frozen": func(f *fixture) { f.table.obstacle = backend.ErrReadOnly },
		"while the rule changes":    func(f *fixture) { f.table.next = nil },
		"without a position table":  func(f *fixture) { f.table.positions.ready = false },
	} {
		t.Run(why, func(t *testing.T) {
			f, conn := withPendingLike(t)
			f.see(second, 0)
			arrange(f)
			expect(t, conn, second, "forwarded")
		})
	}
}

func TestASnapshotSeesOnlyWhatCameBeforeIt(t *testing.T) {
	f, liker := withPendingLike(t)
	reader := fake.Connect(f, f.rule)
	reader.Run("BEGIN", "SELECT 1 FROM line")
	liker.Run(like, like)
	expect(t, reader, "SELECT SUM(stock) FROM sku", "rewritten")
	if sql := string(reader.Statement.Rewritten); !strings.Contains(sql, ",1,0)") || strings.Count(sql, "IF(") != 1 {
		t.Errorf("it does not add just 1: %s", sql)
	}
	if expect(t, reader, "SELECT /*!50000 stock */ FROM sku", "error 1213"); !reader.Did("ROLLBACK") {
		t.Error("the transaction was not rolled back")
	}
}

func TestARecordIsReadAsItWasWritten(t *testing.T) {
	want := record{7, "shop", "sku", "`id`=1", []effect{{column: "`stock`", delta: -250, scale: 2}, {column: "`note`", value: []byte("'x'")}}}
	data := want.append(nil)
	if got, err := parseRecord(data); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := parseRecord(data[:len(data)-1]); err == nil {
		t.Error("a record that is cut short was read")
	}
}
