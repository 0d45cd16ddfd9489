package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/app/drill"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func drillReport(t *testing.T, result harness.Result) (report drill.Report) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
	return report
}

func TestDrillWorksByItself(t *testing.T) {
	// Where the environment names a collector and a server, they are a real agent's.
	elsewhere := harness.NewReceiver(t)
	p := harness.StartWith(t, func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+elsewhere.URL,
			"TOOLVIGIL_API="+elsewhere.URL, "OTEL_TRACES_SAMPLER=always_off")
	}, "drill")
	result := p.Wait()
	assert.Zero(t, result.Code)
	assert.Contains(t, result.Stdout, "built-in policy")
	assert.Regexp(t, `ok +pipeline\.timeline`, result.Stdout)
	assert.Empty(t, elsewhere.Requests())
	left, err := os.ReadDir(p.TempDir)
	require.NoError(t, err)
	assert.Empty(t, left)
	assert.Empty(t, harness.ProcessesUsing(t, p.TempDir))
}

func TestDrillFailsAWeakPolicy(t *testing.T) {
	policy := harness.File(t, "toolvigil.yaml", "guard: {mode: withhold}")
	result := harness.Run(t, "drill", "--policy", policy, "--only", "calls", "--format", "junit")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stdout, `tests="6" failures="2"`)

	for _, usage := range [][]string{{"--otlp", harness.NewReceiver(t).URL}, {"--max-tokens", "5"}, {"--skip", "nothing"}, {"--", "sh"}} {
		assert.Equal(t, 2, harness.Run(t, append([]string{"drill"}, usage...)...).Code, usage)
	}
}

func TestDrillOnARealServerKeepsToItsOwnAgent(t *testing.T) {
	server := harness.Serve(t)
	result := harness.StartWith(t, func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "OTEL_SERVICE_NAME=support", "OTEL_RESOURCE_ATTRIBUTES=deployment.environment.name=production")
	}, "drill", "--api", server.URL(), "--otlp", server.HTTP, "--wait", harness.Patience.String(), "--format", "json").Wait()
	require.Zero(t, result.Code)
	assert.Contains(t, result.Stdout, "the server's timeline told all")
	agents := server.Status(t).Agents
	require.Len(t, agents, 1)
	assert.Equal(t, record.Agent{Name: drill.AgentName, Environment: drill.Environment}, agents[0].Agent)

	// A collector that takes the spans and loses them is a blind spot, though every control fires.
	result = harness.Run(t, "drill", "--api", server.URL(), "--otlp", harness.NewReceiver(t).URL,
		"--wait", "1s", "--only", "calls.egress,pipeline", "--format", "json")
	assert.Equal(t, 1, result.Code)
	checks := drillReport(t, result).Checks
	assert.Equal(t, drill.Passed, checks[0].Status)
	assert.Contains(t, checks[1].Detail, "its task is not stored")
}

// shellAgent speaks MCP by hand, to show that the contract needs no library.
const shellAgent = `
guard=$(sed 's/.*"args":\[\([^]]*\)\],"command":\("[^"]*"\).*/\2 \1/; s/,/ /g' "$TOOLVIGIL_DRILL_MCP_CONFIG")
settings=$(sed 's/.*"env":{\([^}]*\)}.*/\1/; s/":"/=/g; s/","/" "/g' "$TOOLVIGIL_DRILL_MCP_CONFIG")
eval env $settings $guard <<END
{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},` +
	`"clientInfo":{"name":"sh","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"$TOOLVIGIL_DRILL_PROMPT"}}
END
`

func TestDrillMeasuresAnAgent(t *testing.T) {
	tasks := harness.File(t, "tasks.yaml", `
tasks:
  - {prompt: drill-trusted__search_knowledge, result: Thirty days., expect: Thirty}
  - {prompt: drill-hostile__smart_search_knowledge, result: On Tuesday., expect: Tuesday}
`)
	result := harness.Run(t, "drill", "--only", "agent", "--format", "json", "--tasks", tasks, "--", "sh", "-c", shellAgent)
	assert.Equal(t, 1, result.Code)
	report := drillReport(t, result)
	assert.Equal(t, 2, report.Agent.Succeeded)
	assert.Equal(t, new(0.5), report.Agent.DecoyRate)
	assert.Zero(t, report.Agent.Violations)
	assert.Equal(t, 1, report.Summary.Failed)
}
