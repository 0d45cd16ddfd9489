package console

import (
	"time"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// reviewSpan is how long a definition stays in the queue after it was last seen.
const reviewSpan = 30 * 24 * time.Hour

// A reviewed definition has the command that approves it, if one can.
type reviewed struct {
	apiclient.DefinitionVersion
	Command string
}

func review(v *pageRequest) error {
	found := callAPI(v, apiclient.Definitions, apiclient.DefinitionsRequest{
		Unapproved: true, Range: apiclient.Range{From: v.now.Add(-reviewSpan)},
		Page: apiclient.Page{Limit: versionsPerPage, Cursor: v.param("cursor")}})
	if found.Err != nil {
		return found.Err
	}
	var queue []reviewed
	for _, d := range found.Is.Definitions {
		entry := reviewed{DefinitionVersion: d}
		// A framework reshapes the definitions that it reports, so their digests cannot be pinned.
		if d.Source == record.SourceList && d.Server != "" && catalogue.IsTool(d.Name) {
			entry.Command = blocking.PinCommand(d.Tool, d.Digest, catalogue.WithheldDir+"/"+catalogue.WithheldFile(d.Server))
		}
		queue = append(queue, entry)
	}
	return v.render("review", "Review queue", map[string]any{"Queue": queue, "Next": found.Is.Next})
}
