package differential

// An action is a kind of statement in a script.
//
// In its text, ITEMS is the ruled table, ID and OTHER are the act's two items, CODE is the other key of ID, OWNER is
// their owner, and SERIAL is used once. SOME is a small amount, MANY a large one, and LEVEL a new stock. No sum of SOME
// reaches a MANY, so changes never cancel: docs/modes.md allows a snapshot to see too much if they do.
type action struct {
	sql   string
	locks extent
	path  path
	kind  actionKind
}

// extent is what a statement locks.
type extent int

const (
	noRow extent = iota
	oneItem
	theGauge
	everything // or gaps, or rows that are hard to foresee
)

type actionKind int

const (
	ordinary          actionKind = iota
	readingCounter               // sorts or filters by it
	severalStatements            // needs CLIENT_MULTI_STATEMENTS, and cannot be prepared
	textOnly
	noTable // begins no snapshot
)

var additions = []action{
	{sql: "UPDATE ITEMS SET stock = stock + SOME WHERE id = ID", locks: oneItem},
	{sql: "UPDATE ITEMS SET sold = sold + SOME WHERE id = ID", locks: oneItem},
	{sql: "UPDATE ITEMS SET stock = stock + SOME, sold = sold + SOME WHERE id = ID AND hidden = 0", locks: oneItem},
}

var takings = []action{
	{sql: "UPDATE ITEMS SET stock = stock - MANY WHERE id = ID AND stock >= MANY", locks: oneItem},
	{sql: "UPDATE ITEMS SET stock = stock - MANY, sold = sold + SOME WHERE id = ID AND stock >= MANY AND hidden = 0", locks: oneItem},
	{sql: "UPDATE ITEMS SET stock = stock - MANY WHERE id = ID", locks: oneItem},
}

var reads = []action{
	{sql: "SELECT stock FROM ITEMS WHERE id = ID"},
	{sql: "SELECT stock, sold, note FROM ITEMS WHERE id = ID"},
	{sql: "SELECT * FROM ITEMS WHERE id = ID"},
	{sql: "SELECT i.stock + 1 AS more, i.code FROM ITEMS i WHERE i.id = ID LIMIT 1"},
	{sql: "SELECT id, stock, sold FROM ITEMS WHERE id IN (ID, OTHER) ORDER BY id"},
	{sql: "SELECT stock, sold FROM ITEMS WHERE code = CODE"},
	{sql: "SELECT note, hidden FROM ITEMS WHERE id = ID"},
	{sql: "SELECT * FROM ITEMS ORDER BY id"},
	{sql: "SELECT SUM(stock), MAX(sold), COUNT(*) FROM ITEMS"},
	{sql: "SELECT id FROM ITEMS WHERE sold > SOME ORDER BY stock, id", kind: readingCounter},
	{sql: "SELECT (SELECT stock FROM ITEMS WHERE id = ID) AS units"},
	{sql: "SELECT o.id, i.stock FROM owners o JOIN ITEMS i ON i.id = ID WHERE o.id = OWNER"},
	{sql: "WITH one AS (SELECT stock FROM ITEMS WHERE id = ID) SELECT * FROM one"},
	{sql: "SELECT id FROM owners WHERE id = OWNER"},
	{sql: "SELECT level FROM gauges WHERE id = 1"},
	{sql: "SELECT missing, stock FROM ITEMS WHERE id = ID", kind: noTable},
}

// questions ask about the statement before them, or change the session.
var questions = []action{
	{sql: "SELECT ROW_COUNT()", kind: noTable},
	{sql: "SELECT ROW_COUNT(), LAST_INSERT_ID(), @@warning_count", kind: noTable},
	{sql: "SELECT ROW_COUNT () n, note FROM ITEMS WHERE id = ID"},
	{sql: "SELECT ROW_COUNT() n, stock FROM ITEMS WHERE id = ID"},
	{sql: "SHOW WARNINGS", kind: noTable},
	{sql: "SET @mark = SERIAL", kind: noTable},
	{sql: "SET time_zone = '+01:00'", kind: noTable},
	{sql: "SELECT 1 / 0", kind: noTable},
}

var sideWrites = []action{
	{sql: "INSERT INTO orders VALUES (SERIAL, ID, SOME)", locks: oneItem},
	{sql: "INSERT INTO history VALUES ('noted', SERIAL, SOME)", kind: noTable},
	{sql: "UPDATE gauges SET level = level + SOME WHERE id = 1", locks: theGauge},
}

// upsets need the whole row, or more than one.
var upsets = []action{
	{sql: "UPDATE ITEMS SET stock = LEVEL WHERE id = ID", locks: oneItem},
	{sql: "UPDATE ITEMS SET stock = stock + SOME, note = 'nSERIAL' WHERE id = ID", locks: oneItem},
	{sql: "UPDATE ITEMS SET hidden = 1 - hidden WHERE id = ID", locks: oneItem},
	{sql: "UPDATE ITEMS SET stock = stock - 4000000 WHERE id = ID AND stock >= 4000000", locks: oneItem},
	{sql: "UPDATE ITEMS SET sold = sold + SOME WHERE id = ID AND sold < 20", locks: oneItem},
	{sql: "UPDATE ITEMS SET stock = stock + SOME WHERE code = CODE", locks: oneItem, path: byOtherKey},
	{sql: "UPDATE ITEMS SET sold = sold + SOME WHERE id BETWEEN 1 AND ID AND stock > 30000", locks: everything},
	{sql: "INSERT INTO ITEMS (id, code, stock) VALUES (ID, CODE, LEVEL) ON DUPLICATE KEY UPDATE stock = stock + SOME", locks: everything},
	{sql: "REPLACE INTO ITEMS (id, code, stock) VALUES (ID, CODE, LEVEL)", locks: everything},
	{sql: "DELETE FROM ITEMS WHERE id = ID AND sold > SOME", locks: everything},
	{sql: "DELETE FROM owners WHERE id = OWNER", locks: everything},
	{sql: "INSERT INTO orders SELECT SERIAL, id, stock FROM ITEMS WHERE id = ID", locks: everything},
	{sql: "SELECT stock, sold FROM ITEMS WHERE id = ID FOR UPDATE", locks: oneItem},
	{sql: "SELECT stock FROM ITEMS WHERE id = ID LOCK IN SHARE MODE", locks: oneItem},
	{sql: "SELECT id, (SELECT stock FROM ITEMS WHERE id = ID) n FROM owners WHERE id = OWNER FOR UPDATE", locks: everything, path: byUnrewritable},
	{sql: "SELECT /*!50000 stock, */ sold FROM ITEMS WHERE id = ID", path: byUnrewritable},
	{sql: "DO 0; SELECT stock FROM ITEMS WHERE id = ID", path: byUnrewritable, kind: severalStatements},
	{sql: "EXECUTE all_stock", path: byExecute, kind: textOnly},
}

const prepareAllStock = "PREPARE all_stock FROM 'SELECT id, stock FROM items ORDER BY id'"

// detours reach the table without naming it, by the ways that this shop has.
func (s *shop) detours() (actions []action) {
	add := func(wanted bool, more ...action) {
		if wanted {
			actions = append(actions, more...)
		}
	}
	add(s.views,
		action{sql: "SELECT stock, sold FROM shelf WHERE id = ID", path: byView},
		action{sql: "SELECT SUM(units) FROM front", path: byView},
		action{sql: "UPDATE shelf SET stock = LEVEL WHERE id = ID", locks: oneItem, path: byView},
		action{sql: "UPDATE front SET units = units - MANY WHERE id = ID AND units >= MANY", locks: oneItem, path: byView})
	add(s.farViews,
		action{sql: "SELECT stock, sold FROM " + farSchema + ".outlet WHERE id = ID", path: byFarView},
		action{sql: "UPDATE " + farSchema + ".outlet SET stock = LEVEL WHERE id = ID", locks: oneItem, path: byFarView})
	add(s.triggers,
		action{sql: "INSERT INTO returns VALUES (SERIAL, ID, SOME)", locks: oneItem, path: byTrigger},
		action{sql: "INSERT INTO counts (id, item) VALUES (SERIAL, ID)", locks: oneItem, path: byTrigger})
	add(s.routines,
		action{sql: "SELECT stock_of(ID) AS units", path: byFunction},
		action{sql: "CALL show_item(ID)", path: byProcedure},
		action{sql: "CALL set_stock(ID, LEVEL)", locks: oneItem, path: byProcedure})
	return actions
}
