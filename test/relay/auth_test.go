package relay

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// unverified is what MySQL clients use by default.
var unverified = &tls.Config{InsecureSkipVerify: true}

// plugins are those of the server's that the raw client speaks.
func (s *site) plugins() []string {
	var active []string
	for _, row := range s.Admin.Rows(`SELECT plugin_name FROM information_schema.plugins
		WHERE plugin_name IN ('caching_sha2_password', 'mysql_native_password') AND plugin_status = 'ACTIVE'`) {
		active = append(active, row[0])
	}
	return active
}

func (s *site) accountWith(plugin, password string) harness.Account {
	account := s.NewAccount("ALL ON $db.*")
	account.Password = password
	identified := "WITH %s BY '%s'"
	if s.mariaDB {
		identified = "VIA %s USING PASSWORD('%s')"
	}
	s.Admin.MustExec(fmt.Sprintf("ALTER USER %s IDENTIFIED "+identified, account.User, plugin, password))
	return account
}

func TestPasswordPlugins(t *testing.T) {
	s := newSite(t)
	for _, plugin := range s.plugins() {
		for _, password := range []string{"secret", ""} {
			l := s.loginAs(s.accountWith(plugin, password))
			for _, l.tls = range []*tls.Config{nil, unverified} {
				name := fmt.Sprintf("%s/password %q/TLS %v/", plugin, password, l.tls != nil)
				s.compareFromConnect(t, name+"cold", func(c *client) {
					s.Admin.MustExec("FLUSH PRIVILEGES") // empties the password cache
					c.expect(c.login(l), 0)
					c.expectFullAuthentication(plugin == mysql.AUTH_CACHING_SHA2_PASSWORD && password != "")
					c.merged(func() { c.run(hotUpdate) })
				})
				s.compare(t, name+"warm", l, func(c *client) { c.expectFullAuthentication(false) })
				s.compareFromConnect(t, name+"wrong", func(c *client) {
					wrong := l
					wrong.password = "wrong"
					c.expect(c.login(wrong), mysql.ER_ACCESS_DENIED_ERROR)
					c.note("%q", c.readToEnd())
				})
			}
		}
	}
}

func (c *client) expectFullAuthentication(want bool) {
	c.t.Helper()
	harness.Equal(c.t, "full authentication", strings.Contains(strings.Join(c.transcript, "\n"), "full authentication"), want)
}

// MySQL has no ed25519, so there the same driver meets the plugin that only MySQL has.
func TestVendorPasswordPlugins(t *testing.T) {
	s := newSite(t)
	plugin := mysql.AUTH_SHA256_PASSWORD
	if s.mariaDB {
		plugin = "ed25519"
		s.Admin.MustExec("INSTALL SONAME 'auth_ed25519'")
	}
	account := s.accountWith(plugin, "secret")
	for _, endpoint := range []harness.Endpoint{s.Direct, s.proxy.Endpoint} {
		for _, option := range []string{"tls=false", "tls=skip-verify"} {
			rows, err := currentUser(endpoint.As(account).DB(option))
			harness.Must(t, err)
			harness.Equal(t, "user", rows[0][0], account.User+"@%")
			_, err = currentUser(endpoint.As(harness.Account{User: account.User, Password: "wrong"}).DB(option))
			harness.Equal(t, "a wrong password", harness.ErrorCode(err), mysql.ER_ACCESS_DENIED_ERROR)
		}
	}
}

// currentUser tries again where go-sql-driver rejects a valid ed25519 challenge: the one in 256 that ends in a zero byte.
func currentUser(db *harness.DB) (rows [][]string, err error) {
	for range 4 {
		if rows, err = db.TryRows("SELECT CURRENT_USER()"); !errors.Is(err, driver.ErrMalformPkt) {
			break
		}
	}
	return rows, err
}

func TestChangeUser(t *testing.T) {
	s := newSite(t)
	reader := s.loginAs(s.NewAccount("SELECT ON $db.*"))
	for _, l := range []login{s.app, {user: s.app.user, password: s.app.password, schema: s.Schema, tls: unverified}} {
		s.compare(t, fmt.Sprint("TLS ", l.tls != nil), l, func(c *client) {
			id := c.prepare(hotUpdate)
			c.merged(func() { c.run(hotUpdate) })
			s.Admin.MustExec("FLUSH PRIVILEGES") // makes the exchange as long as it gets
			c.expect(c.changeUser(reader, utf8mb4GeneralCI), 0)
			c.run("SELECT CURRENT_USER()")
			c.expect(c.try(hotUpdate).failure, mysql.ER_TABLEACCESS_DENIED_ERROR)
			c.expect(c.changeUser(s.app, utf8mb4GeneralCI), 0)
			c.send(c.executeCommand(execution{id: id}))
			c.expectGone()
			c.merged(func() { c.run(hotUpdate) })
		})
	}
	s.compareFromConnect(t, "no schema, then a wrong one", func(c *client) {
		l := s.app
		l.schema = ""
		c.expect(c.login(l), 0)
		c.expect(c.try(hotUpdate).failure, mysql.ER_NO_DB_ERROR)
		c.merged(func() { c.run(s.Expand("UPDATE $db.counters SET mine = mine + 1 WHERE id = 1")) })
		l.schema = "absent"
		c.expect(c.changeUser(l, utf8mb4GeneralCI), mysql.ER_DBACCESS_DENIED_ERROR)
	})
}

func TestExpiredPassword(t *testing.T) {
	s := newSite(t)
	const mustChangePassword = 1820
	l := s.loginAs(s.NewAccount("ALL ON $db.*"))
	l.caps = mysql.CLIENT_CAN_HANDLE_EXPIRED_PASSWORDS
	s.compareFromConnect(t, "sandbox", func(c *client) {
		s.Admin.MustExec("ALTER USER " + l.user + " PASSWORD EXPIRE; FLUSH PRIVILEGES")
		c.expect(c.login(l), 0)
		c.expect(c.try(hotUpdate).failure, mustChangePassword)
		if s.mariaDB {
			c.run("SET PASSWORD = PASSWORD('" + l.password + "')")
		} else {
			c.run("SET PASSWORD = '" + l.password + "'")
		}
		c.merged(func() { c.run(hotUpdate) })
	})
}
