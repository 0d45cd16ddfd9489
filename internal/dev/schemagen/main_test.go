package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/model/policy"
)

func generated(t *testing.T) map[string][]byte {
	files, err := generate(testenv.Root())
	require.NoError(t, err)
	return files
}

func TestGeneratedFilesAreFresh(t *testing.T) {
	for name, want := range generated(t) {
		got, err := os.ReadFile(filepath.Join(testenv.Root(), name))
		require.NoError(t, err)
		require.Equal(t, string(want), string(got), "%s is stale: run %s", name, command)
	}
}

func TestEveryPolicyKeyIsExplained(t *testing.T) {
	require.NotContains(t, string(generated(t)[policyPage]), "|  |")
}

// validate checks YAML or JSON against a generated schema.
func validate(t *testing.T, name, text string) error {
	var s jsonschema.Schema
	require.NoError(t, json.Unmarshal(generated(t)[name], &s))
	resolved, err := s.Resolve(nil)
	require.NoError(t, err)
	var value any
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return resolved.Validate(value)
}

func TestThePolicySchemaAgreesWithTheLoader(t *testing.T) {
	valid := map[string]bool{
		"canaries:": true,
		"tools: {a: {output_schema: {required: [x]}}}": true,
		"canary: [a]":                             false,
		"tools: {a: {max_return_tokens: -1}}":     false,
		"detectors: {canry: {enabled: false}}":    false,
		"detectors: {egress: {severity: loud}}":   false,
		"detectors: {token_cost: {min_ratio: 1}}": false,
		"suppress: [{rule: a, tool: b}]":          false,
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(generated(t)[policyPage], -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		valid[string(example[1])] = true
	}
	for text, want := range valid {
		_, err := policy.Parse("p.yaml", []byte(text))
		require.Equal(t, want, err == nil, "loader on %s: %v", text, err)
		err = validate(t, "schemas/policy.schema.json", text)
		require.Equal(t, want, err == nil, "schema on %s: %v", text, err)
	}
}

func TestALockMatchesItsSchema(t *testing.T) {
	list, err := catalogue.Parse([]byte(`{"instructions":"Hi.","serverInfo":{"name":"s"},"tools":[{"name":"a"}]}`))
	require.NoError(t, err)
	server, err := catalogue.NewServer(list, catalogue.Origin{Command: []string{"s"}})
	require.NoError(t, err)
	server.Tools["a"].Override = &catalogue.Override{Rules: []string{"r"}, Reason: "Reviewed."}
	server.Approve("ci", time.Unix(0, 0))
	lock := catalogue.NewLock("production")
	lock.Servers["s"] = server
	text, err := lock.Marshal()
	require.NoError(t, err)

	require.NoError(t, validate(t, "schemas/lock.schema.json", string(text)))
	require.Error(t, validate(t, "schemas/lock.schema.json", strings.Replace(string(text), "approved_by", "by", 1)))
}
