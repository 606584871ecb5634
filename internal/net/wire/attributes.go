package wire

import (
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Attribute is a connection attribute.
type Attribute struct{ Name, Value string }

// InLogin returns a handshake response that has the attribute first, in place of any of the client's with that name.
// One that has no attributes, or no room, stays as it is: offering them would change what the server expects later.
func (a Attribute) InLogin(payload []byte, caps Capabilities) []byte {
	c := cursor{rest: payload}
	c.loginSchema(caps)
	return a.insert(payload, c, caps)
}

// InChangeUser is InLogin for COM_CHANGE_USER, which replaces the attributes.
func (a Attribute) InChangeUser(payload []byte, caps Capabilities) []byte {
	c := cursor{rest: payload}
	c.bytes(1)
	c.skipCredentials(caps &^ Capabilities(mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA))
	c.text()   // schema
	c.bytes(2) // collation
	return a.insert(payload, c, caps)
}

// insert takes a cursor at the name of the plugin.
func (a Attribute) insert(payload []byte, c cursor, caps Capabilities) []byte {
	if caps.Has(mysql.CLIENT_PLUGIN_AUTH) {
		c.text()
	}
	before := c.since(payload)
	theirs := cursor{rest: c.lengthEncodedBytes()}
	all := appendField(appendField(nil, a.Name), a.Value)
	for len(theirs.rest) > 0 {
		pair := theirs.rest
		name := theirs.lengthEncodedBytes()
		theirs.lengthEncodedBytes()
		if string(name) != a.Name {
			all = append(all, theirs.since(pair)...)
		}
	}
	changed := slices.Concat(before, appendField(nil, all), c.rest)
	if !caps.Has(mysql.CLIENT_CONNECT_ATTRS) || c.short || theirs.short || len(changed) > MaxInspected {
		return payload
	}
	return changed
}
