package sqltext

import (
	"bytes"
	"strings"
)

// Mentions reports whether a non-empty ASCII text, given in upper case, occurs anywhere in sql in any case.
func Mentions(sql []byte, upper string) bool {
	for i := 0; i+len(upper) <= len(sql); i++ {
		if sql[i]|0x20 == upper[0]|0x20 && hasPrefixFold(sql[i:], upper) {
			return true
		}
	}
	return false
}

// HasWord reports whether a name or keyword stands by itself anywhere in the text, in any case.
func HasWord(sql []byte, word string) bool {
	inWord := func(i int) bool {
		return i >= 0 && i < len(sql) && (sql[i] == '_' || sql[i]|0x20 >= 'a' && sql[i]|0x20 <= 'z')
	}
	for i := 0; i+len(word) <= len(sql); i++ {
		if !inWord(i-1) && !inWord(i+len(word)) && bytes.EqualFold(sql[i:i+len(word)], []byte(word)) {
			return true
		}
	}
	return false
}

// IsPlainName reports whether a name has one spelling, but for case, however it is quoted.
func IsPlainName(name string) bool {
	return !strings.ContainsFunc(name, func(c rune) bool { return c > '~' || c == '`' || c == '"' })
}

// MayCall reports whether a name, given in upper case, may be followed by a parenthesis, with any space or comment between.
func MayCall(sql []byte, upper string) bool {
	for i := range sql {
		if sql[i]|0x20 != upper[0]|0x20 || !hasPrefixFold(sql[i:], upper) {
			continue
		}
		if rest := bytes.TrimLeft(sql[i+len(upper):], "`\" \t\n\v\f\r"); len(rest) > 0 && strings.IndexByte("(/*#-", rest[0]) >= 0 {
			return true
		}
	}
	return false
}

// IsASCII reports whether a text reads the same in every character set that hotrow knows.
func IsASCII(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return r > '\x7f' })
}
