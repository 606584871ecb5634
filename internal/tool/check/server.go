package check

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/server/schema"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

const maxAccountsListed = 10

// isLocal reports whether only this machine can reach an address.
func isLocal(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return mysql.GetNetProto(address) == "unix" || host == "localhost" || net.ParseIP(host).IsLoopback()
}

// reachable is all that can be tested without an account.
func (r *Report) reachable(address string) error {
	socket, err := backend.Dial(context.Background(), address)
	if err != nil {
		return err
	}
	r.add(OK, "%s accepts connections", address)
	r.add(Warning, "there is no backend.user, so accounts and max_connect_errors are unchecked and top shows no server status")
	return socket.Close()
}

func (r *Report) server(config *rules.Config) error {
	pool, err := backend.Open(config.Backend, 1)
	if err != nil {
		return err
	}
	defer pool.CloseIdle()
	primary, err := pool.AwaitPrimary(0)
	if err != nil {
		return err
	}
	for _, s := range pool.Standings() {
		switch {
		case errors.Is(s.Err, backend.ErrAccount):
			r.add(Problem, "%v; hotrow could not follow a failover to it", s)
		case s.Err != nil:
			r.add(Warning, "%v", s)
		default:
			r.add(OK, "%v", s)
		}
	}
	conn, err := pool.Get()
	if err != nil {
		return err
	}
	defer pool.Put(conn)
	host, err := r.settings(conn, primary.Address)
	if err != nil {
		return err
	}
	if conn.Cluster == "Group Replication" && config.Backend.Others != nil {
		if _, err := conn.Run(backend.GroupMajoritySQL); err != nil {
			r.add(Warning, "hotrow would not see that a primary has lost its majority; its account needs "+
				"GRANT SELECT ON performance_schema.replication_group_members")
		}
	}
	if !config.Backend.ProxyProtocol || !r.proxyProtocol(pool, conn.MariaDB, host) {
		r.accounts(conn, config, host)
	}
	grants, err := schema.LoadGrants(conn)
	if err == nil {
		r.rules(conn, grants, config)
	}
	return err
}

// proxyProtocol reports whether the server will see each client's own address.
func (r *Report) proxyProtocol(pool *backend.Pool, mariaDB bool, host string) bool {
	if !mariaDB {
		r.add(Warning, "backend.proxy_protocol has no effect, since only MariaDB takes it; the address is passed as a connection attribute")
		return false
	}
	if err := pool.TestProxyProtocol(); err != nil {
		r.add(Problem, "the server refuses a PROXY header, and so every client; add %s to its proxy_protocol_networks: %v", host, err)
		return false
	}
	r.add(OK, "the server takes the PROXY protocol, and sees each client's own address; client-certificate accounts cannot log in")
	return true
}

// settings returns the host that the server sees hotrow at.
func (r *Report) settings(conn *backend.Conn, address string) (string, error) {
	results, err := conn.Run("SELECT VERSION(), CURRENT_USER(), SUBSTRING_INDEX(USER(),'@',-1), " + backend.WritableSQL + "," +
		"@@max_connect_errors, @@skip_name_resolve OR @@host_cache_size=0")
	if err != nil {
		return "", err
	}
	cell := func(i int) string { return string(results[0].Rows[0][i]) }
	version, account, host, writable, maxErrors, uncached := cell(0), cell(1), cell(2), cell(3) == "1", cell(4), cell(5) == "1"

	r.add(OK, "logged in to %s (%s) as %q", address, version, account)
	if conn.Cluster != "" {
		r.add(OK, "the server is part of a %s cluster, where every mode works but transactions: auto, transactions: group and buckets", conn.Cluster)
	}
	least := "8.0.0"
	if conn.MariaDB {
		least = "10.11.0"
	}
	if order, err := mysql.CompareServerVersions(strings.Split(version, "-")[0], least); err == nil && order < 0 {
		r.add(Problem, "the server is older than %s, the first version that hotrow supports", least)
	}
	if !writable {
		r.add(Warning, "the server is read-only; point backend.address at the primary")
	}
	if uncached || isLocal(net.JoinHostPort(host, "0")) {
		r.add(OK, "max_connect_errors does not apply to connections from %q", host)
	} else {
		r.add(Warning, "max_connect_errors is %s: that many aborted handshakes in a row block host %q, and so every client "+
			"of hotrow; have balancers probe /readyz, not the MySQL port, and raise it", maxErrors, host)
	}
	return host, nil
}

// accounts warns of logins that work differently once they all come from hotrow's host.
func (r *Report) accounts(conn *backend.Conn, config *rules.Config, host string) {
	matches := sqltext.Text(host) + " LIKE Host"
	if host == "localhost" {
		matches = "(" + matches + " OR '127.0.0.1' LIKE Host OR Host='::1')"
	} else if isLocal(net.JoinHostPort(host, "0")) {
		matches = "(" + matches + " OR Host='localhost')"
	}
	const list = "SELECT CONCAT(User,'@',Host) FROM mysql.user WHERE User NOT LIKE 'mysql.%' AND User<>'mariadb.sys' AND "
	results, err := conn.Run(
		list+"Host NOT IN ('%','') AND NOT "+matches,
		list+"Host NOT IN ('%','') AND "+matches,
		list+"ssl_type IN ('X509','SPECIFIED')")
	exposed := !isLocal(config.Listen)
	if err != nil {
		r.add(Warning, "the server sees every client as coming from %q, without its certificate: host-scoped accounts must allow "+
			"that host, and client-certificate accounts cannot log in (mysql.user is not readable, so none is listed)", host)
		if exposed {
			r.add(Warning, "whoever reaches %s can try the accounts that are scoped to %q", config.Listen, host)
		}
		return
	}
	if names := accountList(results[0]); names != "" {
		r.add(Warning, "these host-scoped accounts may not admit %q, where every client now comes from: %s", host, names)
	}
	if names := accountList(results[1]); names != "" && exposed {
		r.add(Warning, "whoever reaches %s can try these host-scoped accounts: %s", config.Listen, names)
	}
	if names := accountList(results[2]); names != "" {
		r.add(Warning, "these client-certificate accounts cannot log in through hotrow: %s", names)
	}
}

func accountList(result backend.Result) string {
	var names []string
	for i, row := range result.Rows {
		if i == maxAccountsListed {
			names = append(names, "and "+strconv.Itoa(len(result.Rows)-i)+" more")
			break
		}
		names = append(names, strconv.Quote(string(row[0])))
	}
	return strings.Join(names, ", ")
}
