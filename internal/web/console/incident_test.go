package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/query/export"
	"github.com/toolvigil/toolvigil/internal/web/console"
)

func TestAnIncidentClaimsNoMoreThanIsKnown(t *testing.T) {
	now := time.Now()
	s := newSite(t, "", now)
	names := func(prefix string, listed, count int) record.Names {
		n := record.Names{Count: count}
		for i := range listed {
			n.Names = append(n.Names, fmt.Sprint(prefix, i))
		}
		return n
	}
	allClear := []string{"it was stopped", "lead good", "No secret seen", "No harmful call seen"}
	for id, c := range map[string]struct {
		impact               record.Impact
		page, never, exports []string
	}{
		"stopped": {impact: record.Impact{Denied: 5, Complete: true}, page: []string{"No, it was stopped", "No secret seen"}},
		"sampled": {
			impact: record.Impact{Denied: 5, Destinations: []string{"old.example"}}, never: allClear,
			page:    []string{"at least 5 calls denied", "other destinations: old.example", "Not every call was counted"},
			exports: []string{"Other destinations: old", "not every call was counted"},
		},
		"uninspected": {
			impact: record.Impact{Denied: 1, Failed: 2, Uninspected: 2, Complete: true}, never: allClear,
			page: []string{"the arguments of 2 calls were not seen"}, exports: []string{"the arguments of 2 of the calls"},
		},
		"mixed": {
			impact: record.Impact{
				Delivered: 90, Denied: 2, Failed: 1, Bypassed: 4, Secrets: []string{record.SecretClass + "aws"}, Complete: true,
				DeliveredTo: names("got", 5, 90), DeniedTo: names("kept", 2, 2), FailedTo: names("lost", 1, 1), Users: names("user", 2, 7),
			},
			never: allClear,
			page: []string{
				"Yes, 90 callsto got0, got1 and 88 moregot2, got3, got4, and 85 not listed", "4 calls got past a block",
				"2 calls denied by a guard, bound for kept0, kept1", "may have read the arguments, bound for lost0",
				"7 users: user0, user1 and 5 more", "aws",
			},
			exports: []string{"got4 and 85 more", "Denied to: kept0, kept1", "Failed to: lost0", "Past a block: 4"},
		},
	} {
		t.Run(id, func(t *testing.T) {
			inc := record.Incident{ID: id, Title: "A title", Status: record.Open, Onset: now, OpenedAt: now, Impact: c.impact}
			// The server works an impact out from calls, so these are put in its place in the one answer.
			answers, pages := http.NewServeMux(), http.NewServeMux()
			answers.Handle("/", s.handler())
			answers.HandleFunc(apiclient.Incident.Path, func(w http.ResponseWriter, _ *http.Request) {
				assert.NoError(t, json.NewEncoder(w).Encode(apiclient.IncidentResponse{Incident: inc}))
			})
			for _, route := range console.Routes(console.Options{API: answers, Now: s.Monitor.Now}) {
				pages.Handle(route.Pattern, route.Handler)
			}
			response := fetch(pages, "/incidents/"+id, nil)
			_, text, _ := inspect(t, "/incidents/"+id, response)
			text = strings.Join(strings.Fields(text), " ")
			for _, want := range c.page {
				assert.Contains(t, text, want)
			}
			for _, claim := range c.never {
				assert.NotContains(t, response.Body.String(), claim)
			}
			exported, err := export.Render("markdown", apiclient.TimelineResponse{Incident: &inc})
			require.NoError(t, err)
			for _, want := range c.exports {
				assert.Contains(t, strings.NewReplacer("*", "", "`", "").Replace(string(exported)), want)
			}
		})
	}
}
