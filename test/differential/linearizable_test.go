package differential

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/hotrow/hotrow/test/harness"
)

// operation is a statement on the stock, and the same as a function from stock to stock and answer.
type operation struct {
	sql    string
	isRead bool
	apply  func(stock int64) (after, answer int64)
}

func newOperation(d dice) operation {
	where := " WHERE " + pick(d, "id = 1", "id = 1", "id = 1", "code = 'abc'", "code = 'ABC'")
	n := 1 + d.Int64N(4)
	update := func(assignment, guard string, change func(stock int64) (int64, bool)) operation {
		return operation{sql: "UPDATE sku SET stock = " + assignment + where + guard, apply: func(stock int64) (int64, int64) {
			if after, matches := change(stock); matches && after != stock {
				return after, 1
			}
			return stock, 0
		}}
	}
	switch kind := d.IntN(100); {
	case kind < 50:
		return update(fmt.Sprint("stock - ", n), fmt.Sprint(" AND stock >= ", n), func(s int64) (int64, bool) { return s - n, s >= n })
	case kind < 75:
		return update(fmt.Sprint("stock + ", n), "", func(s int64) (int64, bool) { return s + n, true })
	case kind < 80:
		return update("9", fmt.Sprint(" AND stock = ", n), func(s int64) (int64, bool) { return 9, s == n })
	default:
		return operation{"SELECT stock FROM sku" + where, true, func(s int64) (int64, int64) { return s, s }}
	}
}

var stockModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		after, answer := input.(operation).apply(state.(int64))
		return answer == output.(int64), after
	},
}

// TestLinearizable checks that clients of two instances and of the server see one row change in one order.
func TestLinearizable(t *testing.T) {
	const operationsEach = 150
	env := harness.New(t, "CREATE TABLE sku (id INT PRIMARY KEY, code VARCHAR(8) UNIQUE, stock INT NOT NULL)",
		"INSERT INTO sku VALUES (1, 'abc', 0)")
	eager := env.Serve("- {table: $db.sku, columns: [stock]}")
	patient := env.Serve("- {table: $db.sku, columns: [stock], flush: {interval: 1ms}}")
	conns := slices.Concat(eager.Conns(5), patient.Conns(4), env.Direct.Conns(1))
	seed, start := setting(t, "HOTROW_SEED", "1"), time.Now()
	histories := make([][]porcupine.Operation, len(conns))
	harness.Workers(t, len(conns), func(c int) (err error) {
		d := newDice(seed, uint64(c))
		for range operationsEach {
			op, called := newOperation(d), time.Since(start)
			var answer int64
			if op.isRead {
				answer = conns[c].Int(op.sql)
			} else if answer, err = conns[c].Try(op.sql); harness.ErrorCode(err) == 1213 {
				continue // undone, so it must leave no trace
			} else if err != nil {
				return err
			}
			histories[c] = append(histories[c], porcupine.Operation{
				ClientId: c, Input: op, Call: int64(called), Output: answer, Return: int64(time.Since(start)),
			})
		}
		return nil
	})
	if result := porcupine.CheckOperationsTimeout(stockModel, slices.Concat(histories...), harness.Patience); result != porcupine.Ok {
		t.Errorf("history is not linearizable: %s", result)
	}
	if eager.Statements("merged") == 0 || patient.Statements("merged") < operationsEach {
		t.Errorf("merged only %d and %d", eager.Statements("merged"), patient.Statements("merged"))
	}
}
