package console_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestWithNoDataItSaysHowToConnect(t *testing.T) {
	s := newSite(t, "canaries: [decoy]", time.Now())
	handler := s.handler()
	name, text, _ := inspect(t, "/", fetch(handler, "/", nil))
	assert.Equal(t, "welcome", name)
	assert.Contains(t, text, "OTEL_EXPORTER_OTLP_ENDPOINT")
	for path, want := range map[string]string{"/incidents": "There has been no incident.", "/tools": "No tool matches",
		"/manual/connecting": "Frameworks"} {
		assert.Contains(t, fetch(handler, path, nil).Body.String(), want)
	}
}

func TestAStormOfWarningsDoesNotHideAPage(t *testing.T) {
	now := time.Now()
	s := newSite(t, "canaries: [decoy]", now)
	all := []record.Incident{{ID: "old", Title: "The old critical one", Severity: record.Critical, Status: record.Open,
		OpenedAt: now.Add(-time.Hour)}}
	for i := range 60 {
		all = append(all, record.Incident{ID: fmt.Sprint("w", i), Title: "A warning", Severity: record.Warning, Status: record.Open,
			OpenedAt: now})
	}
	require.NoError(t, s.Store.WriteIncidents(t.Context(), all))
	handler := s.handler()
	shows := func(path string) string { return fetch(handler, path, nil).Body.String() }

	assert.Regexp(t, `(?s)More incidents.*The old critical one.*A warning`, shows("/"))
	assert.NotContains(t, shows("/incidents"), "The old critical one")
	assert.Contains(t, shows("/incidents?active=true"), `href="./incidents?active=true&amp;cursor=50"`)
	assert.Contains(t, shows("/incidents?cursor=50"), "The old critical one")
	assert.NotContains(t, shows("/incidents?severity=critical"), "A warning")

	t.Run("nor does a section that fails", func(t *testing.T) {
		require.NoError(t, s.Store.Conn().Exec(t.Context(), "DROP VIEW definitions"))
		response := fetch(handler, "/", nil)
		assert.Equal(t, http.StatusOK, response.Code)
		assert.Regexp(t, `(?s)The old critical one.*This could not be loaded`, response.Body.String())
	})
}
