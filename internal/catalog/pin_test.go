package catalog

import (
	"testing"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/internal/rules"
	"github.com/hotrow/hotrow/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestPinVouchesOnlyWhileItKeepsDDLOut(t *testing.T) {
	env := harness.New(t, "CREATE TABLE t (id INT PRIMARY KEY, n INT)")
	env.Grant(env.Hotrow, "SELECT, UPDATE, TRIGGER ON $db.t")
	pool, err := backend.Open(rules.Backend{Address: env.Direct.Address, User: env.Hotrow.User, Password: env.Hotrow.Password}, 1)
	harness.Must(t, err)
	table, err := loadFor(&rules.Rule{Schema: env.Schema, Table: "t"}, pool, nil)
	harness.Must(t, err)
	pool.CloseIdle()
	pins, server := NewPins(pool), env.Admin.Text("SELECT "+backend.ServerIdentitySQL)
	defer pins.Close()
	pin := func() {
		harness.Eventually(t, "a pin", func() bool {
			pins.Want(table)
			return pins.Confirm(table, server)
		})
	}

	pin()
	harness.Equal(t, "confirmed for another server", pins.Confirm(table, "other"), false)
	pin()
	env.Disconnect(env.Hotrow)
	env.Admin.MustExec("ALTER TABLE t ADD CHECK (n > 0)")
	harness.Equal(t, "confirmed after DDL", pins.Confirm(table, server), false)
	pins.Close()
	pins.Want(table)
	pins.running.Wait()
	harness.Equal(t, "confirmed for the old definition", pins.Confirm(table, server), false)
}
