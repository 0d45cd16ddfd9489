package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestAFalseAlarmIsConfirmedOnlyAtATerminal(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t)
	raise := func(agent string) (id string) {
		server.Send(canaryCall(agent, "decoy-of-"+agent).seq())
		harness.Eventually(t, func(c *assert.CollectT) {
			for _, in := range server.Incidents(c) {
				if in.Status == record.Open {
					id = in.ID
				}
			}
			assert.NotEmpty(c, id)
		})
		return id
	}
	atTerminal := func(answer string, args ...string) harness.Result {
		keyboard, terminal, err := pty.Open()
		require.NoError(t, err)
		defer keyboard.Close()
		defer terminal.Close()
		_, err = keyboard.WriteString(answer)
		require.NoError(t, err)
		return harness.StartWith(t, func(cmd *exec.Cmd) { cmd.Stdin = terminal }, args...).Wait()
	}
	command := func(id string) []string { return []string{"incidents", "false-alarm", id, "--api", server.URL()} }

	id := raise("first")
	declined := atTerminal("n\n", command(id)...)
	assert.Equal(t, 2, declined.Code)
	assert.Contains(t, declined.Stderr, "decoy-of-first")
	assert.Equal(t, record.Open, server.Incidents(t)[0].Status)

	for name, run := range map[string]func() harness.Result{
		"confirmed": func() harness.Result { return atTerminal("y\n", command(id)...) },
		"yes":       func() harness.Result { return atTerminal("", append(command(id), "--yes")...) },
		"script":    func() harness.Result { return harness.Run(t, command(id)...) },
	} {
		if id == "" {
			id = raise(name)
		}
		result := run()
		require.Zero(t, result.Code, result.Stderr)
		assert.Contains(t, result.Stdout, string(record.FalseAlarm))
		assert.Equal(t, name == "confirmed", strings.Contains(result.Stderr, "[y/N]"), name)
		id = ""
	}
}
