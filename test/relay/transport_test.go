package relay

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	gomysql "github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"github.com/hotrow/hotrow/test/harness"
)

const serverCipher = "SHOW SESSION STATUS LIKE 'Ssl_cipher'"

func (s *site) withTLS(config *tls.Config) login {
	l := s.app
	l.tls = config
	return l
}

func trusting(t *testing.T, certFile string) *tls.Config {
	t.Helper()
	certificate, err := os.ReadFile(certFile)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return &tls.Config{RootCAs: roots, ServerName: "localhost"}
}

func TestServerSeesTLSExactlyWhenTheClientUsesIt(t *testing.T) {
	s := newSite(t)
	strict := s.loginAs(s.NewAccount("ALL ON $db.*"))
	s.Admin.MustExec("ALTER USER " + strict.user + " REQUIRE SSL")
	s.compare(t, "plain", s.app, func(c *client) { harness.Equal(t, "cipher", c.value(serverCipher), "") })
	s.compareFromConnect(t, "REQUIRE SSL, plain", func(c *client) {
		s.Admin.MustExec("FLUSH PRIVILEGES")
		c.expect(c.login(strict), mysql.ER_ACCESS_DENIED_ERROR)
	})
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		strict.tls = &tls.Config{InsecureSkipVerify: true, MaxVersion: version}
		s.open(t, false, strict) // warms the password cache
		for _, strict.eagerTLS = range []bool{false, true} {
			s.compare(t, fmt.Sprint(tls.VersionName(version), " in one write ", strict.eagerTLS), strict, func(c *client) {
				harness.Equal(c.t, "encrypted to the server", c.value(serverCipher) != "", true)
				c.merged(func() { c.run(hotUpdate) })
				c.run("SELECT REPEAT('a', 1000000)")
			})
		}
	}
}

func TestGeneratedCertificateSurvivesARestart(t *testing.T) {
	s := serve(harness.New(t, tables...), harness.Config{})
	shown := func() *x509.Certificate {
		return s.open(t, true, s.withTLS(unverified)).conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
	}
	first := shown()
	s.proxy.Stop()
	s.proxy.Start()
	harness.Equal(t, "the same certificate", shown().Equal(first), true)
}

func TestConfiguredCertificates(t *testing.T) {
	env := harness.New(t, tables...)
	for _, name := range []string{"", ", server_name: localhost"} {
		s := serve(env, harness.Config{
			Extra:       fmt.Sprintf("tls: {cert: %q, key: %q}", env.Server.CertFile, env.Server.KeyFile),
			BackendYAML: fmt.Sprintf("tls: {ca: %q%s}", env.Server.CertFile, name),
		})
		s.compare(t, "verified"+name, s.withTLS(trusting(t, env.Server.CertFile)), func(c *client) {
			c.merged(func() { c.run(hotUpdate) })
		})
	}
}

// tryLogin reports why a login through hotrow fails, once hotrow is listening.
func tryLogin(t *testing.T, proxy *harness.Proxy, option string) (err error) {
	t.Helper()
	harness.Eventually(t, "hotrow to listen", func() bool {
		_, err = proxy.DB(option).Try("DO 0")
		return !errors.Is(err, syscall.ECONNREFUSED)
	})
	return err
}

func TestUnverifiedServerGetsNoLogin(t *testing.T) {
	env := harness.New(t, tables...)
	stranger := filepath.Join(env.Serve("").StateDir, "generated.pem")
	for name, settings := range map[string]string{
		"another authority": fmt.Sprintf("tls: {ca: %q}", stranger),
		"another name":      fmt.Sprintf("tls: {ca: %q, server_name: db.example}", env.Server.CertFile),
	} {
		proxy := env.NewProxy(harness.Config{BackendYAML: settings})
		proxy.Launch()
		if err := tryLogin(t, proxy, "tls=skip-verify"); harness.ErrorCode(err) == 0 || !strings.Contains(err.Error(), "certificate") {
			t.Errorf("%s: got %v, want a MySQL error about the certificate", name, err)
		}
	}
}

func TestTLSIsNotOfferedForAServerWithoutIt(t *testing.T) {
	env := harness.New(t, tables...)
	s := serve(env, harness.Config{Backend: env.Link().Address}) // a Link hides the server's offer
	if _, err := s.proxy.DB("tls=skip-verify").Try("DO 0"); !errors.Is(err, driver.ErrNoTLS) {
		t.Errorf("got %v", err)
	}

	insistent := s.connect(t, true)
	insistent.greet()
	insistent.caps |= mysql.CLIENT_SSL
	l := s.withTLS(unverified)
	fixed := insistent.negotiate(l)
	if insistent.startTLS(fixed, l) == nil {
		insistent.write(insistent.frame(slices.Concat(fixed, insistent.credentials(l), []byte(mysql.AUTH_NATIVE_PASSWORD+"\x00"))))
		if errorCode(insistent.authenticate(l.password)) == 0 {
			t.Error("a client that asked for TLS was carried in the clear")
		}
	}
}

func TestUnixSockets(t *testing.T) {
	env := harness.New(t, tables...)
	socket := filepath.Join(env.Server.Dir, "hotrow.sock")
	s := serve(env, harness.Config{Listen: socket, Backend: env.Server.Socket})
	for _, config := range []*tls.Config{nil, unverified} {
		s.compareFromConnect(t, fmt.Sprint("TLS ", config != nil), func(c *client) {
			s.Admin.MustExec("FLUSH PRIVILEGES") // over a socket, a cold cache takes the password as it is
			c.expect(c.login(s.withTLS(config)), 0)
			c.merged(func() { c.run(hotUpdate) })
		})
	}
	s.proxy.Kill()
	s.proxy.Start() // over the socket file that was left behind
	s.open(t, true, s.app)

	for _, mixed := range []harness.Config{{Listen: socket + "2"}, {Backend: env.Server.Socket}} {
		if output, status := env.NewProxy(mixed).Run("serve"); status == 0 || !strings.Contains(output, "socket") {
			t.Errorf("%+v: got status %d and %q", mixed, status, output)
		}
	}
}

func TestZlibCompression(t *testing.T) {
	s := newSite(t)
	driver.RegisterReaderHandler("lines", func() io.Reader { return strings.NewReader(strings.Repeat("a line\n", 50000)) })
	for _, option := range []string{"tls=false", "tls=skip-verify"} {
		var answers []string
		for _, endpoint := range []harness.Endpoint{s.Direct, s.proxy.Endpoint} {
			conn := endpoint.Conn("compress=true", option)
			loaded := conn.MustExec("LOAD DATA LOCAL INFILE 'Reader::lines' INTO TABLE notes")
			answers = append(answers, fmt.Sprint(loaded, conn.Text("SELECT body FROM notes LIMIT 1000"),
				conn.Text("SELECT ?, REPEAT('b', 300000)", strings.Repeat("a", 300000))))
		}
		harness.Equal(t, "the same answers", answers[0] == answers[1], true)
	}

	conn := s.proxy.Conn("compress=true")
	harness.Equal(t, "a long statement", conn.Int("SELECT LENGTH('"+strings.Repeat("a", mysql.MaxPayloadLen)+"')"), int64(mysql.MaxPayloadLen))
	expectMerging(t, func(sql string) string { return conn.Text(sql) })
}

// MariaDB does not offer zstd, and there the client goes on without it.
func TestZstdCompression(t *testing.T) {
	s := newSite(t)
	conn, err := gomysql.Connect(s.proxy.Address, s.app.user, s.app.password, s.Schema, func(c *gomysql.Conn) error {
		if s.mariaDB {
			return nil
		}
		return c.SetCapability(mysql.CLIENT_ZSTD_COMPRESSION_ALGORITHM)
	})
	check(t, err)
	defer conn.Close()
	query := func(sql string) string {
		result, err := conn.Execute(sql)
		check(t, err)
		if !result.HasResultset() {
			return ""
		}
		last, err := result.GetString(0, result.ColumnNumber()-1)
		check(t, err)
		return last
	}
	long := strings.Repeat("ab", 150000)
	harness.Equal(t, "the echo is whole", query("SELECT '"+long+"' AS echo") == long, true)
	expectMerging(t, query)
}

// expectMerging is client.merged for a real driver. The comment makes the update worth compressing.
func expectMerging(t *testing.T, query func(sql string) string) {
	t.Helper()
	update := hotUpdate + " /* " + strings.Repeat("trace ", 100) + "*/"
	query(update)
	before := query(ownUpdates)
	query(update)
	harness.Equal(t, "ROW_COUNT()", query("SELECT ROW_COUNT()"), "1")
	harness.Equal(t, "updates on the client's own connection", query(ownUpdates), before)
}
