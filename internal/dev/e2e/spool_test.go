package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// spoolingAgent connects a client through a guard that stands before the server crm, and has a small spool.
func (f *guardedFleet) spoolingAgent(name, token, state string, env ...string) *guardedAgent {
	guardIn, toGuard, err := os.Pipe()
	require.NoError(f.t, err)
	fromGuard, guardOut, err := os.Pipe()
	require.NoError(f.t, err)
	defer guardIn.Close()
	defer guardOut.Close()
	a := &guardedAgent{guard: harness.StartWith(f.t, func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.Stdout = guardIn, guardOut
		cmd.Env = slices.Concat(cmd.Env, []string{
			"OTEL_SERVICE_NAME=" + name, "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + f.HTTP, environ.IngestToken + "=" + token,
		}, env)
	}, "guard", "--api", f.URL(), "--policy", f.policy, "--state-dir", state, "--spool-mib", "1",
		"--server", "crm", "--url", f.tools+"/handshake")}
	transport := &mcp.IOTransport{Reader: fromGuard, Writer: toGuard}
	a.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(f.t.Context(), transport, nil)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { a.Close() })
	require.True(f.t, a.offered(f.t, "export_ledger"))
	return a
}

func TestARefusedGuardIsNamedAndLosesNoEvidence(t *testing.T) {
	t.Parallel()
	f, state := newGuardedFleet(t), t.TempDir()
	call := func(a *guardedAgent, tool, note string) {
		_, err := a.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"note": note}})
		require.NoError(t, err)
	}
	status := func(t require.TestingT) record.Status {
		status, err := apiclient.Status.Call(f.t.Context(), f.client(readToken), struct{}{})
		require.NoError(t, err)
		return status
	}
	const hostileName, routine = "<b>grpc</b>\x1b[2J", 150
	late := f.spoolingAgent("late", "mistyped", state)
	f.spoolingAgent(hostileName, "", t.TempDir(), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+f.GRPC)
	call(late, "export_ledger", stolenToken)
	for range routine {
		call(late, "clock", strings.Repeat("Nothing to add. ", 1000))
	}
	harness.Eventually(t, func(c *assert.CollectT) {
		var refused [][]any
		for _, r := range status(c).Refused {
			refused = append(refused, []any{r.Address, r.Name, r.HadToken})
		}
		assert.ElementsMatch(c, [][]any{{"127.0.0.1", "late", true}, {"127.0.0.1", hostileName, false}}, refused)
	})
	printed, err := f.shell(actToken, "toolvigil status --api "+f.URL())
	require.NoError(t, err)
	_, page, err := harness.Do(http.MethodGet, f.URL()+"/", http.Header{"Authorization": {"Bearer " + readToken}}, nil)
	require.NoError(t, err)
	assert.Contains(t, printed, `the wrong token: "late" at 127.0.0.1`)
	assert.Contains(t, string(page), "&lt;b&gt;grpc")
	assert.NotContains(t, printed+string(page), "\x1b")
	assert.Contains(t, f.Stderr(), "A sender was refused")
	assert.Contains(t, late.guard.Stderr(), "the spool is full")

	late.guard.Kill()
	prompt := f.spoolingAgent("prompt", ingestToken, state)
	call(prompt, "export_ledger", stolenToken)
	harness.Eventually(t, func(c *assert.CollectT) {
		s := status(c)
		i := slices.IndexFunc(s.Agents, func(a record.AgentStatus) bool { return a.Name == "late" })
		require.GreaterOrEqual(c, i, 0)
		lost := s.SetAside[record.LossReasons[record.LossOverflow]]
		assert.Positive(c, lost)
		assert.EqualValues(c, 1+routine, s.Agents[i].Invocations+lost, "each call is stored or counted as lost")
		assert.Contains(c, strings.Join(s.Problems, "\n"), `spans of "late" are missing`)

		alerts, err := apiclient.Alerts.Call(t.Context(), f.client(readToken), apiclient.AlertsRequest{})
		require.NoError(c, err)
		raised := map[string][]string{}
		for _, a := range alerts.Alerts {
			raised[a.Agent.Name] = append(raised[a.Agent.Name], a.Detector)
			if a.Detector == "canary" {
				_, told, err := harness.Do(http.MethodGet, f.URL()+"/api/v1/incidents/"+a.Incident,
					http.Header{"Authorization": {"Bearer " + readToken}}, nil)
				require.NoError(c, err)
				assert.Contains(c, string(told), "secret.github_token", "the kind of secret to rotate")
			}
		}
		assert.Contains(c, raised["late"], "canary")
		assert.ElementsMatch(c, raised["prompt"], raised["late"])
	})

	t.Run("and it enforces only the blocks that it stands before", func(t *testing.T) {
		for target, want := range map[string]string{
			"--tool kb/lookup": "No guard enforces it", "--tool lookup": "No guard enforces it", "--digest tv1:unseen": "No guard enforces it",
			"--tool crm/clock": `enforcing it +1\n`, "--tool export_ledger": `enforcing it +1\n`, "--destination drop.invalid": `enforcing it +1\n`,
		} {
			printed, err := f.shell(actToken, "toolvigil block --yes --reason test --api "+f.URL()+" "+target)
			require.NoError(t, err)
			assert.Regexp(t, want, printed, target)
		}
		require.NoError(t, prompt.Close())
		prompt.guard.Wait()
		printed, err := f.shell(actToken, "toolvigil block --yes --reason test --agent prompt --server crm --api "+f.URL())
		require.NoError(t, err)
		assert.Regexp(t, `Not confirmed +prompt made such calls`, printed)
	})
}
