package rulesfile

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/tool/advice"
)

var (
	// These are the breaks by which the YAML library counts lines.
	lineWithEnd = regexp.MustCompile(`[^\r\n\x{85}\x{2028}\x{2029}]*(?:\r\n|[\r\n\x{85}\x{2028}\x{2029}]|$)`)
	newline     = regexp.MustCompile(`\r\n?|\n`)
	emptyValue  = regexp.MustCompile(`^([^:]*:)[ \t]*(?:\[[ \t]*\]|~|null|Null|NULL)`)
	documentEnd = regexp.MustCompile(`^(?:---|\.\.\.)(?:\s|$)`)
)

// insert returns a file with the rules added. It writes no existing line anew, so comments and layout stay.
func insert(stored []byte, added []advice.Suggestion) ([]byte, error) {
	top, err := rules.Tree("", stored)
	if err != nil {
		return nil, err
	}
	lines := lineWithEnd.FindAllString(decode(stored), -1)
	key, list := find(top, "rules")
	margin := strings.Repeat(" ", top.Column-1)
	inline := top.Style == yaml.FlowStyle
	switch {
	case key == nil && inline:
		insertAfterBracket(lines, top, `"rules": [`+advice.InlineEntries(added)+"], ")
	case key == nil:
		insertLines(lines, endOfDocument(lines, top), margin+"rules:\n"+advice.Entries(added, margin+"  "))
	case !inline && (list.Tag == "!!null" || len(list.Content) == 0 && emptyValue.MatchString(lines[key.Line-1])):
		lines[key.Line-1] = emptyValue.ReplaceAllString(lines[key.Line-1], "$1")
		insertLines(lines, endOfField(lines, top, key), advice.Entries(added, margin+"  "))
	case list.Kind != yaml.SequenceNode:
		return nil, errors.New("rules is not written as a list; begin each rule with a dash")
	case list.Style == yaml.FlowStyle && len(list.Content) == 0:
		insertAfterBracket(lines, list, advice.InlineEntries(added))
	case list.Style == yaml.FlowStyle:
		insertAfterBracket(lines, list, advice.InlineEntries(added)+", ")
	default:
		insertLines(lines, endOfField(lines, top, key), advice.Entries(added, strings.Repeat(" ", list.Column-1)))
	}
	return encodingOf(stored).NewEncoder().Bytes([]byte(strings.Join(lines, "")))
}

func insertAfterBracket(lines []string, collection *yaml.Node, added string) {
	line := []rune(lines[collection.Line-1])
	at := min(collection.Column, len(line))
	lines[collection.Line-1] = string(line[:at]) + added + string(line[at:])
}

// insertLines gives what it adds the line ends of the file.
func insertLines(lines []string, after int, added string) {
	if !newline.MatchString(lines[after-1]) {
		added = "\n" + added
	}
	lines[after-1] += strings.ReplaceAll(added, "\n", cmp.Or(newline.FindString(lines[0]), "\n"))
}

// endOfDocument counts the lines before any closing marker.
func endOfDocument(lines []string, top *yaml.Node) int {
	end := top.Line
	for end < len(lines) && !documentEnd.MatchString(lines[end]) {
		end++
	}
	return end
}

// endOfField counts the lines up to the end of a top-level field. Comments that lead up to the next field belong to that one.
func endOfField(lines []string, top, key *yaml.Node) int {
	for i := 0; i < len(top.Content); i += 2 {
		if next := top.Content[i]; next.Line > key.Line {
			end := next.Line - 1
			for end > key.Line && isBlankOrHeading(lines[end-1], top.Column) {
				end--
			}
			return end
		}
	}
	return endOfDocument(lines, top)
}

func isBlankOrHeading(line string, column int) bool {
	content := strings.TrimSpace(line)
	return content == "" || content[0] == '#' && strings.IndexByte(line, '#') < column
}
