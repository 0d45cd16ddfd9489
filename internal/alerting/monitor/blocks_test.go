package monitor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func ordinary(*record.Span) {}

func TestABlockSurvivesARestartAndACallThatGetsThroughPages(t *testing.T) {
	r := newRig(t)
	r.start()
	block, err := r.Block(t.Context(), record.Block{Target: record.Target{Tool: "lookup"}, Reason: "rug pull", By: "on-call"})
	require.NoError(t, err, "even before the first round")
	again, err := r.Block(t.Context(), record.Block{Target: block.Target, Reason: "the same page", By: "somebody else"})
	require.NoError(t, err)
	assert.Equal(t, block, again)

	r.start()
	assert.Equal(t, []record.Block{block}, r.Blocks())
	r.after(blocking.Grace)
	r.send("lookup", ordinary) // It started within the grace.
	r.after(time.Minute)
	r.send("other", ordinary)
	r.after(0)
	assert.Empty(t, r.Firing())

	r.send("lookup", ordinary)
	r.after(0)
	require.Len(t, r.Firing(), 1)
	alert := r.Firing()[0]
	assert.Equal(t, "block_bypass", alert.Detector)
	assert.Equal(t, record.Critical, alert.Severity)

	_, err = r.Unblock(t.Context(), "", record.Target{Tool: "other"}, record.Action{By: "on-call"})
	require.ErrorIs(t, err, ErrNotFound)
	_, err = r.Unblock(t.Context(), "", block.Target, record.Action{By: "on-call"})
	require.NoError(t, err)
	r.start()
	assert.Empty(t, r.Blocks())
	inc, err := r.Incident(t.Context(), alert.Incident)
	require.NoError(t, err)
	assert.Equal(t, []record.Action{{Kind: record.ActUnblock, At: r.now, By: "on-call", Note: "tool lookup"}}, inc.Actions)
	assert.Equal(t, "toolvigil block --tool 'lookup' --reason 'incident "+inc.ID+"' --yes", inc.Containment)
}

func TestAutomaticBlocksAreOffByDefaultShortNarrowAndCapped(t *testing.T) {
	r := newRig(t)
	poisoned := func(tool string) {
		r.send(tool, func(s *record.Span) { s.Digest, s.PinnedDigest = "new "+tool, "approved" })
		r.after(time.Second)
	}
	r.policyFile = filepath.Join(t.TempDir(), "toolvigil.yaml")
	const pages = "detectors: {definition_drift: {severity: critical}}\n"
	require.NoError(t, os.WriteFile(r.policyFile, []byte(pages), 0o600))
	r.start()
	poisoned("before")
	require.Len(t, r.Firing(), 1)
	assert.Empty(t, r.Blocks())

	require.NoError(t, os.WriteFile(r.policyFile, []byte(pages+"containment: {detectors: [definition_drift], for: 10m, max_per_day: 2}"),
		0o600))
	r.start()
	for i := range 4 {
		poisoned(fmt.Sprint("tool", i))
	}
	require.Len(t, r.Blocks(), 2)
	assert.Equal(t, record.Target{Tool: "tool0", Agent: "support"}, r.Blocks()[1].Target)
	assert.True(t, r.Blocks()[1].Automatic)

	r.start()
	r.after(10 * time.Minute)
	poisoned("tool0")
	poisoned("tool9")
	assert.Empty(t, r.Blocks(), "they have expired, and the cap outlasts them and the restart")
}
