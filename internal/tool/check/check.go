// Package check tests a rules file against the live server. It changes nothing.
package check

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/base/metrics"
	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/proxy"
)

// Level says how much a Finding matters.
type Level string

// The levels. Only a Problem fails the check.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// Finding is the outcome of one test.
type Finding struct {
	Level   Level  `json:"level"`
	Message string `json:"message"`
}

// Report is everything that a check found.
type Report struct {
	Problems      int       `json:"problems"`
	Findings      []Finding `json:"findings"`
	MissingGrants []string  `json:"missing_grants"`
}

func (r *Report) add(level Level, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{level, fmt.Sprintf(format, args...)})
	if level == Problem {
		r.Problems++
	}
}

// fail notes an error, if there is one.
func (r *Report) fail(err error) {
	if err != nil {
		r.add(Problem, "%v", err)
	}
}

// Run checks the rules file at path, or the flags in its place.
func Run(path string, flags *rules.Flags) *Report {
	r := &Report{MissingGrants: []string{}}
	config, err := rules.NewWatcher(path, flags).Load()
	if err == nil { // serve refuses more than the file does, before it connects or listens
		_, err = proxy.New(config, metrics.New(), slog.New(slog.DiscardHandler))
	}
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			r.add(Problem, "%s", line)
		}
		return r
	}
	password := "backend.password"
	if flags != nil {
		path, password = "the command line", "HOTROW_PASSWORD"
	} else if config.Backend.PasswordFile != "" {
		password = "backend.password_file"
	}
	r.add(OK, "%s is valid; rules: %d", path, len(config.Rules)+len(config.Patterns))
	r.certificate(config)
	if !isLocal(config.Admin) {
		r.add(Warning, "the admin port %s has no login and shows the keys of hot rows; keep it on a private network", config.Admin)
	}
	if config.Backend.User == "" {
		err = r.reachable(config.Backend.Address)
	} else {
		err = r.server(config)
	}
	if backend.ErrorCode(err) == mysql.ER_ACCESS_DENIED_ERROR {
		r.add(Problem, "%v; correct %s, or run: CREATE USER %s IDENTIFIED BY '...';", err, password, sqltext.Name(config.Backend.User))
	} else {
		r.fail(err)
	}
	return r
}
