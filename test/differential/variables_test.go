package differential

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/test/harness"
)

// undrawn are the only session variables that no client sets.
var undrawn = []string{
	"autocommit", "completion_type", // they leave a transaction open, or hang up, where a script expects neither
	"max_join_size", "sql_max_join_size", // they refuse statements by the optimizer's estimates, which drift
	"max_session_mem_used", "connection_memory_limit", // and these by what the connection has ever allocated
	"range_optimizer_max_mem_size", // it warns by the plan, which is another for a rewritten read
	"sql_slave_skip_counter",       // which all connections share
}

// Small values of these would have statements race the clock.
var timeLimit = regexp.MustCompile(`timeout|_time$`)

// A number sets nearly any variable: the server reads it as a switch, a member of a list, a set of flags, a locale or a collation.
var (
	variableValues = []string{"0", "0", "1", "1", "2", "3", "4", "8", "33", "1000", "1048576", "'-07:00'", "''"}
	longTimes      = []string{"60000", "90000"}
)

// variables draws settings from all that the server lists.
type variables struct {
	env   *harness.Env
	names []string
}

func newVariables(env *harness.Env) variables {
	// Some variables, such as the binary log's, take a privilege.
	if env.Server.MariaDB {
		env.Grant(env.App, "BINLOG ADMIN ON *.*")
	} else {
		env.Grant(env.App, "SESSION_VARIABLES_ADMIN ON *.*")
	}
	v := variables{env: env}
	for _, row := range env.Admin.Rows("SHOW SESSION VARIABLES") {
		if !slices.Contains(undrawn, row[0]) {
			v.names = append(v.names, row[0])
		}
	}
	return v
}

// vary adds a few settings that the server takes, after those that the profile has.
func (v variables) vary(d dice, p profile) profile {
	conn := v.env.Direct.Conn()
	defer conn.Close()
	p.settings, p.unusual = slices.Clone(p.settings), true
	for _, setting := range p.settings {
		conn.MustExec(setting)
	}
	for wanted := 1 + d.IntN(6); len(p.drawn) < wanted; {
		name, value := pick(d, v.names...), pick(d, variableValues...)
		if timeLimit.MatchString(name) {
			value = pick(d, longTimes...)
		}
		setting := "SET " + name + " = " + value
		if _, err := conn.Try(setting); err == nil {
			p.settings, p.drawn = append(p.settings, setting), append(p.drawn, name)
		} else if harness.ErrorCode(err) == 0 {
			conn.MustExec(setting) // the connection is lost, which fails the test
		}
	}
	return p
}

// readBack shows whether the drawn variables are still as the client set them.
func (p profile) readBack() statement {
	names := slices.DeleteFunc(append([]string{"time_zone"}, p.drawn...), func(name string) bool { return name == "timestamp" }) // 0 is the clock
	return statement{sql: "SELECT @@" + strings.Join(names, ", @@") + " LIMIT 1"}
}
