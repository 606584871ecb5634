package harness_test

import (
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestLinkCutsAtTheChosenPacket(t *testing.T) {
	for moment, want := range map[harness.Moment]int64{harness.Before: 1, harness.After: 2, harness.Late: 2} {
		t.Run(string(moment), func(t *testing.T) {
			env := harness.New(t, "CREATE TABLE t (n INT)", "INSERT INTO $db.t VALUES (0)")
			link := env.Link()
			through := env.Direct
			through.Address = link.Address
			conn := through.Conn("tls=preferred")

			made := link.Cut(harness.Cut{Contains: "UPDATE", User: env.App.User, Skip: 1, Moment: moment, ThenDown: true})
			conn.MustExec("UPDATE t SET n = n + 1")
			if _, err := conn.Try("UPDATE t SET n = n + 1"); err == nil {
				t.Fatal("the second update got an answer")
			}
			<-made
			harness.Equal(t, "n", env.Admin.Int("SELECT n FROM t"), want)

			if _, err := through.DB().Try("DO 0"); err == nil {
				t.Error("logged in while the link was down")
			}
			link.Up()
			harness.Equal(t, "a row", through.Conn().Text("SELECT 1, NULL, 'a'"), "1 NULL a")
		})
	}
}
