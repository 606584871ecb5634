package schema

import (
	"strings"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

// sessionlessWords mean the same under every setting that a batch does not share with its clients.
var sessionlessWords = strings.Fields(`
	AND OR NOT XOR IS NULL TRUE FALSE IN BETWEEN LIKE CASE WHEN THEN ELSE END IF IFNULL COALESCE NULLIF GREATEST LEAST ABS SIGN
	LEFT RIGHT LOWER UPPER LCASE UCASE TRIM LENGTH OCTET_LENGTH CHAR_LENGTH CONCAT CONCAT_WS UNHEX
	JSON_VALID JSON_EXTRACT JSON_UNQUOTE JSON_TYPE JSON_LENGTH _UTF8MB4 _UTF8MB3 _UTF8 _LATIN1 _ASCII _BINARY`)

// expressionsAfter returns what stands in parentheses after a keyword in SHOW CREATE TABLE. information_schema garbles its quotes.
func expressionsAfter(keyword string, definition []byte) []string {
	var expressions []string
	l := sqltext.NewLexer(definition, sqltext.Syntax{})
	for token := l.Next(); token.Kind != sqltext.End; token = l.Next() {
		if !token.Is(keyword) || !l.Peek().Is("(") {
			continue
		}
		start := l.Offset()
		skipParentheses(&l)
		expressions = append(expressions, strings.TrimSpace(string(definition[start:l.Offset()])))
	}
	return expressions
}

func skipParentheses(l *sqltext.Lexer) {
	l.Next()
	for depth := 1; depth > 0; {
		switch token := l.Next(); {
		case token.Kind == sqltext.End:
			return
		case token.Is("("):
			depth++
		case token.Is(")"):
			depth--
		}
	}
}

// mayDependOnSession is false only for an expression made of what is known not to, as the server prints it.
func (t *Table) mayDependOnSession(expression string) bool {
	l := sqltext.NewLexer([]byte(expression), sqltext.Syntax{})
	for token := l.Next(); token.Kind != sqltext.End; token = l.Next() {
		var known bool
		switch token.Kind {
		case sqltext.Number, sqltext.String:
			known = true
		case sqltext.Symbol:
			known = token.IsAny("(", ")", ",", "+", "-", "*", "=", "<", ">", "!")
		case sqltext.Word:
			known = token.IsAny(sessionlessWords...)
		case sqltext.QuotedName:
			column := t.Column(string(token.Name()))
			known = column != nil && column.Class != Timestamp
		}
		if !known {
			return true
		}
	}
	return false
}

// constrainInputs returns the columns of an expression, which information_schema has with quoted names, and marks them.
func (t *Table) constrainInputs(expression string) (inputs []*Column) {
	for _, column := range t.Columns {
		if strings.Contains(strings.ToLower(expression), strings.ToLower(column.Quoted)) {
			column.Constrained = true
			inputs = append(inputs, column)
		}
	}
	return inputs
}

// IsNamedIn reports whether an expression has the column's name.
func (c *Column) IsNamedIn(expression string) bool {
	l := sqltext.NewLexer([]byte(expression), sqltext.Syntax{})
	for token := l.Next(); token.Kind != sqltext.End; token = l.Next() {
		if token.IsName() && strings.EqualFold(string(token.Name()), c.Name) {
			return true
		}
	}
	return false
}
