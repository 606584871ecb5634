package rewrite

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/internal/sql/value"
)

const maxShapeBytes = 4 << 10

// Settings are those of a client's session that bear on what its statements mean.
type Settings struct {
	Syntax     sqltext.Syntax
	Repertoire schema.Repertoire
	Zone       string
	Binary     bool // the character set is, so the server does not check strings against it
}

// Statement is a statement split into its shape and its values. It keeps nothing of the
// scanned text, and reuses its storage from one Scan to the next.
type Statement struct {
	// Shape is valid SQL: the text with ? for each literal, without comments or spare space.
	Shape []byte
	// Values has one entry for each ? in Shape.
	Values []value.Value
	// TrailingComment means that a comment follows the final semicolon.
	// With multi-statements on, the server answers that as a second statement.
	TrailingComment bool

	data []byte
}

// Scan reads sql. Its own ? become placeholders, to be filled by Fill.
func (s *Statement) Scan(sql []byte, settings *Settings) Reason {
	*s = Statement{Shape: s.Shape[:0], Values: s.Values[:0], data: s.data[:0]}
	l := sqltext.NewLexer(sql, settings.Syntax)
	var previous, beforePrevious sqltext.Token
	for token := l.Next(); token.Kind != sqltext.End; token = l.Next() {
		if token.Is(";") {
			s.TrailingComment = len(bytes.Trim(sql[l.Offset():], " \t\r\n\v\f")) > 0
			if l.Next().Kind != sqltext.End {
				return reasonSyntax
			}
			break
		}
		if len(s.Shape) > 0 && (token.Spaced || token.IsName() && s.Shape[len(s.Shape)-1] == '?') {
			s.Shape = append(s.Shape, ' ')
		}
		// The grammar wants digits in NOW(6).
		if token.Kind == sqltext.Number && previous.Is("(") && beforePrevious.IsAny(clockFunctions...) {
			s.Shape = append(s.Shape, token.Text...)
		} else if reason := s.add(token, &l, settings); reason != "" {
			return reason
		}
		if len(s.Shape) > maxShapeBytes {
			return reasonTooLong
		}
		beforePrevious, previous = previous, token
	}
	if !inRepertoire(s.Shape, settings.Repertoire) {
		return reasonCharset
	}
	return ""
}

func (s *Statement) add(token sqltext.Token, l *sqltext.Lexer, settings *Settings) Reason {
	start, syntax := len(s.data), settings.Syntax
	var kind value.Kind
	switch {
	case token.Kind == sqltext.Executable:
		return ReasonHint
	case token.Kind == sqltext.Broken:
		return reasonSyntax
	case token.Is("?"):
		kind = value.Placeholder
	case token.Kind == sqltext.Number:
		s.data, kind = appendNumberLiteral(s.data, token.Text)
	case token.Kind == sqltext.String:
		s.data, kind = sqltext.AppendUnquoted(s.data, token, syntax), value.Text
		if settings.Binary {
			kind = value.BoundText
		}
	case token.Is("_BINARY") && l.Peek().Kind == sqltext.String:
		s.data, kind = sqltext.AppendUnquoted(s.data, l.Next(), syntax), value.Bytes
	case token.Is("X") && l.Peek().Kind == sqltext.String && !l.Peek().Spaced && l.Peek().Text[0] == '\'':
		quoted := l.Next().Text
		s.data, kind = appendHexLiteral(s.data, quoted[1:len(quoted)-1])
	case token.Kind == sqltext.Word && len(token.Text) > 2 && bytes.HasPrefix(token.Text, []byte("0x")):
		s.data, kind = appendHexLiteral(s.data, token.Text[2:])
	case token.Kind == sqltext.QuotedName && token.Text[0] == '"':
		s.Shape = append(s.Shape, '`')
		for _, c := range token.Name() {
			s.Shape = append(s.Shape, c)
			if c == '`' {
				s.Shape = append(s.Shape, c)
			}
		}
		s.Shape = append(s.Shape, '`')
		return ""
	default:
		s.Shape = append(s.Shape, token.Text...)
		return ""
	}
	s.Shape = append(s.Shape, '?')
	s.Values = append(s.Values, value.Value{Kind: kind, Data: s.data[start:]})
	return ""
}

func appendNumberLiteral(dst, text []byte) ([]byte, value.Kind) {
	switch {
	case bytes.ContainsAny(text, "eE"):
		f, err := strconv.ParseFloat(string(text), 64)
		if err != nil {
			return dst, value.Unsupported
		}
		return strconv.AppendFloat(dst, f, 'f', -1, 64), value.Double
	case bytes.IndexByte(text, '.') >= 0:
		return append(dst, text...), value.Decimal
	default:
		return append(dst, text...), value.Integer
	}
}

func appendHexLiteral(dst, digits []byte) ([]byte, value.Kind) {
	dst, err := hex.AppendDecode(dst, digits)
	if err != nil {
		return dst, value.Unsupported
	}
	return dst, value.Bytes
}

// Fill sets s to one execution of a prepared statement. It keeps references to both arguments.
func (s *Statement) Fill(prepared *Statement, params []value.Value) {
	s.Values, s.TrailingComment = s.Values[:0], false
	for _, v := range prepared.Values {
		if v.Kind == value.Placeholder && len(params) > 0 {
			v, params = params[0], params[1:]
			v.Bound = true
		}
		s.Values = append(s.Values, v)
	}
}
