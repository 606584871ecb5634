package rules

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

const maxFileBytes = 1 << 20

// Load reads and checks a rules file.
func Load(path string) (*Config, error) {
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Read stops one byte past the size limit, which is enough for Parse to refuse.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileBytes+1))
}

// asUTF8 drops a byte order mark, and decodes the UTF-16 that it may announce.
func asUTF8(data []byte) []byte {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		return decoded
	}
	return data
}

// Parse checks the contents of a rules file. Its error has a line for each problem.
func Parse(file string, data []byte) (*Config, error) { return (&decoder{file: file}).parse(data) }

// ParseWithoutVariables is Parse for a shell that may lack the environment variables, such as the password's.
func ParseWithoutVariables(file string, data []byte) (*Config, error) {
	return (&decoder{file: file, excusesUnset: true}).parse(data)
}

func (d *decoder) parse(data []byte) (*Config, error) {
	top, err := Tree(d.file, data)
	if err != nil {
		return nil, err
	}
	return d.decode(top)
}

// Tree returns the top of a file's YAML. Its errors never repeat a value.
func Tree(file string, data []byte) (*yaml.Node, error) {
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: the file is larger than 1 MiB; leave out keys to cover a whole table", file)
	}
	data = withPlainSpaces(asUTF8(data))
	documents := yaml.NewDecoder(bytes.NewReader(data))
	var first, second yaml.Node
	err := documents.Decode(&first)
	if errors.Is(err, io.EOF) {
		return nil, Position{file, 1}.Errorf("the file is empty; it needs at least backend: {address: HOST:PORT}")
	}
	if err == nil {
		err = documents.Decode(&second)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, syntaxError(file, data, err)
	}
	if err == nil && !isNull(second.Content[0]) {
		return nil, Position{file, second.Line}.Errorf("a second YAML document starts here; remove the ---")
	}
	return first.Content[0], nil
}

func (d *decoder) decode(top *yaml.Node) (*Config, error) {
	d.spoilt = map[field]bool{}
	config := d.config(field{"the file", top, min(top.Line, 1)})
	if len(d.problems) > 0 {
		return nil, errors.Join(d.problems...)
	}
	return config, nil
}

var (
	yamlMessage   = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	bareStar      = regexp.MustCompile(`^[^#]*\btable *: *\*\.`)
	tabIndent     = regexp.MustCompile(`^ *\t`)
)

// syntaxError adds the likely fix to the YAML library's message, and the line where it has none.
func syntaxError(file string, data []byte, err error) error {
	match := yamlMessage.FindStringSubmatch(err.Error())
	if match == nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	line, _ := strconv.Atoi(match[1])
	message, lines := match[2], strings.Split(string(data), "\n")
	at := func(index int) Position { return Position{file, max(index+1, 1)} }
	if i := slices.IndexFunc(lines, bareStar.MatchString); i >= 0 {
		return at(i).Errorf(`YAML takes a * at the start for an alias; put it in quotes, as in table: "*.*"`)
	}
	// The library's message would repeat a password that starts with *.
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		i := slices.IndexFunc(lines, func(l string) bool { return strings.Contains(l, "*"+anchor[1]) })
		return at(i).Errorf("a value starts with *, which names no anchor; put it in quotes")
	}
	if i := slices.IndexFunc(lines, func(l string) bool { return !utf8.ValidString(l) }); i >= 0 && strings.Contains(message, "UTF-8") {
		return at(i).Errorf("this line is not UTF-8; save the file as UTF-8")
	}
	for i := max(line-1, 0); i < min(line+1, len(lines)); i++ {
		if tabIndent.MatchString(lines[i]) {
			return at(i).Errorf("this line is indented with a tab; use spaces")
		}
	}
	return at(line-1).Errorf("not valid YAML at or just after this line (%s); "+
		"check the indentation, and quote values that hold any of : # [ ] { } `", message)
}

var (
	quotedOrSpaces = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\p{Zs}+`)
	anySpace       = regexp.MustCompile(`\p{Zs}`)
)

// withPlainSpaces puts plain spaces in place of the non-breaking ones that text from a web page
// or a chat brings along. YAML takes those for letters. They stay inside a value, which may be a password.
func withPlainSpaces(data []byte) []byte {
	var plain bytes.Buffer
	copied := 0
	for _, match := range quotedOrSpaces.FindAllIndex(data, -1) {
		start, end := match[0], match[1]
		opens := start == 0 || strings.IndexByte("\r\n:,-[{", data[start-1]) >= 0
		closes := end == len(data) || strings.IndexByte("\r\n:,#]}", data[end]) >= 0
		if quoted := data[start] == '"' || data[start] == '\''; !quoted && (opens || closes) {
			plain.Write(data[copied:start])
			plain.Write(anySpace.ReplaceAll(data[start:end], []byte(" ")))
			copied = end
		}
	}
	plain.Write(data[copied:])
	return plain.Bytes()
}
