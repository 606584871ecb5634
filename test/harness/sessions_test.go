package harness_test

import (
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestSessionsAreListedBesideAFourByteCharacter(t *testing.T) {
	env := harness.New(t)
	conn := env.Direct.Conn()
	id := conn.Text("SELECT CONNECTION_ID()")
	env.Direct.Conn().MustExec("DO GET_LOCK(DATABASE(), 0)")
	go func() { _, _ = conn.Try("DO GET_LOCK(DATABASE(), 600), '😀'") }() // ends by being killed
	harness.Eventually(t, "the waiting statement", func() bool {
		return len(env.Sessions(func(s harness.Session) bool { return s.ID == id && s.Statement != "NULL" })) == 1
	})
	env.Admin.MustExec("KILL " + id)
	harness.Eventually(t, "the end of the connection", func() bool { return !env.Connected(id) })
}
