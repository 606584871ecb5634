package bucket

import (
	"fmt"
	"testing"

	"github.com/hotrow/hotrow/test/fake"
	"github.com/hotrow/hotrow/test/fixture"
)

func describeChange(c *rowChange) []string {
	lines := []string{"where " + c.where + c.tests}
	for _, a := range c.additions {
		lines = append(lines, fmt.Sprintf("%s adds %s from at least %s, rising by up to %s", a.column.Name, a.delta, a.floor, a.peak))
	}
	for _, store := range c.times {
		lines = append(lines, store.column.Name+" becomes "+store.sql)
	}
	return lines
}

// Several lines of input are one batch.
func TestChange(t *testing.T) {
	fixture.RunScenarios(t, "change.txt", func(input []string) []string {
		var sum *rowChange
		for _, line := range input {
			u, reason := fake.Bind(line)
			if reason != "" {
				return []string{"not bound: " + string(reason)}
			}
			change, reason := reduce(u)
			switch {
			case reason != "":
				return []string{string(reason)}
			case sum == nil:
				sum = change
			case sum.then(change) == nil:
				return []string{"apart"}
			}
		}
		return describeChange(sum)
	})
}

func TestOnlyTheFirstKeyOfNumbersIsCanonical(t *testing.T) {
	sku, wallet := fixture.Tables["sku"].Table, fixture.Tables["wallet"].Table
	if !isCanonicalWhere(sku, "`id`=7") {
		t.Error("the primary key is not canonical")
	}
	if isCanonicalWhere(sku, "") || isCanonicalWhere(sku, "`code`='a'") || isCanonicalWhere(wallet, "`tenant`=7 AND `name`='a'") {
		t.Error("a text that may have other spellings is canonical")
	}
}
