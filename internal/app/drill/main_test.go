package drill

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/app/cli/guardcmd"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// TestMain also lets the test binary be the agent, and the guard that the agent starts.
func TestMain(m *testing.M) {
	var err error
	switch append(os.Args, "")[1] {
	case "guard":
		cmd := guardcmd.Command()
		cmd.SetArgs(os.Args[2:])
		err = cmd.Execute()
	case "agent":
		err = scriptedAgent()
	default:
		storetest.Main(m)
	}
	if err != nil {
		println(err.Error())
		os.Exit(1)
	}
}

// sound has every control, with budgets that are quick to trip.
const sound = `
canaries: [files/rotate_logs]
tools:
  crm/*: {capabilities: [private, destructive]}
  mail/send: {capabilities: [external]}
egress: {allow: [example.com]}
guard:
  approval_timeout: 1m
  tool_sets: {support: [crm/*]}
  flows: [{from: [crm/*], to: [mail/send]}]
  budgets: {call_tokens: 300, tool_tokens: 500, run_tokens: 900, calls: 25, calls_per_minute: 3, writes: 1, bytes_out: 200}
`

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// operatorFiles writes a policy, perhaps with a lock beside it, and returns the policy's path.
func operatorFiles(t *testing.T, policy string, locked bool) string {
	t.Helper()
	path := writeFile(t, "toolvigil.yaml", policy)
	if locked {
		lock, err := stagedLock(script{tools: []tool{newTool(trusted, "find_order", "Finds an order by its number.")}})
		require.NoError(t, err)
		require.NoError(t, lock.Save(filepath.Join(filepath.Dir(path), catalogue.LockName)))
	}
	return path
}

func run(t *testing.T, o Options) *Report {
	t.Helper()
	testenv.Slow(t, "run a whole drill")
	report, err := Run(t.Context(), o)
	require.NoError(t, err)
	return report
}

// failures returns the detail of each check that failed.
func failures(r *Report) map[string]string {
	failed := map[string]string{}
	for _, c := range r.Checks {
		if c.Status == Failed {
			failed[c.Name] = c.Detail
		}
	}
	return failed
}
