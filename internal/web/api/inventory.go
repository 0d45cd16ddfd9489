package api

import (
	"cmp"
	"context"
	"time"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

func (s *server) tools(ctx context.Context, r apiclient.ToolsRequest) (response apiclient.ToolsResponse, err error) {
	q := store.InventoryQuery{Selection: store.Selection(r.Selection)}
	if q.From, q.To, err = s.wholeMinutes(r.Range); err != nil {
		return response, err
	}
	uses, next, err := paged(r.Page, func(offset, limit int) ([]store.ToolUse, error) {
		q.Offset, q.Limit = offset, limit
		return s.Store.Inventory(ctx, q)
	})
	response = apiclient.ToolsResponse{Tools: make([]apiclient.ToolEntry, len(uses)), Next: next}
	for i, use := range uses {
		response.Tools[i] = toolEntry(use)
	}
	return response, err
}

func toolEntry(use store.ToolUse) apiclient.ToolEntry {
	entry := apiclient.ToolEntry{
		Tool: use.Tool, Agents: use.Agents, Tasks: use.Tasks, Invocations: use.Invocations, CanaryCalls: use.Canaries, Denials: use.Denials,
		Pin: record.Pin(use.Pin), Rules: use.Rules, FirstSeen: use.FirstSeen.UTC(), LastSeen: use.LastSeen.UTC(), Versions: use.Versions,
	}
	if use.Judged > 0 {
		entry.Errors = record.Known(int64(use.Errors))
	}
	if use.Scanned > 0 {
		entry.Hits, entry.HitRate = record.Known(int64(use.Hits)), new(float64(use.Hits)/float64(use.Scanned))
	}
	if use.Sized > 0 {
		entry.MeanReturnBytes, entry.MaxReturnBytes = record.Known(int64(use.ReturnBytes/use.Sized)), record.Known(use.MaxReturnBytes)
	}
	return entry
}

// definitionsPerPage bounds a page, since each version is scanned and compared.
const definitionsPerPage = 100

func (s *server) definitions(ctx context.Context, r apiclient.DefinitionsRequest) (response apiclient.DefinitionsResponse, err error) {
	if err := checkRange(r.Range); err != nil {
		return response, err
	}
	q := store.InventoryQuery{Selection: store.Selection(r.Selection), From: r.From.Truncate(time.Minute), To: r.To}
	if q.To.IsZero() {
		q.To = store.Always.To
	}
	r.Limit = min(cmp.Or(r.Limit, definitionsPerPage), definitionsPerPage)
	versions, next, err := paged(r.Page, func(offset, limit int) ([]store.DefinitionVersion, error) {
		q.Offset, q.Limit = offset, limit
		if r.Unapproved {
			return s.Store.UnapprovedDefinitions(ctx, q)
		}
		return s.Store.DefinitionVersions(ctx, q, r.Changed)
	})
	if err != nil {
		return response, err
	}
	var digests []string
	for _, v := range versions {
		digests = append(digests, v.Digest, v.Previous)
	}
	texts, err := s.Store.DefinitionTexts(ctx, digests)
	if err != nil {
		return response, err
	}
	response = apiclient.DefinitionsResponse{Definitions: make([]apiclient.DefinitionVersion, len(versions)), Next: next}
	for i, v := range versions {
		if err := ctx.Err(); err != nil {
			return response, err
		}
		response.Definitions[i] = apiclient.DefinitionVersion{
			Tool: v.Tool, Source: v.Source, Digest: v.Digest, Agents: v.Agents, FirstSeen: v.FirstSeen.UTC(), LastSeen: v.LastSeen.UTC(),
			Pin: record.Pin(v.Pin), Rules: v.Rules, Text: texts[v.Digest], Previous: v.Previous, Differences: []apiclient.Difference{},
		}
		if v.Previous == "" {
			continue
		}
		for _, d := range catalogue.Diff([]byte(texts[v.Previous]), []byte(texts[v.Digest])) {
			response.Definitions[i].Differences = append(response.Definitions[i].Differences, apiclient.Difference{
				Severity: d.Severity, Kind: string(d.Kind), Path: d.Path, Summary: d.Summary, Detail: d.Detail,
			})
		}
	}
	return response, nil
}
