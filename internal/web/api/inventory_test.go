package api

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/app/replay"
	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestTheCatalogueShowsARugPull(t *testing.T) {
	ctx, s := t.Context(), storetest.New(t)
	policy := filepath.Join(t.TempDir(), "toolvigil.yaml")
	require.NoError(t, os.WriteFile(policy, []byte(simulate.Policy), 0o600))
	pipeline, err := replay.New(ctx, s, replay.Options{Policy: policy})
	require.NoError(t, err)
	story := simulate.StoryEnding(chartStart)
	for traces := range (simulate.Fleet{Story: story}).Traces(chartStart.Add(-time.Hour), chartStart) {
		require.NoError(t, pipeline.Traces(ctx, traces))
	}
	require.NoError(t, pipeline.Flush(ctx))
	require.NoError(t, pipeline.Close())
	m, _, err := monitor.Replay(ctx, s, monitor.Options{Policy: policy})
	require.NoError(t, err)
	client := apiclient.Local(New(Options{Store: s, Monitor: m}))
	suspect := record.Tool{Server: simulate.SuspectServer, Name: simulate.Suspect}
	selection := apiclient.Selection{Tools: []string{suspect.String()}}

	history, err := apiclient.Definitions.Call(ctx, client, apiclient.DefinitionsRequest{Selection: selection})
	require.NoError(t, err)
	require.Len(t, history.Definitions, 2)
	changed, first := history.Definitions[0], history.Definitions[1]
	assert.Equal(t, first.Digest, changed.Previous)
	assert.Empty(t, first.Differences)
	assert.NotEmpty(t, changed.Differences)
	assert.Contains(t, changed.Text, simulate.Suspect)
	assert.WithinDuration(t, story.At(simulate.RugPull), changed.FirstSeen, 5*time.Minute)

	// The version before the period is still the one to compare with.
	changes, err := apiclient.Definitions.Call(ctx, client,
		apiclient.DefinitionsRequest{Changed: true, Range: apiclient.Range{From: story.At(simulate.RugPull)}})
	require.NoError(t, err)
	assert.Equal(t, []apiclient.DefinitionVersion{changed}, changes.Definitions)

	all, err := apiclient.Tools.Call(ctx, client, apiclient.ToolsRequest{})
	require.NoError(t, err)
	byName := map[string]apiclient.ToolEntry{}
	for _, tool := range all.Tools {
		byName[tool.Name] = tool
	}
	assert.Len(t, byName, len(all.Tools), "a tool's calls and its definitions are one entry")
	assert.EqualValues(t, 2, byName[simulate.Suspect].Versions)
	assert.Equal(t, changed.Rules, byName[simulate.Suspect].Rules)
	assert.Positive(t, *byName[simulate.Suspect].HitRate)
	assert.EqualValues(t, 1, byName[simulate.CanaryTool].CanaryCalls)

	early, err := apiclient.Tools.Call(ctx, client, apiclient.ToolsRequest{
		Range:     apiclient.Range{To: story.At(simulate.RugPull).Add(-time.Minute)},
		Selection: apiclient.Selection{Tools: []string{simulate.CanaryTool}}})
	require.NoError(t, err)
	require.Len(t, early.Tools, 1, "a tool that is offered and never called is listed")
	assert.Zero(t, early.Tools[0].Invocations)
}
