package console

import (
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func tools(v *pageRequest) error {
	span, err := v.period()
	if err != nil {
		return err
	}
	request := apiclient.ToolsRequest{Range: span, Page: apiclient.Page{Cursor: v.param("cursor")}}
	if agent := v.param("agent"); agent != "" {
		request.Agents = []string{agent}
	}
	found := callAPI(v, apiclient.Tools, request)
	if found.Err != nil {
		return found.Err
	}
	if part := strings.ToLower(strings.TrimSpace(v.param("name"))); part != "" {
		found.Is.Tools = slices.DeleteFunc(found.Is.Tools, func(t apiclient.ToolEntry) bool {
			return !strings.Contains(strings.ToLower(t.String()), part)
		})
	}
	slices.SortStableFunc(found.Is.Tools, func(a, b apiclient.ToolEntry) int { return warningSigns(b) - warningSigns(a) })
	return v.render("tools", "Tools", found.Is)
}

// warningSigns counts the reasons to look at a tool first.
func warningSigns(t apiclient.ToolEntry) (n int) {
	for _, reason := range []bool{len(t.Rules) > 0, t.Pin == record.Drifted, t.CanaryCalls > 0, t.Hits.N > 0} {
		if reason {
			n++
		}
	}
	return n
}
