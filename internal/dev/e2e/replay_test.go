package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/schemas"
)

// recordedAt is a time long enough ago that only event time can make sense of it.
var recordedAt = time.Date(2025, 3, 4, 2, 0, 0, 0, time.UTC)

func TestReplayNamesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	sound := string(marshalled(t, jsonType, canaryCall("support", "decoy").Traces)) + "\n"
	for path, place := range map[string]string{
		harness.File(t, "cut.jsonl", sound+sound+sound[:len(sound)/2]+"\n"+sound): "cut.jsonl:3",
		harness.File(t, "prose.jsonl", sound+"Exporter started\n"):                "prose.jsonl:2",
		filepath.Join(t.TempDir(), "absent.jsonl"):                                "absent.jsonl",
	} {
		replay := harness.Start(t, "replay", "--format", "json", harness.File(t, "sound.jsonl", sound), path)
		result := replay.Wait()
		assert.Equal(t, 2, result.Code, place)
		assert.Empty(t, result.Stdout, place)
		lines := strings.Split(strings.TrimSpace(result.Stderr), "\n")
		assert.Contains(t, lines[len(lines)-1], place)
		assertLeftNothing(t, replay)
	}
}

func TestReplayFailsOnTheSeverityAsked(t *testing.T) {
	t.Parallel()
	b := newBatch("support")
	b.addCall("decoy").Attributes().PutBool(schemas.AttrToolCanary, true)
	path, _ := recording(t, b.seq())
	mild := harness.File(t, "toolvigil.yaml", "detectors: {canary: {severity: warning}}\n")
	for _, c := range []struct {
		flags []string
		want  int
	}{
		{nil, 0},
		{[]string{"--fail-on", "warning"}, 1},
		{[]string{"--fail-on", "warning", "--policy", mild}, 1},
		{[]string{"--fail-on", "critical", "--policy", mild}, 0},
	} {
		result := harness.Run(t, append([]string{"replay", path}, c.flags...)...)
		assert.Equal(t, c.want, result.Code, c.flags)
		assert.Contains(t, result.Stdout, "decoy", c.flags)
	}
	assertRefused(t, harness.Run(t, "replay", path, "--fail-on", "severe"), "severe", "critical")
}

func TestASteadyFleetRaisesNothingInReplay(t *testing.T) {
	t.Parallel()
	traces := simulate.Fleet{Seed: 11}.Traces(recordedAt, recordedAt.Add(28*time.Hour))
	path, _ := recording(t, traces)
	report := replayJSON(t, path)
	assert.Equal(t, workIn(traces), workOf(report.Summary))
	assert.Empty(t, report.Alerts)
}

// assertLeftNothing checks that a command that has ended left no folder and no engine.
func assertLeftNothing(t testing.TB, p *harness.Process) {
	t.Helper()
	left, err := os.ReadDir(p.TempDir)
	require.NoError(t, err)
	assert.Empty(t, left)
	assert.Empty(t, harness.ProcessesUsing(t, p.TempDir))
}
