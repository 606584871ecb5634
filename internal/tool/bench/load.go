package bench

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

const (
	// Increment is the statement of the one-row load.
	Increment = "UPDATE counters SET n = n + 1 WHERE id = 1"
	sell      = "UPDATE counters SET n = n - 1 WHERE id = 1 AND n > 0"

	ampleStock    = 1_000_000_000
	rowsPerInsert = 5000
)

// Load is a kind of traffic on the table counters(id, n).
type Load struct {
	Name  string
	About string

	rows    int
	copies  int     // further tables like counters
	skew    float64 // of a Zipf distribution of the rows; 0 means uniform
	stock   int64   // each row's first value
	sells   bool    // operations subtract
	orders  bool    // each unit also inserts a row in orders
	operate func(*loadClient) (units int64, err error)
}

// Loads are all the loads, the default first.
var Loads = []*Load{
	{Name: "one-row", About: "n = n + 1 on one row", rows: 1, operate: always(Increment)},
	{Name: "prepared", About: "n = n + ? on one row, prepared and closed on each call", rows: 1, operate: incrementPrepared},
	{Name: "sale", About: "n = n - 1 WHERE n > 0 on one row", rows: 1, stock: ampleStock, sells: true, operate: always(sell)},
	{Name: "sold-out", About: "the sale on a row at 0", rows: 1, sells: true, operate: always(sell)},
	{Name: "slots", About: "n = n + 1 on one of 16 rows, as a hand-written slotted counter does", rows: 16, operate: incrementAny},
	{Name: "zipf", About: "n = n + 1 on 10,000 rows with Zipf skew 1.1", rows: 10_000, skew: 1.1, operate: incrementAny},
	{Name: "zipf-100k", About: "n = n + 1 on 100,000 rows with Zipf skew 1.1", rows: 100_000, skew: 1.1, operate: incrementAny},
	{Name: "zipf-steep", About: "n = n + 1 on 100,000 rows with Zipf skew 1.5", rows: 100_000, skew: 1.5, operate: incrementAny},
	{Name: "cold", About: "n = n + 1 on 100,000 rows, uniformly", rows: 100_000, operate: incrementAny},
	{Name: "tables", About: "n = n + 1 on 64 tables of one row each", rows: 1, copies: 63, operate: incrementAnyTable},
	{Name: "shapes-10", About: "n = n + 1 on one row, written in 10 ways", rows: 1, operate: shapes(10)},
	{Name: "shapes-100", About: "n = n + 1 on one row, written in 100 ways", rows: 1, operate: shapes(100)},
	{Name: "reads", About: "point reads of 10,000 rows", rows: 10_000, operate: readAny},
	{Name: "hot-reads", About: "point reads of one row", rows: 1, operate: readAny},
	{Name: "mixed", About: "half increments and half reads of one row", rows: 1, operate: readOrIncrement},
	{Name: "transactions", About: "BEGIN, the sale, COMMIT",
		rows: 1, stock: ampleStock, sells: true, operate: always("BEGIN", sell, "COMMIT")},
	{Name: "orders", About: "BEGIN, the sale, INSERT an order, COMMIT", rows: 1, stock: ampleStock, sells: true,
		orders: true, operate: always("BEGIN", sell, "INSERT INTO orders (counter_id) VALUES (1)", "COMMIT")},
}

func always(statements ...string) func(*loadClient) (int64, error) {
	return func(c *loadClient) (int64, error) { return c.exec(statements...) }
}

func incrementAny(c *loadClient) (int64, error) {
	return c.exec("UPDATE counters SET n = n + 1 WHERE id = " + c.row())
}

func incrementPrepared(c *loadClient) (int64, error) {
	return affected(c.Execute("UPDATE counters SET n = n + ? WHERE id = ?", 1, 1))
}

func incrementAnyTable(c *loadClient) (int64, error) {
	return c.exec("UPDATE " + tableName(c.random.IntN(1+c.load.copies)) + " SET n = n + 1 WHERE id = 1")
}

func tableName(number int) string {
	if number == 0 {
		return "counters"
	}
	return "counters_" + strconv.Itoa(number)
}

func readAny(c *loadClient) (int64, error) {
	_, err := c.number("SELECT n FROM counters WHERE id = " + c.row())
	return 0, err
}

func readOrIncrement(c *loadClient) (int64, error) {
	if c.random.IntN(2) == 0 {
		return readAny(c)
	}
	return incrementAny(c)
}

func shapes(count int) func(*loadClient) (int64, error) {
	return func(c *loadClient) (int64, error) {
		return c.exec("UPDATE counters AS c" + strconv.Itoa(c.random.IntN(count)) + " SET n = n + 1 WHERE id = 1")
	}
}

// FindLoad returns the load with that name.
func FindLoad(name string) (*Load, error) {
	return find("load", name, Loads, func(l *Load) string { return l.Name })
}

func find[T any](kind, name string, all []T, nameOf func(T) string) (none T, err error) {
	var names []string
	for _, one := range all {
		if nameOf(one) == name {
			return one, nil
		}
		names = append(names, nameOf(one))
	}
	return none, fmt.Errorf("no %s is called %q; choose from %s", kind, name, strings.Join(names, ", "))
}

// Ruled returns the tables that need a rule.
func (l *Load) Ruled() Tables {
	tables := Tables{}
	for number := range 1 + l.copies {
		tables[tableName(number)] = []string{"n"}
	}
	return tables
}

// CreateTables makes and fills the load's tables. It fails if they exist.
func (l *Load) CreateTables(ctx context.Context, server Target) error {
	statements := []string{
		"CREATE TABLE counters (id BIGINT PRIMARY KEY, n BIGINT NOT NULL DEFAULT 0) ENGINE=InnoDB",
		"CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, counter_id BIGINT NOT NULL) ENGINE=InnoDB",
	}
	var rows []string
	for id := 1; id <= l.rows; id++ {
		rows = append(rows, fmt.Sprintf("(%d,%d)", id, l.stock))
		if len(rows) == rowsPerInsert || id == l.rows {
			statements, rows = append(statements, "INSERT INTO counters VALUES "+strings.Join(rows, ",")), nil
		}
	}
	for number := range l.copies {
		name := tableName(1 + number)
		statements = append(statements, "CREATE TABLE "+name+" LIKE counters", "INSERT INTO "+name+" SELECT * FROM counters")
	}
	return server.Run(ctx, statements...)
}

// Stored returns the units of change in the tables since they were made.
func (l *Load) Stored(ctx context.Context, server Target) (int64, error) {
	var sums []string
	for table := range l.Ruled() {
		sums = append(sums, fmt.Sprintf("(SELECT SUM(n - %d) FROM %s)", l.stock, table))
	}
	units, err := server.Number(ctx, "SELECT CAST("+strings.Join(sums, " + ")+" AS SIGNED)")
	if l.sells {
		units = -units
	}
	if err != nil || !l.orders {
		return units, err
	}
	orders, err := server.Number(ctx, "SELECT COUNT(*) FROM orders")
	if err == nil && orders != units {
		err = fmt.Errorf("there are %d orders, but the stock fell by %d", orders, units)
	}
	return units, err
}
