package operate

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/hotrow/hotrow/test/harness"
)

var (
	selector = regexp.MustCompile(`\b((?:hotrow|process|go)_\w+)(\{[^}]*\})?`)
	matcher  = regexp.MustCompile(`(\w+)(=|=~|!=)"([^"]*)"`)
	family   = regexp.MustCompile(`(?m)^# TYPE (hotrow_\w+)`)
)

func shippedQueries(t *testing.T) (queries []string) {
	type withQuery []struct{ Expr string }
	var dashboard struct{ Panels []struct{ Targets withQuery } }
	var alerts struct{ Groups []struct{ Rules withQuery } }
	harness.Must(t, json.Unmarshal([]byte(readFile(t, "../../deploy/grafana-dashboard.json")), &dashboard))
	harness.Must(t, yaml.Unmarshal([]byte(readFile(t, "../../deploy/prometheus-alerts.yaml")), &alerts))
	all := alerts.Groups[0].Rules
	for _, panel := range dashboard.Panels {
		all = append(all, panel.Targets...)
	}
	for _, each := range all {
		queries = append(queries, each.Expr)
	}
	return queries
}

func TestTheSeriesOfAlertsExistBeforeAnyStatement(t *testing.T) {
	t.Parallel()
	page, err := newLikes(t).Serve(journaled.rule()).Get("/metrics")
	harness.Must(t, err)
	for _, s := range selector.FindAllStringSubmatch(readFile(t, "../../deploy/prometheus-alerts.yaml"), -1) {
		if !regexp.MustCompile(`(?m)^` + s[1] + `[ {].*` + strings.Trim(s[2], "{}")).MatchString(page) {
			t.Errorf("no series matches %s", s[0])
		}
	}
}

func TestShippedQueriesAndTheManualMatchTheMetrics(t *testing.T) {
	t.Parallel()
	p := newLikes(t).Serve(journaled.rule())
	p.Conn().MustExec(like + " AND cnt >= 0")
	p.Conn().MustExec("UPDATE likes SET cnt = 0")
	page, err := p.Get("/metrics")
	harness.Must(t, err)
	manual := readFile(t, "../../docs/monitoring.md")

	selectors := selector.FindAllStringSubmatch(strings.Join(shippedQueries(t), "\n"), -1)
	if len(selectors) < 20 {
		t.Fatalf("only %d selectors were found", len(selectors))
	}
	for _, s := range selectors {
		if !regexp.MustCompile(`(?m)^` + s[1] + `[ {]`).MatchString(page) {
			t.Errorf("there is no metric %s", s[1])
		}
		for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
			label, value := m[1], m[3]
			switch {
			case label == "instance": // Prometheus adds it
			case label == "reason": // a reason appears when it first occurs
				contains(t, manual, "`"+value+"`")
			case !regexp.MustCompile(`(?m)^` + s[1] + `\{.*\b` + label + `="(` + value + `)"`).MatchString(page):
				t.Errorf("no series matches %s", s[0])
			}
		}
	}
	for _, name := range family.FindAllStringSubmatch(page, -1) {
		if !strings.Contains(manual, "`"+name[1]) {
			t.Errorf("the manual leaves out %s", name[1])
		}
	}
}
