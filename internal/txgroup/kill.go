package txgroup

import (
	"fmt"
	"strconv"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/sqltext"
)

// killHostsQuery needs no privilege, since guest and host have one account.
func (h *handler) killHostsQuery() error {
	m := h.guest
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.running {
		return nil
	}
	if _, err := h.Query(fmt.Sprint("KILL QUERY ", m.group.ID)); backend.ErrorCode(err) == 0 {
		return err
	}
	return nil
}

// shieldHost holds a KILL back until its target has no guests, whose work it would end too.
func (h *handler) shieldHost() error {
	st := h.Statement
	if st.Verb != sqltext.KillQuery && st.Verb != sqltext.Inspect || !st.StartsWith("KILL") {
		return nil
	}
	l := sqltext.NewLexer(st.SQL, sqltext.Syntax{})
	token := l.Next()
	for token.IsAny("KILL", "HARD", "SOFT", "CONNECTION", "QUERY") {
		token = l.Next()
	}
	id, _ := strconv.ParseUint(string(token.Text), 10, 32)
	if h.shieldsHost = uint32(id); id == 0 {
		return nil
	}
	if g := h.mode.shield(h.shieldsHost); g != nil {
		return h.Wait(g.done)
	}
	return nil
}
