package relay

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

// Each client has a transaction open as the port closes, so that none is closed for its silence.
func TestWhereAStoppingHotrowClosesAConnection(t *testing.T) {
	s := serve(harness.New(t, tables...), harness.Config{Extra: "shutdown_delay: 1s"})
	l := s.app
	l.caps = mysql.CLIENT_LOCAL_FILES
	ping := func(c *client) { c.send([]byte{mysql.COM_PING}) }
	plain, pinger, uploader := s.open(t, true, l), s.open(t, true, l), s.open(t, true, l)
	ping(pinger)
	pinger.read()
	for _, c := range []*client{plain, pinger, uploader} {
		c.run("BEGIN")
	}
	s.proxy.Signal(syscall.SIGTERM)
	s.proxy.AwaitLog("draining")
	expectEnd := func(c *client) {
		t.Helper()
		harness.Equal(t, "what follows", fmt.Sprintf("%q", c.readToEnd()), "[]")
	}

	plain.run(hotUpdate, "COMMIT")
	plain.send(plain.queryCommand(hotUpdate))
	expectEnd(plain)

	ping(pinger)
	pinger.expect(pinger.read(), 0)
	pinger.run("COMMIT", hotUpdate, hotUpdate)
	ping(pinger)
	expectEnd(pinger)

	uploader.send(uploader.queryCommand("LOAD DATA LOCAL INFILE 'f' INTO TABLE notes"))
	uploader.read()
	uploader.write(append(uploader.frame([]byte("line\n")), uploader.frame(nil)...))
	uploader.expect(uploader.read(), 0)
	uploader.run("COMMIT")
	expectEnd(uploader)

	harness.Equal(t, "exit status", s.proxy.Wait(), 0)
	harness.Equal(t, "stored", s.Admin.Text("SELECT mine, (SELECT COUNT(*) FROM notes) FROM counters WHERE id = 1"), "3 1")
}
