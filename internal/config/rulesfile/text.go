// Package rulesfile works on a rules file as text. The password's variable need not be set for that.
package rulesfile

import (
	"bytes"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"gopkg.in/yaml.v3"
)

func encodingOf(stored []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(stored, []byte("\xef\xbb\xbf")):
		return unicode.UTF8BOM
	case bytes.HasPrefix(stored, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(stored, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return encoding.Nop
}

func decode(stored []byte) string {
	text, _ := encodingOf(stored).NewDecoder().Bytes(stored) // these replace what is invalid
	return string(text)
}

// find returns a top-level field, or nil.
func find(top *yaml.Node, name string) (key, value *yaml.Node) {
	if top == nil || top.Kind != yaml.MappingNode {
		return nil, nil
	}
	for pair := range slices.Chunk(top.Content, 2) {
		if pair[0].Value == name {
			return pair[0], pair[1]
		}
	}
	return nil, nil
}
