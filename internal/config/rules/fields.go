package rules

import (
	"cmp"
	"math"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// DefaultAdmin is where the admin port is unless the file says otherwise.
	DefaultAdmin = "127.0.0.1:9307"

	backgroundInterval   = 2 * time.Second // of flushes and folds that no client waits for
	defaultReadCache     = 500 * time.Millisecond
	defaultShutdownDelay = 2 * time.Second
	maxServers           = 16
	maxNetworks          = 256
	maxRules             = 1000
	maxBuckets           = 1024
	maxGroupSize         = 1024
	maxColumns           = 256
)

func (d *decoder) config(top field) *Config {
	c := &Config{
		Listen: "127.0.0.1:3307", Admin: DefaultAdmin, StateDir: filepath.Join(filepath.Dir(d.file), "hotrow-data"),
		Shutdown: Shutdown{Delay: defaultShutdownDelay},
		Limits: Limits{
			Connections: 10000, HandshakeTimeout: 10 * time.Second, BackendConnections: 16,
			RowQueue: 4096, RowConcurrency: 4, PendingRows: 100000,
		},
	}
	var all []Rule
	var observe bool
	given := d.mapping(top, readers{
		"listen":    func(f field) { c.Listen = d.address(f) },
		"admin":     func(f field) { c.Admin = d.hostPort(f) },
		"state_dir": func(f field) { c.StateDir = d.path(f) },
		"mode":      func(f field) { observe = d.observes(f) },
		"tls":       func(f field) { c.TLS = d.certificate(f) },
		"backend":   func(f field) { c.Backend = d.backend(f) },
		"limits":    func(f field) { d.limits(f, &c.Limits) },
		"rules":     func(f field) { all = d.rules(f) },

		"shutdown_delay":      func(f field) { c.Shutdown = Shutdown{d.duration(f, 0), true} },
		"proxy_protocol_from": func(f field) { c.ProxyProtocolFrom = d.networks(f) },
	})
	for _, r := range all {
		r.Observe = r.Observe || observe
		if r.Table == Any {
			c.Patterns = append(c.Patterns, r)
		} else {
			c.Rules = append(c.Rules, r)
		}
	}
	switch backend := *cmp.Or(given["backend"], &top); {
	case len(d.spoilt) > 0: // a misspelt field is not missing as well
	case c.Backend.Address == "":
		d.fail(backend, "backend.address is missing; give the MySQL server as HOST:PORT")
	case slices.Contains(c.Backend.Addresses(), c.Listen):
		d.fail(backend, "backend.address is the address that hotrow listens on; give the MySQL server's, or change listen")
	case c.Backend.User == "" && len(all) > 0:
		d.fail(backend, "backend.user is missing; rules need an account to run merged writes")
	case c.Backend.User == "" && c.Backend.Others != nil:
		d.fail(backend, "backend.user is missing; a list of addresses needs an account to ask which server is writable")
	case strings.Contains(c.Listen, "/") && (c.ProxyProtocolFrom != nil || c.Backend.ProxyProtocol):
		d.fail(backend, "the PROXY protocol needs TCP, but listen is a Unix socket")
	}
	return c
}

func (d *decoder) observes(f field) bool { return d.choice(f, "merge", "observe") == "observe" }

func (d *decoder) certificate(parent field) (c Certificate) {
	d.mapping(parent, readers{
		"cert": func(f field) { c.CertFile = d.path(f) },
		"key":  func(f field) { c.KeyFile = d.path(f) },
	})
	if (c.CertFile == "") != (c.KeyFile == "") {
		d.fail(parent, "tls needs both cert and key; leave both out for a generated certificate")
	}
	return c
}

func (d *decoder) backend(parent field) (b Backend) {
	d.mapping(parent, readers{
		"address":        func(f field) { b.Address, b.Others = d.servers(f) },
		"user":           func(f field) { b.User = d.text(f) },
		"password":       func(f field) { b.Password = d.exact(f) },
		"password_file":  func(f field) { b.PasswordFile = d.path(f) },
		"proxy_protocol": func(f field) { b.ProxyProtocol = d.choice(f, "true", "false") == "true" },
		"tls": func(f field) {
			d.mapping(f, readers{
				"ca":          func(f field) { b.TLS.CAFile = d.path(f) },
				"server_name": func(f field) { b.TLS.ServerName = d.text(f) },
			})
		},
	})
	if b.Password != "" && b.PasswordFile != "" {
		d.fail(parent, "backend has both password and password_file; remove one")
	}
	return b
}

func (d *decoder) servers(parent field) (first string, others []string) {
	for i, item := range d.list(parent, maxServers) {
		switch address := d.address(item); {
		case i == 0:
			first = address
		case address == first || slices.Contains(others, address):
			d.fail(item, "address lists a server twice; remove one")
		default:
			others = append(others, address)
		}
	}
	if first == "" && len(parent.node.Content) == 0 {
		d.fail(parent, "address must be HOST:PORT, or a list of at most %d", maxServers)
	}
	return first, others
}

func (d *decoder) networks(parent field) (networks []netip.Prefix) {
	for _, item := range d.list(parent, maxNetworks) {
		text := d.text(item)
		network, err := netip.ParsePrefix(text)
		if host, hostErr := netip.ParseAddr(text); hostErr == nil {
			network, err = host.Unmap().Prefix(host.Unmap().BitLen())
		}
		if err != nil {
			d.fail(item, "%s has %q; use an IP address or a network, such as 10.0.0.0/24", parent.name, text)
		}
		networks = append(networks, network)
	}
	return networks
}

func (d *decoder) limits(parent field, l *Limits) {
	count := func(n *int, most int64) func(field) {
		return func(f field) { *n = int(d.integer(f, 1, most)) }
	}
	d.mapping(parent, readers{
		"connections":         count(&l.Connections, 1_000_000),
		"handshake_timeout":   func(f field) { l.HandshakeTimeout = d.duration(f, time.Millisecond) },
		"backend_connections": count(&l.BackendConnections, 1000),
		"row_queue":           count(&l.RowQueue, 1_000_000),
		"row_concurrency":     count(&l.RowConcurrency, 1_000_000),
		"pending_rows":        count(&l.PendingRows, 100_000_000),
	})
}

func (d *decoder) rules(parent field) (rules []Rule) {
	for _, item := range d.list(parent, maxRules) {
		item.name = "a rule"
		rule := d.rule(item)
		// Whether case matters is up to the server, so it may not tell two rules apart.
		switch earlier := Find(rules, rule.Schema, rule.Table); {
		case earlier == nil || rule.Table == "":
		case item.line == 0:
			d.fail(item, "table %q is given twice; remove one", rule.Name())
		default:
			d.fail(item, "table %q already has a rule on line %d; list all its columns there", rule.Name(), earlier.At.Line)
		}
		rules = append(rules, rule)
	}
	return rules
}

func (d *decoder) rule(item field) Rule {
	r := Rule{Ack: AckCommit, Flush: Flush{MaxDelta: 10000}, At: d.at(item)}
	spoilt := len(d.spoilt)
	transactions, reads := "forward", "exact"
	group, readCache := Group{MaxSize: 64, MaxWait: time.Second}, defaultReadCache
	var flush map[string]*field
	given := d.mapping(item, readers{
		"table":        func(f field) { r.Schema, r.Table = d.table(f) },
		"columns":      func(f field) { d.columns(f, &r) },
		"keys":         func(f field) { r.Keys, r.KeysAt = d.keys(f), d.at(f) },
		"mode":         func(f field) { r.Observe = d.observes(f) },
		"ack":          func(f field) { r.Ack = Ack(d.choice(f, string(AckCommit), string(AckJournal), string(AckMemory))) },
		"reads":        func(f field) { reads = d.choice(f, "exact", "stale", "cached") },
		"read_cache":   func(f field) { readCache = d.duration(f, time.Millisecond) },
		"transactions": func(f field) { transactions = d.choice(f, "forward", "merge", "group", "auto") },
		"buckets":      func(f field) { r.Buckets = int(d.integer(f, 0, maxBuckets)) },
		"group": func(f field) {
			d.mapping(f, readers{
				"max_size": func(f field) { group.MaxSize = int(d.integer(f, 2, maxGroupSize)) },
				"max_wait": func(f field) { group.MaxWait = d.duration(f, time.Millisecond) },
			})
		},
		"flush": func(f field) {
			flush = d.mapping(f, readers{
				"interval":  func(f field) { r.Flush.Interval = d.duration(f, 0) },
				"max_delta": func(f field) { r.Flush.MaxDelta = d.integer(f, 1, math.MaxInt64) },
				"max_rows":  func(f field) { r.Flush.MaxRows = int(d.integer(f, 1, 10000)) },
			})
		},
	})
	r.MergeTransactions = transactions == "merge" || transactions == "auto" && r.HasCounters()
	if transactions == "group" || transactions == "auto" {
		r.Group = &group
	}
	r.StaleReads = reads == "stale"
	if reads == "cached" {
		r.ReadCache = readCache
	}
	if r.Ack != AckCommit && flush["interval"] == nil {
		r.Flush.Interval = backgroundInterval
	}
	if r.Ack != AckCommit { // whose flushes take a statement for each row
		r.Flush.MaxRows = cmp.Or(r.Flush.MaxRows, 32)
	}
	r.Flush.MaxRows = cmp.Or(r.Flush.MaxRows, 256)
	switch {
	case len(d.spoilt) > spoilt:
	case r.Table == "":
		d.fail(item, "this rule has no table; add table: SCHEMA.TABLE")
	case r.ReadCache == 0 && given["read_cache"] != nil:
		d.fail(*given["read_cache"], "read_cache has no effect without reads: cached; add that, or remove read_cache")
	case r.Group == nil && given["group"] != nil:
		d.fail(*given["group"], "group has no effect without transactions: auto or group; add one, or remove group")
	case r.Group != nil && !r.AllowsTurns():
		d.fail(item, "transactions: %s goes only with ack: commit and no buckets, because its members must see the whole row; remove one of them", transactions)
	case r.AutoColumns && !r.AllowsTurns():
		d.fail(item, "ack and buckets need to know the counters; list them as columns: [NAME] in place of auto")
	case !r.HasCounters() && r.OptsIn():
		d.fail(item, "the rule for %q has no columns, which ack, buckets and transactions: merge need; list its counters as columns: [NAME]", r.Name())
	case r.Buckets > 0 && r.Ack != AckCommit:
		d.fail(*given["buckets"], "buckets cannot go with ack: %s, because transactions on buckets would not see changes "+
			"that are acknowledged but not yet in MySQL; use ack: commit or remove buckets", r.Ack)
	case r.Schema == Any && r.Table != Any:
		d.fail(item, "%q has a * for the schema, so it needs one for the table too; write '*.*', or name the schema", r.Name())
	case r.Table == Any && IsSystemSchema(r.Schema):
		d.fail(item, "a rule with * never covers the server's own schemas; name the application's")
	case r.Table == Any && (!r.AllowsTurns() || r.Keys != nil || reads != "exact"):
		d.fail(item, "a rule with * takes only columns, transactions, group, flush and mode; give the table that needs more a rule of its own")
	}
	return r
}

const namePattern = "\\s*(`(?:[^`]|``)+`|[^`.]+?)\\s*"

var (
	tablePattern  = regexp.MustCompile("^" + namePattern + `\.` + namePattern + "$")
	partialStar   = regexp.MustCompile("^[^`*][^*]*\\*|^\\*.")
	quotedPattern = regexp.MustCompile("^`.+`$")
)

func (d *decoder) table(f field) (schema, table string) {
	text := d.text(f)
	parts := tablePattern.FindStringSubmatch(text)
	if parts == nil {
		d.fail(f, "table is %q; write it as SCHEMA.TABLE, with backticks around a name that holds a dot", text)
		return "", ""
	}
	if slices.ContainsFunc(parts[1:], partialStar.MatchString) {
		d.fail(f, "table is %q, but a * stands for a whole name; write SCHEMA.*, or put backticks around a name that holds one", text)
	}
	return d.name(f, parts[1]), d.name(f, parts[2])
}

func (d *decoder) name(f field, name string) string {
	if quotedPattern.MatchString(name) {
		name = strings.ReplaceAll(name[1:len(name)-1], "``", "`")
	}
	if !IsName(name) {
		d.fail(f, "the name %q has a control character or is not UTF-8; type it again", name)
	}
	return name
}

// IsName reports whether a rule can hold a name.
func IsName(name string) bool {
	return utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

func (d *decoder) columns(parent field, r *Rule) {
	r.ColumnsAt = d.at(parent)
	r.AutoColumns = strings.EqualFold(strings.TrimSpace(parent.node.Value), "auto") // [auto] is left for a column of that name
	if r.AutoColumns {
		return
	}
	for _, item := range d.list(parent, maxColumns) {
		name := d.name(item, d.text(item))
		if ContainsName(r.Columns, name) {
			d.fail(item, "column %q is listed twice; remove one", name)
		}
		r.Columns = append(r.Columns, name)
	}
}

// ContainsName ignores case, as the server does for columns.
func ContainsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

func (d *decoder) keys(parent field) (keys [][]string) {
	for _, item := range d.list(parent, maxValues) {
		var key []string
		for _, part := range d.list(item, maxValues) {
			key = append(key, d.exact(part))
		}
		if len(key) == 0 || len(keys) > 0 && len(key) != len(keys[0]) {
			d.fail(item, `every key needs one value for each key column, as in [1, 2] or [[7, "eu"], [7, "us"]]`)
		}
		keys = append(keys, key)
	}
	if keys == nil {
		d.fail(parent, "keys is empty, which would match no row; remove it to match any key")
	}
	return keys
}
