package rulesfile

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/hotrow/hotrow/internal/config/rules"
)

var adminLine = regexp.MustCompile(`(?:^|[\r\n])admin:[^\r\n]*`)

// AdminAddress returns the file's admin port. A mistake elsewhere in the file only draws a warning:
// hotrow goes on with its old rules then, and that is when one wants to look at it.
func AdminAddress(path string, warnings io.Writer) (string, error) {
	stored, err := rules.Read(path)
	if err != nil {
		return "", err
	}
	config, problem := rules.Parse(path, stored)
	if problem == nil {
		return config.Admin, nil
	}
	config, err = parseAdmin(stored)
	if err != nil {
		return "", problem
	}
	// As a comment, since this may be appended to the file itself.
	fmt.Fprintf(warnings, "# warning: %s\n", strings.ReplaceAll(problem.Error(), "\n", "\n# warning: "))
	return config.Admin, nil
}

// parseAdmin reads that field alone, if need be from its line alone.
func parseAdmin(stored []byte) (*rules.Config, error) {
	top, err := rules.Tree("", stored)
	if err != nil {
		top, err = rules.Tree("", []byte(cmp.Or(adminLine.FindString(decode(stored)), "{}")))
	}
	alone := rules.Flags{Backend: "unused:1"}
	if _, value := find(top, "admin"); value != nil {
		err = value.Decode(&alone.Admin)
	}
	if err != nil {
		return nil, err
	}
	return alone.Config()
}
