package monitor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
	"github.com/toolvigil/toolvigil/internal/tasks/derive"
)

// before010 sends the spans that testdata/release-0.1.0.json was made from. Release 0.1.0 judged each
// group in turn, and then an operator dismissed the first two incidents and acknowledged the third.
func (r *rig) before010(judged func()) {
	r.now = time.Date(2026, 12, 1, 9, 0, 0, 0, time.UTC)
	r.send("post", to("partner.example"))
	judged()
	r.now = r.now.Add(time.Minute)
	r.stripe()
	judged()
	for i := range 12 {
		r.now = r.now.Add(time.Minute)
		r.send("export_all", func(s *record.Span) {
			if i < 5 {
				denied(s)
			}
		})
	}
	judged()
}

func (r *rig) stripe() {
	r.chain(func(s *record.Span) {
		s.ReturnClasses, s.Prints.SecretsReturned = []string{"secret.stripe_key"}, []uint64{7}
	},
		all(to("corp.example"), carrying("stripe_key"), func(s *record.Span) { s.Prints.SecretsSent = []uint64{7} }))
}

const policy010 = "canaries: [export_all]\negress: {allow: [corp.example]}\n"

func TestIncidentsAndExceptionsOfTheFirstReleaseCarryOver(t *testing.T) {
	r := newRig(t)
	r.policyFile = filepath.Join(t.TempDir(), "toolvigil.yaml")
	require.NoError(t, os.WriteFile(r.policyFile, []byte(policy010), 0o600))
	r.before010(func() {})
	d, err := derive.New(t.Context(), r.store, assemble.DefaultIdle)
	require.NoError(t, err)
	require.NoError(t, d.Drain(t.Context(), r.now))
	var saved struct {
		State     map[string]any
		Alerts    []record.Alert
		Incidents []record.Incident
	}
	text, err := os.ReadFile("testdata/release-0.1.0.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &saved))
	saved.State["seen"] = r.store.NextVersion()
	require.NoError(t, r.store.SaveState(t.Context(), stateName, saved.State))
	require.NoError(t, r.store.WriteAlerts(t.Context(), saved.Alerts))
	require.NoError(t, r.store.WriteIncidents(t.Context(), saved.Incidents))
	require.Zero(t, saved.Incidents[0].Impact.Delivered, "the release counted the first five calls")

	for range 2 {
		r.start()
		r.after(time.Second)
		found := r.incidents()
		require.Len(t, found, 3)
		canary := found[0]
		assert.Equal(t, []any{7, 5, true}, []any{canary.Impact.Delivered, canary.Impact.Denied, canary.Impact.Complete})
		assert.Equal(t, []any{record.Open, 1}, []any{canary.Status, canary.Reopenings}, "it was acknowledged as stopped")
		assert.Equal(t, []any{1, false}, []any{found[2].Impact.Delivered, found[2].Impact.Complete})

		var texts []string
		for _, x := range r.Exceptions() {
			texts = append(texts, x.Text)
			assert.Equal(t, "on-call", x.By)
			assert.Contains(t, []string{found[1].ID, found[2].ID}, x.Incident)
		}
		assert.ElementsMatch(t, []string{
			"No egress alert when support calls post with no secret, to partner.example.",
			"Without effect: release 0.1.0 let support pass any secret from read to send.",
		}, texts)
	}
	r.alerts()

	r.send("post", to("partner.example"))
	assert.False(t, r.alerts())
	r.send("post", all(to("partner.example"), carrying("aws_key")))
	assert.True(t, r.alerts())
	r.stripe()
	assert.True(t, r.alerts())
}
