package differential

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// TestLinearizable checks that concurrent clients see a row change in one order, with each transaction as one step.
// Where the mode allows it, they are clients of two instances and of the server itself.
func TestLinearizable(t *testing.T) {
	inEveryMode(t, 1, func(t *testing.T, tr trial) {
		m := newMarket(t, tr)
		for _, one := range tr.traits {
			row := m.newRow(t, 100_000)
			tr.watch(m.proxies[0], one.serves, func() {
				m.trade(t, row, 10, func(d dice) operation { return typicalOperation(d, row.id, one.serves) })
			})
		}
		for _, mix := range mixes {
			row := m.newRow(t, mix.stock)
			m.trade(t, row, 30, func(d dice) operation { return mix.operation(d, row.id) })
		}
		m.close(t)
	})
}

const leastToSplit = 200

// market is clients that fight over one row after another.
type market struct {
	trial
	env      *harness.Env
	proxies  []*harness.Proxy
	crowds   []crowd
	shoppers []*shopper
	rows     []*tradedRow
	opened   time.Time
}

type tradedRow struct {
	id      int
	stock   int64 // at first
	history []porcupine.Operation
}

func newMarket(t *testing.T, tr trial) *market {
	d := tr.dice(0)
	m := &market{trial: tr, opened: time.Now(), env: harness.New(t,
		"CREATE TABLE sku (id INT PRIMARY KEY, code VARCHAR(8) UNIQUE, stock BIGINT NOT NULL)",
		"CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, sku INT"+pick(d, "", ", FOREIGN KEY (sku) REFERENCES sku (id)")+")",
		"CREATE TABLE returns (id INT AUTO_INCREMENT PRIMARY KEY, sku INT, quantity INT)",
		"CREATE TRIGGER returned AFTER INSERT ON returns FOR EACH ROW UPDATE sku SET stock = stock + NEW.quantity WHERE id = NEW.sku",
		"CREATE VIEW shelf AS SELECT id, stock FROM sku",
		"CREATE FUNCTION stock_of(one INT) RETURNS BIGINT READS SQL DATA RETURN (SELECT stock FROM sku WHERE id = one)",
		"CREATE PROCEDURE show_stock(one INT) SELECT stock FROM sku WHERE id = one")}
	m.proxies = []*harness.Proxy{m.env.Serve(tr.rule("sku", "stock", pick(d, "2ms", "5ms")))}
	endpoints := []harness.Endpoint{m.proxies[0].Endpoint}
	if !tr.allows(lagElsewhere, situation{path: byOtherInstance}) {
		m.proxies = append(m.proxies, m.env.Serve(tr.rule("sku", "stock", "0s")))
		endpoints = append(endpoints, m.proxies[1].Endpoint)
	}
	for _, proxy := range m.proxies {
		m.crowds = append(m.crowds, tr.newCrowd(proxy))
	}
	for i := range 9 {
		m.shoppers = append(m.shoppers, newShopper(d, connect(endpoints[i%len(endpoints)], i)))
	}
	if !tr.allows(lagElsewhere, situation{path: byServer}) {
		m.shoppers = append(m.shoppers, newShopper(d, m.env.Direct.Conn()))
	}
	return m
}

func (m *market) newRow(t *testing.T, stock int64) *tradedRow {
	row := &tradedRow{id: len(m.rows) + 1, stock: stock}
	m.rows = append(m.rows, row)
	m.env.Admin.MustExec("INSERT INTO sku VALUES (?, ?, ?)", row.id, fmt.Sprint("c", row.id), stock)
	for _, c := range m.crowds {
		if stock >= leastToSplit {
			c.split(t, take("sku", fmt.Sprint("id = ", row.id), 1).sql)
		}
	}
	return row
}

func (m *market) now() int64 { return int64(time.Since(m.opened)) }

func (m *market) trade(t *testing.T, row *tradedRow, operationsEach int, next func(dice) operation) {
	histories := make([][]porcupine.Operation, len(m.shoppers))
	harness.Workers(t, len(m.shoppers), func(i int) error {
		d, s := m.dice(uint64(row.id<<8|i)), m.shoppers[i]
		for range operationsEach {
			op := next(d)
			if op.frame != bare && d.chance(10) {
				s.setAutocommit(!s.autocommit)
			}
			op.racesOtherWrite, op.isRolledBack = op.writes && op.frame != bare, op.frame == rolledBack
			called := m.now()
			out, err := s.run(op, row.id)
			if harness.ErrorCode(err) == mysql.ER_LOCK_DEADLOCK && m.allows(aRestart, op.situation) {
				continue
			} else if err != nil {
				return fmt.Errorf("%s, in frame %d: %w", op.sql, op.frame, err)
			}
			histories[i] = append(histories[i], porcupine.Operation{ClientId: i, Input: op, Call: called, Output: out, Return: m.now()})
		}
		return nil
	})
	row.history = slices.Concat(histories...)
}

// close stops hotrow, ends each history with a direct read, and checks it.
func (m *market) close(t *testing.T) {
	for _, proxy := range m.proxies {
		proxy.Stop()
	}
	var orders int64
	for _, s := range m.shoppers {
		orders += s.orders
	}
	harness.Equal(t, "orders", m.env.Admin.Int("SELECT COUNT(*) FROM orders"), orders)
	for _, row := range m.rows {
		last, called := read(fmt.Sprint("SELECT stock FROM sku WHERE id = ", row.id)), m.now()
		history := append(slices.Clone(row.history), porcupine.Operation{
			Input: last, Call: called, Output: outcome{answer: m.env.Admin.Int(last.sql)}, Return: m.now(),
		})
		model := porcupine.Model{
			Init: func() any { return row.stock },
			Step: func(stock, op, out any) (bool, any) { return m.fits(stock.(int64), op.(operation), out.(outcome)) },
		}
		if result := porcupine.CheckOperationsTimeout(model, history, harness.Patience); result != porcupine.Ok {
			t.Errorf("the history of row %d, from %d, is not linearizable: %s\n%s", row.id, row.stock, result, describeHistory(history))
		}
	}
}

// fits says whether an operation can have this outcome on this stock, and what stock it leaves.
func (m mode) fits(stock int64, op operation, out outcome) (possible bool, after int64) {
	after, answer := op.apply(stock)
	second := situation{hasLocked: op.writes, racesOtherWrite: op.writes, inSnapshot: !op.writes}
	possible = (out.answer == answer || m.allows(otherRows, op.situation)) &&
		(!out.hasBoth || out.readBack == after || m.allows(otherRows, second))
	if !op.frame.keepsChange() {
		return possible, stock
	}
	return possible, after
}

func describeHistory(history []porcupine.Operation) string {
	slices.SortFunc(history, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	var lines []byte
	for _, one := range history {
		op := one.Input.(operation)
		lines = fmt.Appendf(lines, "%d to %d µs, client %d, frame %d: %s -> %+v\n", one.Call/1000, one.Return/1000, one.ClientId, op.frame, op.sql, one.Output)
	}
	return string(lines)
}
