package query

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASpeltNameSelectsItself(t *testing.T) {
	for _, name := range []string{"support", "*", "a,b", "zero\u200bwidth", "tag\U000e0041", "<U+200B>", "<U+FFFFFF>", "new\nline"} {
		escaped := Escape(name)
		assert.NotContains(t, escaped, ",")
		assert.Contains(t, Names([]string{escaped}), name)
	}
	assert.Contains(t, Names([]string{EscapeEnvironment("")}), "")
}

func TestAllAndNothingSelectEverything(t *testing.T) {
	for _, selection := range [][]string{nil, {""}, {All}, {"support", All}} {
		assert.Nil(t, Names(selection), "%q", selection)
	}
}

func TestEveryFilterIsAFieldOfAQuery(t *testing.T) {
	some := []string{"x"}
	text, err := json.Marshal(Query{Agents: some, Environments: some, Tools: some, Detectors: some, Severities: some, States: some,
		Incident: "x", Task: "x", Changed: true})
	require.NoError(t, err)
	var fields map[string]any
	require.NoError(t, json.Unmarshal(text, &fields))
	for _, kind := range Kinds {
		for _, filter := range kind.Filters {
			assert.Contains(t, fields, filter, kind.Kind)
		}
	}
}
