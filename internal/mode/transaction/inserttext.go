package transaction

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// idOrigin is what the text of an insert says of the values of its AUTO_INCREMENT column.
type idOrigin uint8

const (
	generated idOrigin = iota + 1 // for every row, and its text can take them
	likelyGenerated
	likelyGiven
	given
)

// list is one of columns or values, in parentheses.
type list struct {
	items []item
	close int
}

type item struct {
	sole    sqltext.Token // zero if it has several
	end     int
	namesID bool
}

func (i item) asksForID() bool { return i.sole.IsAny("NULL", "DEFAULT") || string(i.sole.Text) == "0" }

func (i item) isPositiveNumber() bool {
	n, err := strconv.ParseUint(strings.Trim(string(i.sole.Text), "'"), 10, 64)
	return err == nil && n > 0
}

// originOfIDs reads INSERT ... [(columns)] VALUES (...), ... If they are generated, it returns the text around each row's id.
func originOfIDs(sql string, syntax sqltext.Syntax, column string) (origin idOrigin, parts []string) {
	columns, rows, hasMore := listsOf(sqltext.NewLexer([]byte(sql), syntax), column)
	if columns == nil && rows != nil && len(rows[0].items) > 0 && !rows[0].items[0].asksForID() { // the id is mostly first
		return likelyGiven, nil
	}
	if columns == nil || rows == nil || slices.ContainsFunc(rows, func(row list) bool { return len(row.items) != len(columns.items) }) {
		return likelyGenerated, nil
	}
	namesID := func(i item) bool { return i.namesID }
	at := slices.IndexFunc(columns.items, namesID)
	all := func(is func(id item) bool) bool {
		return at >= 0 && !slices.ContainsFunc(rows, func(row list) bool { return !is(row.items[at]) })
	}
	allAre := func(word string) bool { return all(func(id item) bool { return id.sole.Is(word) }) }
	readsID := slices.ContainsFunc(rows, func(row list) bool { return slices.ContainsFunc(row.items, namesID) })
	switch {
	case !hasMore && (at < 0 || (allAre("NULL") || allAre("DEFAULT")) && !readsID):
		return generated, cutForIDs(sql, *columns, rows, at, column)
	case all(item.isPositiveNumber):
		return given, nil
	case all(func(id item) bool { return !id.asksForID() }):
		return likelyGiven, nil
	default:
		return likelyGenerated, nil
	}
}

// cutForIDs takes out each row's value at a position. With none, it adds the id last, since a value may refer to the columns before it.
func cutForIDs(sql string, columns list, rows []list, at int, column string) (parts []string) {
	comma, from := "", 0
	if at < 0 && columns.items != nil {
		comma = ","
	}
	for _, row := range rows {
		id := item{end: row.close}
		if at >= 0 {
			id = row.items[at]
		}
		parts, from = append(parts, sql[from:id.end-len(id.sole.Text)]+comma), id.end
	}
	if at < 0 {
		parts[0] = sql[:columns.close] + comma + sqltext.Name(column) + parts[0][columns.close:]
	}
	return append(parts, sql[from:])
}

func withIDs(parts []string, firstID string) string {
	var sql strings.Builder
	sql.WriteString(parts[0] + firstID + parts[1])
	for row := 1; row < len(parts)-1; row++ {
		fmt.Fprintf(&sql, "%s+%d*@@auto_increment_increment%s", firstID, row, parts[row+1])
	}
	return sql.String()
}

// listsOf returns no rows for an insert of another form. hasMore means that a clause follows them.
func listsOf(l sqltext.Lexer, column string) (columns *list, rows []list, hasMore bool) {
	token := l.Next()
	for token.IsName() && !token.IsAny("VALUES", "VALUE", "SET", "PARTITION") || token.Is(".") {
		token = l.Next()
	}
	if token.Is("(") {
		columns = nextList(&l, column)
		if columns == nil {
			return nil, nil, false
		}
		token = l.Next()
	}
	for more := token.IsAny("VALUES", "VALUE"); more; more = token.Is(",") {
		token = l.Next()
		row := nextList(&l, column)
		if !token.Is("(") || row == nil {
			return nil, nil, false
		}
		rows, token = append(rows, *row), l.Next()
	}
	return columns, rows, token.Kind != sqltext.End && !token.Is(";")
}

// nextList reads on from an opening parenthesis, and returns nil if it cannot be sure of what the server reads.
func nextList(l *sqltext.Lexer, column string) *list {
	found, depth, begins := new(list), 0, true
	for {
		token := l.Next()
		switch {
		case token.Kind == sqltext.End, token.Kind == sqltext.Executable, token.Kind == sqltext.Broken:
			return nil
		case depth == 0 && token.Is(")"):
			found.close = l.Offset() - 1
			return found
		case depth == 0 && token.Is(","):
			begins = true
			continue
		case token.Is("("):
			depth++
		case token.Is(")"):
			depth--
		}
		next := item{sole: token, end: l.Offset(), namesID: token.IsName() && strings.EqualFold(string(token.Name()), column)}
		if last := len(found.items) - 1; begins {
			found.items, begins = append(found.items, next), false
		} else {
			found.items[last] = item{namesID: next.namesID || found.items[last].namesID}
		}
	}
}
