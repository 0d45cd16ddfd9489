package e2e

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// alertLines reads what demo --format json has printed, keeping each alert's first line.
func alertLines(t require.TestingT, demo *harness.Process) (alerts []record.Alert) {
	for line := range strings.Lines(demo.Stdout()) {
		var a record.Alert
		if !strings.HasSuffix(line, "\n") {
			break
		}
		require.NoError(t, json.Unmarshal([]byte(line), &a), line)
		if !slices.ContainsFunc(alerts, func(known record.Alert) bool { return known.ID == a.ID }) {
			alerts = append(alerts, a)
		}
	}
	return alerts
}

func TestDemoAlertsLiveAndEndsCleanly(t *testing.T) {
	t.Parallel()
	// Ctrl-C signals the whole process group.
	var cmd *exec.Cmd
	demo := harness.StartWith(t, func(c *exec.Cmd) { cmd, c.SysProcAttr = c, &syscall.SysProcAttr{Setpgid: true} }, "demo")
	demo.Await("the first alert", func() bool { return strings.Contains(demo.Stdout(), "definition_drift") })
	assert.Contains(t, demo.Stderr(), "simulated")
	assert.Contains(t, demo.Stderr(), simulate.RugPull.String())

	console := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(demo.Stderr())
	require.NotEmpty(t, console)
	incidents := harness.Get[struct{ Incidents []record.Incident }](t, console+"/api/v1/incidents").Incidents
	require.Len(t, incidents, 1)
	demo.Await("the incident", func() bool { return strings.Contains(demo.Stdout(), incidents[0].ID) })
	require.NotEmpty(t, harness.ProcessesUsing(t, demo.TempDir), "the engine shows while it runs")

	require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
	assert.Zero(t, demo.Wait().Code)
	assertLeftNothing(t, demo)
}

func TestDemoCanSkipToTheEndOnAChosenAddress(t *testing.T) {
	t.Parallel()
	address := harness.FreeAddr(t)
	demo := harness.Start(t, "demo", "--finished", "--format", "json", "--listen", address)
	demo.Await("the closing words", func() bool { return strings.Contains(demo.Stderr(), "The attack is over") })
	harness.Eventually(t, func(c *assert.CollectT) { assertOneStory(c, alertLines(c, demo)) })
	assert.Contains(t, demo.Stderr(), "$ toolvigil block --tool '"+simulate.Suspect+"'")
	assert.Contains(t, demo.Stderr(), "Console  http://"+address)
	assert.NotContains(t, demo.Stderr(), ":4380", "no link or command may lead to a real server")
	assert.NotEmpty(t, harness.Get[struct{ Incidents []record.Incident }](t, "http://"+address+"/api/v1/incidents").Incidents)
	assert.Contains(t, demo.Stderr(), "guards enforcing it: 1. Agents with no guard: 0.", "only the victim's guard has the suspect")
	assert.Zero(t, demo.Stop().Code)
	assertLeftNothing(t, demo)
}

func TestDemoRefusesAnAddressThatItCannotUse(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for address, why := range map[string]string{taken.Addr().String(): "in use", "0.0.0.0:0": "loopback", "localhost": "missing port"} {
		demo := harness.Start(t, "demo", "--listen", address)
		result := demo.Wait()
		assert.Equal(t, 2, result.Code)
		assert.Contains(t, result.Stderr, why)
		assert.Contains(t, result.Stderr, "--listen")
		assertLeftNothing(t, demo)
	}
}

func TestDemoLeavesNothingWheneverItIsStopped(t *testing.T) {
	t.Parallel()
	hasFolder := func(p *harness.Process) bool {
		entries, _ := os.ReadDir(p.TempDir)
		return len(entries) > 0
	}
	hasEngine := func(p *harness.Process) bool { return len(harness.ProcessesUsing(t, p.TempDir)) > 0 }
	isLoading := func(p *harness.Process) bool { return strings.Contains(p.Stderr(), "history") }
	for name, c := range map[string]struct {
		moment  func(*harness.Process) bool
		signals []os.Signal
	}{
		"Ctrl-C at once":                    {hasFolder, []os.Signal{syscall.SIGINT}},
		"SIGTERM as the engine starts":      {hasEngine, []os.Signal{syscall.SIGTERM}},
		"hang-up while history loads":       {isLoading, []os.Signal{syscall.SIGHUP}},
		"Ctrl-C again and again, impatient": {isLoading, slices.Repeat([]os.Signal{syscall.SIGINT}, 5)},
	} {
		t.Run(name, func(t *testing.T) {
			demo := harness.Start(t, "demo")
			demo.Await("the moment", func() bool { return c.moment(demo) })
			for i, signal := range c.signals {
				if i > 0 {
					demo.Await("it to start stopping", func() bool { return strings.Contains(demo.Stderr(), "Stopping") })
				}
				demo.Signal(signal)
			}
			assert.Zero(t, demo.Wait().Code)
			assertLeftNothing(t, demo)
		})
	}

	t.Run("nobody reads its output", func(t *testing.T) {
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		defer writer.Close()
		demo := harness.StartWith(t, func(cmd *exec.Cmd) { cmd.Stdout, cmd.Stderr = writer, writer }, "demo")
		demo.Await("the engine", func() bool { return hasEngine(demo) })
		require.NoError(t, reader.Close())
		assert.Zero(t, demo.Wait().Code)
		assertLeftNothing(t, demo)
	})
}
