package rules

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

const (
	head  = "backend:\n  address: db:3306\n  user: hotrow\n"
	clean = head + `  password: ${TEST_PASSWORD}
rules:
  - table: 店.größe
    columns: [stock, 販売]
    keys: [[7, eu], [8, us]]
    ack: journal
    flush: {interval: 500ms, max_delta: 10000, max_rows: 8}
    reads: stale
  - table: blog.likes
    columns: [cnt]
    transactions: merge
    buckets: 16
    mode: observe
`
	password = "s3cret: #${x} "
)

func parse(t *testing.T, text string) *Config {
	t.Helper()
	t.Setenv("TEST_PASSWORD", password)
	config, err := Parse("/etc/r.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestFieldsAndDefaults(t *testing.T) {
	at := func(line int) Position { return Position{"/etc/r.yaml", line} }
	want := &Config{
		Listen: "127.0.0.1:3307", Admin: "127.0.0.1:9307", StateDir: "/etc/hotrow-data",
		Backend:  Backend{Address: "db:3306", User: "hotrow", Password: password},
		Shutdown: Shutdown{Delay: 2 * time.Second},
		Limits:   Limits{10000, 10 * time.Second, 16, 4096, 4, 100000},
		Rules: []Rule{{
			Schema: "店", Table: "größe", Columns: []string{"stock", "販売"}, Keys: [][]string{{"7", "eu"}, {"8", "us"}},
			Ack: AckJournal, Flush: Flush{500 * time.Millisecond, 10000, 8}, StaleReads: true,
			At: at(6), ColumnsAt: at(7), KeysAt: at(8),
		}, {
			Schema: "blog", Table: "likes", Columns: []string{"cnt"}, Ack: AckCommit, Flush: Flush{0, 10000, 256},
			MergeTransactions: true, Buckets: 16, Observe: true, At: at(12), ColumnsAt: at(13),
		}},
	}
	got := parse(t, clean)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
	if first, second := got.Rules[0].FoldInterval(), got.Rules[1].FoldInterval(); first != 500*time.Millisecond || second != 2*time.Second {
		t.Errorf("fold intervals are %s and %s", first, second)
	}
}

func TestOptionalFields(t *testing.T) {
	got := parse(t, "listen: /run/h.sock\nadmin: :1\nstate_dir: /var/h\nmode: observe\ntls: {cert: c.pem, key: /k.pem}\n"+
		"limits: {connections: 1, handshake_timeout: 2s, backend_connections: 3, row_queue: 4, row_concurrency: 5, pending_rows: 6}\n"+
		head+"  password: a$b$${c}\n  tls: {ca: ca.pem, server_name: db}\n"+
		"rules: [{table: '`a.b`.`c``d`', columns: n, keys: [007, ' x'], ack: memory}]")
	at := Position{"/etc/r.yaml", 12}
	want := &Config{
		Listen: "/run/h.sock", Admin: ":1", StateDir: "/var/h", TLS: Certificate{"/etc/c.pem", "/k.pem"},
		Backend:  Backend{Address: "db:3306", User: "hotrow", Password: "a$b${c}", TLS: BackendTLS{"/etc/ca.pem", "db"}},
		Shutdown: Shutdown{Delay: 2 * time.Second},
		Limits:   Limits{1, 2 * time.Second, 3, 4, 5, 6},
		Rules: []Rule{{
			Schema: "a.b", Table: "c`d", Columns: []string{"n"}, Keys: [][]string{{"007"}, {" x"}}, Ack: AckMemory,
			Flush: Flush{2 * time.Second, 10000, 32}, Observe: true, At: at, ColumnsAt: at, KeysAt: at,
		}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
	if relay := parse(t, "backend: {address: 'db:1'}\nrules:\n# - table: ${UNSET}\n"); relay.Rules != nil {
		t.Errorf("rules of a plain relay: %+v", relay.Rules)
	}
}

func TestAutoIsMergeAndGroup(t *testing.T) {
	for fields, want := range map[string]Rule{
		"columns: [n]":                       {MergeTransactions: true, Group: &Group{64, time.Second}},
		"columns: []":                        {Group: &Group{64, time.Second}},
		"group: {max_size: 8, max_wait: 2s}": {Group: &Group{8, 2 * time.Second}},
	} {
		got := parse(t, head+"rules: [{table: a.b, transactions: auto, "+fields+"}]").Rules[0]
		if got.MergeTransactions != want.MergeTransactions || !reflect.DeepEqual(got.Group, want.Group) || !got.NeedsMetadata() {
			t.Errorf("%s: got %+v", fields, got)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":           string(wide),
		"no final newline": strings.TrimSpace(clean),
		"closing marker":   clean + "---\n",
		"trailing space":   strings.ReplaceAll(clean, "\n", " \t\n"),
		"quoted numbers":   strings.NewReplacer("16", `"16"`, "7,", `'7',`, "10000", `"10_000"`).Replace(clean),
		"stray spaces": strings.NewReplacer("blog.likes", `" blog . likes "`, "[cnt]", "[ ' cnt' , ]", "ack:", "ack :",
			"500ms", "500 ms", "stale", "stale\u00a0").Replace(clean),
		"non-breaking spaces":   strings.ReplaceAll(clean, " ", "\u00a0"),
		"one such indent":       strings.Replace(clean, "    mode", "\u00a0 \u00a0 mode", 1),
		"wide spaces, comments": strings.NewReplacer(": ", ":\u3000", "\n", "\u202f# it's so\n", "500ms", "500\u00a0ms").Replace(clean),
		"capitals":              strings.ReplaceAll(clean, "journal", "Journal"),
		"backticks":             strings.NewReplacer("blog.likes", "'`blog`.`likes`'", "cnt", "'`cnt`'").Replace(clean),
	} {
		t.Run(name, func(t *testing.T) {
			if got, want := parse(t, text), parse(t, clean); !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
		})
	}
}

func TestAPasswordKeepsItsNonBreakingSpaces(t *testing.T) {
	for written, want := range map[string]string{
		"\u00a0a\u00a0b\u00a0# note": "a\u00a0b",
		"\u00a0'\u00a0a:\u00a0'":     "\u00a0a:\u00a0",
		" \"\\\",\u00a0\"":           "\",\u00a0",
	} {
		if got := parse(t, head+"  password:"+written).Backend.Password; got != want {
			t.Errorf("%q: got %q, want %q", written, got, want)
		}
	}
}

func TestDeploymentFields(t *testing.T) {
	got := parse(t, "shutdown_delay: 0s\nproxy_protocol_from: [10.0.0.0/8, '::1']\n"+
		"backend: {address: ['a:1', 'b:1'], user: u, password_file: secret, proxy_protocol: true}")
	want := Backend{Address: "a:1", Others: []string{"b:1"}, User: "u", PasswordFile: "/etc/secret", ProxyProtocol: true}
	if !got.Backend.Equal(want) || got.Shutdown != (Shutdown{0, true}) || fmt.Sprint(got.ProxyProtocolFrom) != "[10.0.0.0/8 ::1/128]" {
		t.Errorf("got %+v", got)
	}
}

func TestErrorsNameLineAndFix(t *testing.T) {
	const rule = head + "rules:\n  - table: a.b\n    columns: [n]\n"
	for _, c := range []struct{ text, want string }{
		{"", ":1: the file is empty"},
		{"hello", ":1: the file must hold fields"},
		{"listen: :1", ":1: backend.address is missing"},
		{"backend: {address: '127.0.0.1:3307'}", ":1: backend.address is the address that hotrow listens on"},
		{"backend:\n  address: db:1\nrules: [{table: a.b, columns: n}]", ":1: backend.user is missing"},
		{"backend:\n  address: u:s3cret@tcp(db:1)/x", ":2: address must be HOST:PORT"},
		{"backend: {address: 'db:1', password:s3cret}", `:1: put a space after "password:"`},
		{"backend: {address: []}", ":1: address must be HOST:PORT, or a list of at most 16"},
		{"backend: {address: ['a:1', 'a:1']}", ":1: address lists a server twice"},
		{"backend: {address: ['a:1', 'b:1']}", ":1: backend.user is missing; a list"},
		{head + "  password: s3cret\n  password_file: f", ":1: backend has both password and password_file"},
		{head + "proxy_protocol_from: [lb.example]", `:4: proxy_protocol_from has "lb.example"; use an IP address`},
		{head + "proxy_protocol_from: 10.0.0.1\nlisten: /run/h.sock", "the PROXY protocol needs TCP"},
		{head + "shutdown_delay: 5", `:4: shutdown_delay is "5"; use a duration`},
		{head + "listen: 3307", ":4: listen must be HOST:PORT"},
		{head + "  password: ${NO_SUCH_VARIABLE}", ":4: the environment variable NO_SUCH_VARIABLE is not set"},
		{head + "  password: ${s3cret", ":4: password has a ${"},
		{head + "  password: *s3cret", ":4: a value starts with *"},
		{head + "  password: !s3cret", ":4: the value of password starts with !"},
		{head + "  password: &s3cret", ":4: the value of password starts with !"},
		{head + "  password: #s3cret", ":4: password has no value"},
		{head + "  user: again", ":4: user is already set on line 3"},
		{head + "\tpassword: s3cret", ":4: this line is indented with a tab"},
		{head + "# gr\xf6\xdfe\n", ":4: this line is not UTF-8"},
		{head + "---\nrules: []", ":4: a second YAML document"},
		{head + "tls: {cert: c}", ":4: tls needs both cert and key"},
		{head + "limits: {connections: 0}", `:4: connections is "0"; use a whole number from 1`},
		{head + "rules:\n  - table: b", `:5: table is "b"; write it as SCHEMA.TABLE`},
		{head + "rules:\n  - table: a.b\n    buckets: 4", `:5: the rule for "a.b" has no columns`},
		{head + "rules:\n  - columns: [n]", ":5: this rule has no table"},
		{head + "rules:\n  - {table: a.b, columns: [n, N]}", `:5: column "N" is listed twice`},
		{head + "rules:\n  - {table: \"a.\\e[2J\", columns: n}", `:5: the name "\x1b[2J" has a control character`},
		{rule + "    colums: [n]", `:7: unknown field "colums" in a rule; use one of ack, buckets, columns,`},
		{rule + "    flush: {interval: 2}", `:7: interval is "2"; use a duration with its unit`},
		{rule + "    flush: {interval: -1s}", `:7: interval is "-1s"`},
		{rule + "    ack: fast", `:7: ack is "fast"; use one of commit, journal, memory`},
		{rule + "    buckets: 1.5", `:7: buckets is "1.5"`},
		{rule + "    buckets: 4\n    ack: memory", ":7: buckets cannot go with ack: memory, because"},
		{rule + "    transactions: group\n    buckets: 4", ":5: transactions: group goes only with ack: commit and no buckets"},
		{rule + "    group: {max_size: 8}", ":7: group has no effect without transactions: auto or group"},
		{rule + "    transactions: auto\n    buckets: 4", ":5: transactions: auto goes only with ack: commit and no buckets"},
		{rule + "    transactions: auto\n    ack: journal", ":5: transactions: auto goes only with ack: commit and no buckets"},
		{rule + "    transactions: group\n    group: {max_size: 1}", `:8: max_size is "1"`},
		{rule + "    keys: []", ":7: keys is empty"},
		{rule + "    keys: [1, [2, 3]]", ":7: every key needs one value for each key column"},
		{rule + "    keys: [1, 2", "not valid YAML"},
		{rule + "  - {table: A.B, columns: m}", `:7: table "A.B" already has a rule on line 5`},
		{rule + "    keys: [&k [" + strings.Repeat("1,", 2000) + "]" + strings.Repeat(",*k", 2000) + "]", ":7: aliases expand"},
		{rule + strings.Repeat("#", maxFileBytes), ": the file is larger than 1 MiB"},
	} {
		_, err := Parse("r.yaml", []byte(c.text))
		if err == nil || !strings.HasPrefix(err.Error(), "r.yaml:") || !strings.Contains(err.Error(), c.want) ||
			strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.200q\ngot  %.300v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestDamagedFilesGiveRulesOrAnError(t *testing.T) {
	t.Setenv("TEST_PASSWORD", password)
	random := rand.New(rand.NewPCG(1, 2))
	const noise = "[]{}:,-*&!|>'\"`$#\t\n ~\x00\xff"
	for range 3000 {
		data := []byte(clean[:1+random.IntN(len(clean))])
		data[random.IntN(len(data))] = noise[random.IntN(len(noise))]
		config, err := Parse("r.yaml", data)
		if err == nil && config.Backend.Address == "" || err != nil && !strings.HasPrefix(err.Error(), "r.yaml:") {
			t.Fatalf("%q: %+v, %v", data, config, err)
		}
	}
}

func TestExampleFile(t *testing.T) {
	t.Setenv("HOTROW_PASSWORD", "x")
	if config, err := Load("../../../rules.yaml"); err != nil || len(config.Rules) == 0 {
		t.Fatalf("%+v, %v", config, err)
	}
}
