// Package rules reads rules.yaml.
package rules

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"time"
)

// Config is a rules file with every default filled in.
// Paths that the file gives relative to itself have its directory in front.
type Config struct {
	Listen   string // host:port, or a Unix socket path if it holds a slash
	Admin    string
	StateDir string
	TLS      Certificate // shown to clients; empty means a generated one
	Backend  Backend
	Limits   Limits
	Rules    []Rule // that name a table
	Patterns []Rule // with a * for the table, and perhaps for the schema

	Shutdown          Shutdown
	ProxyProtocolFrom []netip.Prefix // whose connections start with a PROXY header
}

// Shutdown says how long hotrow goes on serving once it is told to stop.
type Shutdown struct {
	Delay  time.Duration
	Stated bool // by the file, so it holds even if hotrow is idle
}

// Certificate names a PEM certificate chain and its key.
type Certificate struct {
	CertFile string
	KeyFile  string
}

// Backend is the MySQL server and the account that runs merged writes.
type Backend struct {
	Address       string   // host:port, or a Unix socket path if it holds a slash
	Others        []string // the rest of a list of addresses, any one of which may be the primary
	User          string
	Password      string
	PasswordFile  string
	TLS           BackendTLS
	ProxyProtocol bool // tell MariaDB each client's address
}

// Addresses lists Address and the Others.
func (b Backend) Addresses() []string { return append([]string{b.Address}, b.Others...) }

// Equal reports whether all settings are the same.
func (b Backend) Equal(other Backend) bool { return reflect.DeepEqual(b, other) }

// BackendTLS says how the server's certificate is verified.
type BackendTLS struct {
	CAFile     string // empty: encrypt without verifying, as MySQL clients do by default
	ServerName string // empty: verify the chain only
}

// Limits are the bounds that an operator may change.
type Limits struct {
	Connections        int
	HandshakeTimeout   time.Duration
	BackendConnections int // hotrow's own connections
	RowQueue           int // statements waiting on one row
	RowConcurrency     int // unmergeable statements running at once on one row
	PendingRows        int // rows per rule with acknowledged, unflushed changes
}

// Ack says when a client gets its OK.
type Ack string

// The values of a rule's ack field.
const (
	AckCommit  Ack = "commit"
	AckJournal Ack = "journal"
	AckMemory  Ack = "memory"
)

// Rule names one table, and its counters if it has any.
type Rule struct {
	Schema  string
	Table   string
	Columns []string
	Keys    [][]string // one value per key column, as written; nil means any key
	Ack     Ack
	Flush   Flush
	Observe bool // also set by a top-level mode: observe

	AutoColumns       bool // columns: auto
	StaleReads        bool
	ReadCache         time.Duration // 0 without reads: cached
	MergeTransactions bool          // transactions: merge, or auto with columns
	Buckets           int
	Group             *Group // nil without transactions: group or auto

	// Pattern is the name of the rule with a * that this one was made from, or empty.
	Pattern string
	// SharesLabel means that it is counted under that name.
	SharesLabel bool

	// Where the rule and its fields stand, for errors found against the live schema.
	At, ColumnsAt, KeysAt Position
}

// Name is the rule's label in metrics and logs.
func (r *Rule) Name() string {
	if r.SharesLabel {
		return r.Pattern
	}
	return r.Schema + "." + r.Table
}

// HasCounters reports whether anything may be summed.
func (r *Rule) HasCounters() bool { return r.Columns != nil || r.AutoColumns }

// NeedsMetadata reports whether the rule has a setting under which hotrow must know what other statements reach.
func (r *Rule) NeedsMetadata() bool { return !r.Observe && (r.OptsIn() || r.Group != nil) }

// OptsIn reports whether the rule has a setting that gives something up for its counters.
func (r *Rule) OptsIn() bool { return r.Ack != AckCommit || r.Buckets > 0 || r.MergeTransactions }

// AllowsTurns reports whether the rule's other settings go with transactions: auto or group.
func (r *Rule) AllowsTurns() bool { return r.Ack != AckJournal && r.Ack != AckMemory && r.Buckets == 0 }

// FoldInterval is how often the rule's buckets are folded into their rows.
func (r *Rule) FoldInterval() time.Duration { return cmp.Or(r.Flush.Interval, backgroundInterval) }

// Group bounds the transactions that share a commit.
type Group struct {
	MaxSize int
	MaxWait time.Duration
}

// Flush bounds how long changes wait and how many leave together.
type Flush struct {
	Interval time.Duration
	MaxDelta int64
	MaxRows  int
}

// Position is a line of a rules file. The zero Position is the command line.
type Position struct {
	File string
	Line int
}

// Errorf returns an error that starts with the file and line.
func (p Position) Errorf(format string, args ...any) error {
	if p == (Position{}) {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s:%d: %w", p.File, p.Line, fmt.Errorf(format, args...))
}

// Find returns the rule for a table, or nil. It ignores case, as the check for duplicate rules does.
func Find(rules []Rule, schema, table string) *Rule {
	for i := range rules {
		if strings.EqualFold(rules[i].Schema, schema) && strings.EqualFold(rules[i].Table, table) {
			return &rules[i]
		}
	}
	return nil
}
