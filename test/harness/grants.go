package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Grant gives an account grants such as "SELECT ON $db.likes".
func (e *Env) Grant(account Account, grants ...string) {
	e.t.Helper()
	for _, grant := range grants {
		e.Admin.MustExec("GRANT " + e.Expand(grant) + " TO " + account.User)
	}
}

// grantWhatCheckPrints runs the GRANTs that `hotrow check` asks for, once for each set of rules.
func (p *Proxy) grantWhatCheckPrints() {
	p.t.Helper()
	if p.Config.Rules == "" || p.Config.NoGrants || p.env.Hotrow != p.env.managedAccount {
		return
	}
	// A file of its own leads straight to the server, past any Link and whatever the test has written.
	text := p.env.Expand(fmt.Sprintf("backend: {address: %q, user: %q, password: %q}\n%s\nrules:\n%s\n",
		p.env.Server.Address, p.env.Hotrow.User, p.env.Hotrow.Password, p.Config.Extra, p.Config.Rules))
	p.env.granting.Lock()
	defer p.env.granting.Unlock()
	if p.env.grantedFor[text] {
		return
	}
	file := p.ConfigFile + ".grants"
	Must(p.t, os.WriteFile(file, []byte(text), 0o600))
	given := map[string]bool{}
	for {
		missing, tableIsAbsent := p.missingGrants(file), false
		if len(missing) == 0 {
			p.env.grantedFor[text] = true
			return
		}
		for _, grant := range missing {
			if given[grant] {
				p.t.Fatalf("hotrow check still asks for %s", grant)
			}
			given[grant] = true
			if _, err := p.env.Admin.Try(grant); ErrorCode(err) == mysql.ER_NO_SUCH_TABLE {
				tableIsAbsent = true
			} else if err != nil {
				p.t.Fatalf("%s: %v", grant, err)
			}
		}
		if tableIsAbsent {
			return // the next start or reload tries again
		}
	}
}

func (p *Proxy) missingGrants(file string) []string {
	p.t.Helper()
	output, _ := p.RunBare("check", "--config", file, "--json")
	var report struct {
		MissingGrants []string `json:"missing_grants"`
	}
	if err := json.NewDecoder(strings.NewReader(output)).Decode(&report); err != nil {
		p.t.Fatalf("hotrow check: %v in:\n%s", err, output)
	}
	return report.MissingGrants
}
