package rewrite

import (
	"fmt"
	"strings"
	"testing"
)

func describeChange(c *Change) []string {
	lines := []string{"where " + c.Where + c.Tests}
	for _, a := range c.Additions {
		lines = append(lines, fmt.Sprintf("%s adds %s from at least %s, rising by up to %s", a.Column.Name, a.Delta, a.Floor, a.Peak))
	}
	for _, store := range c.Times {
		lines = append(lines, store.Column.Name+" becomes "+store.SQL)
	}
	return lines
}

// Several lines of input are one batch.
func TestChange(t *testing.T) {
	runScenarios(t, "change.txt", func(input []string) []string {
		var sum *Change
		for _, line := range input {
			u, reason := bindLine(line)
			if reason != "" {
				return []string{"not bound: " + string(reason)}
			}
			change, reason := u.Change()
			switch {
			case reason != "":
				return []string{string(reason)}
			case sum == nil:
				sum = change
			case !sum.Then(change):
				return []string{"apart"}
			}
		}
		return describeChange(sum)
	})
}

func TestRow(t *testing.T) {
	table := ruledFixtures["sku"].table
	for sql, want := range map[string]string{
		"SELECT * FROM sku WHERE sku.id = '7' AND stock > 1 ORDER BY id LIMIT 1 FOR UPDATE": "`id`=7",
		"DELETE FROM d.sku WHERE code = 'a'":                                                "`code`='a'",
		"UPDATE sku s SET stock = stock * 2 WHERE s.id IN (7)":                              "`id`=7",
		"SELECT * FROM sku WHERE id = 7 OR id = 8":                                          "",
		"SELECT * FROM sku, likes WHERE id = 7":                                             "",
		"SELECT * FROM likes WHERE id = 7":                                                  "",
		"SELECT (SELECT MAX(stock) FROM sku) FROM sku WHERE id = 7":                         "",
		"UPDATE sku SET stock = (SELECT 1) WHERE id = 7":                                    "",
		"DELETE FROM sku WHERE id = '7x'":                                                   "",
		"REPLACE INTO sku (id, code) VALUES (7, 'a')":                                       "",
		"TRUNCATE sku": "",
	} {
		var s Statement
		var cache Cache
		if reason := s.Scan([]byte(sql), &fixtureSettings); reason != "" {
			t.Fatal(sql, reason)
		}
		got := cache.Template(s.Shape).Row(table, s.Values, &fixtureSettings)
		if got != want || IsCanonicalWhere(table, got) != strings.HasPrefix(want, "`id`") {
			t.Errorf("%s: row %q, canonical %v", sql, got, IsCanonicalWhere(table, got))
		}
	}
}

func TestKeyWhereKeepsTextAsText(t *testing.T) {
	wallet := ruledFixtures["wallet"].table
	where, ok := KeyWhere(wallet, [][]byte{[]byte("7"), []byte("' OR 1")})
	if want := "`tenant`=7 AND `name`=_utf8mb4 X'27204f522031'"; !ok || where != want || IsCanonicalWhere(wallet, where) {
		t.Errorf("got %s", where)
	}
	if where, ok := KeyWhere(wallet, [][]byte{[]byte("7 OR 1"), []byte("a")}); ok {
		t.Errorf("accepted %s", where)
	}
}
