package differential

import (
	"fmt"
	"strconv"

	"github.com/hotrow/hotrow/test/harness"
)

// operation is a statement on one row's stock, in a transaction or not.
// It is also a function from stock to stock and answer, which is the model that histories must fit.
type operation struct {
	sql   string
	apply func(stock int64) (after, answer int64)
	frame frame
	situation
}

// frame is what surrounds an operation's statement.
type frame int

const (
	bare frame = iota
	committed
	rolledBack
	withOrder
	withOrderRolledBack
	behindSavepoint // to which it is rolled back, before COMMIT
	withReadBack
	readTwice
)

func (f frame) keepsChange() bool {
	return f != rolledBack && f != withOrderRolledBack && f != behindSavepoint
}

// outcome is what the client learnt.
type outcome struct {
	answer   int64
	readBack int64 // or the second read's answer
	hasBoth  bool
}

func update(sql string, change func(stock int64) (after int64, matches bool)) operation {
	return operation{sql: sql, situation: situation{writes: true}, apply: func(stock int64) (int64, int64) {
		if after, matches := change(stock); matches && after != stock {
			return after, 1
		}
		return stock, 0
	}}
}

func read(sql string) operation {
	return operation{sql: sql, apply: func(stock int64) (int64, int64) { return stock, stock }}
}

func (o operation) by(p path) operation {
	o.path = p
	return o
}

func (o operation) in(f frame) operation {
	o.frame = f
	return o
}

func add(where string, n int64) operation {
	return update(fmt.Sprintf("UPDATE sku SET stock = stock + %d WHERE %s", n, where), func(s int64) (int64, bool) { return s + n, true })
}

func take(table, where string, n int64) operation {
	return update(fmt.Sprintf("UPDATE %s SET stock = stock - %d WHERE %s AND stock >= %[2]d", table, n, where),
		func(s int64) (int64, bool) { return s - n, s >= n })
}

// typicalOperation is traffic of one kind.
func typicalOperation(d dice, row int, kind traffic) operation {
	where, n := "id = "+strconv.Itoa(row), 1+d.Int64N(4)
	switch kind {
	case loneTransaction:
		return take("sku", where, n).in(committed)
	case largerTransaction:
		return take("sku", where, n).in(withOrder)
	default:
		return add(where, n)
	}
}

// A mix is what clients do to one row. No one mix would do: for one, a row
// that transactions keep busy takes no early answers, and forms few batches.
type mix struct {
	stock            int64 // at first
	takes, additions int   // in percent; the rest are reads, but for upsets
	upsets           int   // in a thousand
	frames           []frame
}

var (
	bareFrames = []frame{bare}
	allFrames  = []frame{bare, bare, bare, committed, committed, withOrder, withOrder, withReadBack, rolledBack, withOrderRolledBack, behindSavepoint}

	mixes = []mix{
		{stock: 0, takes: 50, additions: 30, upsets: 50, frames: bareFrames},
		{stock: 1000, takes: 2, additions: 50, frames: bareFrames},
		{stock: 60, takes: 60, additions: 25, frames: []frame{committed, committed, committed, rolledBack, bare}},
		{stock: 100_000, takes: 40, additions: 25, upsets: 5, frames: allFrames},
		{stock: 200, takes: 65, additions: 15, frames: allFrames},
	}
)

func (m mix) operation(d dice, row int) operation {
	where, n := "id = "+strconv.Itoa(row), 1+d.Int64N(4)
	switch kind := d.IntN(100); {
	case d.IntN(1000) < m.upsets:
		return upsetting(d, row, n)
	case kind < m.takes:
		return take("sku", where, n).in(pick(d, m.frames...))
	case kind < m.takes+m.additions:
		return add(where, n).in(pick(d, m.frames...))
	case d.chance(75):
		return read("SELECT stock FROM sku WHERE " + where).in(pick(d, bare, bare, readTwice))
	default:
		return pick(d, read(fmt.Sprintf("SELECT stock FROM sku WHERE code = 'C%d'", row)),
			read(fmt.Sprintf("SELECT SUM(stock) FROM sku WHERE id + 0 = %d", row)),
			read("SELECT stock FROM shelf WHERE "+where).by(byView), read(fmt.Sprintf("SELECT stock_of(%d)", row)).by(byFunction),
		).in(pick(d, bare, bare, readTwice))
	}
}

// upsetting is an operation that needs the whole row.
func upsetting(d dice, row int, n int64) operation {
	where := "id = " + strconv.Itoa(row)
	returned := add(where, n).by(byTrigger)
	returned.sql = fmt.Sprintf("INSERT INTO returns (sku, quantity) VALUES (%d, %d)", row, n)
	return pick(d, returned, take("shelf", where, n).by(byView), take("sku", fmt.Sprintf("code = 'C%d'", row), n).by(byOtherKey),
		read(fmt.Sprintf("CALL show_stock(%d)", row)).by(byProcedure),
		update("UPDATE sku SET stock = stock DIV 2 WHERE "+where, func(s int64) (int64, bool) { return s / 2, true }))
}

// shopper is a client that runs operations.
type shopper struct {
	*harness.Conn
	repeatable, autocommit bool
	orders                 int64 // committed
}

func newShopper(d dice, conn *harness.Conn) *shopper {
	s := &shopper{Conn: conn, repeatable: d.chance(65), autocommit: true}
	if !s.repeatable {
		s.MustExec("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
	}
	return s
}

func (s *shopper) setAutocommit(on bool) {
	if s.autocommit != on {
		s.MustExec("SET autocommit = " + strconv.FormatBool(on))
	}
	s.autocommit = on
}

func (s *shopper) ask(sql string, writes bool) (int64, error) {
	if writes {
		return s.Try(sql)
	}
	rows, err := s.TryRows(sql)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(rows[0][0], 10, 64)
}

// run returns an error if the operation failed, which must then leave no trace.
func (s *shopper) run(op operation, row int) (out outcome, err error) {
	if op.frame == bare {
		s.setAutocommit(true)
		out.answer, err = s.ask(op.sql, op.writes)
		return out, err
	}
	if s.autocommit {
		s.MustExec("BEGIN")
	}
	if op.frame == behindSavepoint {
		s.MustExec("SAVEPOINT mark")
	}
	if out.answer, err = s.ask(op.sql, op.writes); err == nil {
		err = s.goOn(op, row, &out)
	}
	if err != nil || op.frame == rolledBack || op.frame == withOrderRolledBack {
		s.MustExec("ROLLBACK")
		return out, err
	}
	if _, err = s.Try("COMMIT"); err == nil && op.frame == withOrder && out.answer == 1 {
		s.orders++
	}
	return out, err
}

func (s *shopper) goOn(op operation, row int, out *outcome) (err error) {
	switch changed := op.writes && out.answer == 1; {
	case changed && (op.frame == withOrder || op.frame == withOrderRolledBack):
		_, err = s.Try("INSERT INTO orders (sku) VALUES (?)", row)
	case changed && op.frame == withReadBack:
		out.hasBoth = true
		out.readBack, err = s.ask("SELECT stock FROM sku WHERE id = "+strconv.Itoa(row), false)
	case op.frame == behindSavepoint:
		_, err = s.Try("ROLLBACK TO mark")
	case op.frame == readTwice && s.repeatable:
		out.hasBoth = true
		out.readBack, err = s.ask("SELECT stock FROM sku WHERE id = "+strconv.Itoa(row), false)
	}
	return err
}
