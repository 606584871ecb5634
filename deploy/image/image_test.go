package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/hotrow/hotrow/test/harness"
)

func TestImageRunsTheDemoAsItsUser(t *testing.T) {
	c, env := unpack(t), harness.New(t)
	account := env.NewAccount("ALL ON $db_bench.*")
	c.put(configDir+"/rules.yaml", fmt.Sprintf("backend: {address: %q, user: %q, password: %q}\n", env.Server.Address, account.User, account.Password))
	// bench starts a second hotrow, for which it needs these two of a runtime's mounts.
	c.put("/dev/null", "")
	harness.Must(t, os.MkdirAll(filepath.Join(c.root, "proc/self"), 0o755))
	harness.Must(t, os.Symlink(binaryPath, filepath.Join(c.root, "proc/self/exe")))

	bench := c.command("bench", "--schema", env.Expand("$db_bench"), "--clients", "32", "--seconds", "0.5", "--json")
	var progress strings.Builder
	bench.Env, bench.Stderr = append(bench.Env, "TMPDIR="+stateDir), &progress
	output, err := bench.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &progress)
	}
	var report struct {
		Exact       bool    `json:"exact"`
		MergedShare float64 `json:"merged_share"`
	}
	harness.Must(t, json.Unmarshal(output, &report))
	if !report.Exact || report.MergedShare == 0 {
		t.Errorf("%s", output)
	}
}

func TestImageIsWhatTheDockerfileDescribes(t *testing.T) {
	c := unpack(t)
	image, err := builtImage()
	harness.Must(t, err)
	harness.Must(t, validate.Image(image))
	dockerfile, err := os.ReadFile("../Dockerfile")
	harness.Must(t, err)
	_, lastStage, _ := strings.Cut(string(dockerfile), "\nFROM scratch\n")
	described := v1.Config{Volumes: map[string]struct{}{}, ExposedPorts: map[string]struct{}{}}
	for line := range strings.Lines(lastStage) {
		switch instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " "); instruction {
		case "#", "":
		case "COPY":
			_, err := os.Stat(filepath.Join(c.root, rest[strings.LastIndexByte(rest, ' ')+1:]))
			harness.Must(t, err)
		case "ENV":
			described.Env = append(described.Env, rest)
		case "USER":
			described.User = rest
		case "WORKDIR":
			described.WorkingDir = rest
		case "VOLUME":
			described.Volumes[rest] = struct{}{}
		case "EXPOSE":
			for port := range strings.FieldsSeq(rest) {
				described.ExposedPorts[port+"/tcp"] = struct{}{}
			}
		case "ENTRYPOINT":
			harness.Must(t, json.Unmarshal([]byte(rest), &described.Entrypoint))
		case "CMD":
			harness.Must(t, json.Unmarshal([]byte(rest), &described.Cmd))
		default:
			t.Errorf("make image has nothing like %s", line)
		}
	}
	if !reflect.DeepEqual(described, c.config) {
		t.Errorf("the Dockerfile has %+v\nthe image has %+v", described, c.config)
	}
}
