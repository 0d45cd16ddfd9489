package export_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"html"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	renderer "github.com/yuin/goldmark/renderer/html"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/query/export"
)

var fragments = []string{
	"[click](https://evil.example/x)", "![](//evil.example/x.png)", "<img src=x onerror=alert(1)>", "<https://evil.example>",
	"www.evil.example",
	"x@evil.example", "@channel", "#12", "|", `\|`, `\`, "`", "``", "```", "\n", "\r\n# heading", "\n| a | b |", "**", "_", "__", "a_b",
	"é_", "~~", "&amp;", "&#60;",
	"[^1]", "[x]: /y", "<!--", "$x$", "=1+1", "+1", "-1", ";=1", `"`, ",", "\t", "＝1", "\x1b]8;;https://evil.example\a", "\u202e", "\u200b",
	"\x9b", "\xff", " ", "word", ".",
}

// hostile yields each fragment, and seeded mixtures of them.
func hostile() []string {
	all, r := append([]string{}, fragments...), rand.New(rand.NewPCG(1, 2))
	for range 150 {
		var b strings.Builder
		for range 2 + r.IntN(5) {
			b.WriteString(fragments[r.IntN(len(fragments))])
		}
		all = append(all, b.String())
	}
	return all
}

// renderAll renders one answer of each kind, with text in every place that telemetry can fill.
func renderAll(t *testing.T, format, text string) (files []string) {
	t.Helper()
	keep := func(file []byte, err error) {
		require.NoError(t, err)
		files = append(files, string(file))
	}
	at, texts := time.Date(2026, 9, 22, 12, 0, 0, 0, time.UTC), []string{text}
	agent, tool := record.Agent{Name: text, Environment: text}, record.Tool{Server: text, Name: text}
	keep(export.Render(format, apiclient.TimelineResponse{
		Title: "T " + text, Notes: texts, Incident: &record.Incident{Suspect: tool, Agents: []record.Agent{agent}, Team: text},
		Events: []apiclient.Event{
			{At: at, Kind: apiclient.EventHit, Summary: text, Agent: agent, Tool: tool, Task: text,
				Call: &apiclient.Call{Excerpt: text, Arguments: text, Destinations: texts}},
			{At: at, Kind: "a_later_kind",
				Definition: &apiclient.DefinitionChange{Digest: text, Changes: []apiclient.Difference{{Summary: text, Detail: texts}}}},
		},
	}))
	keep(export.Render(format, apiclient.BlastRadiusResponse{
		Title: "T " + text, Agents: []apiclient.ExposedAgent{{Agent: agent}}, Users: []apiclient.ExposedUser{{User: text}},
		Tasks: []apiclient.ExposedTask{{Task: text, Agent: agent, User: text}},
	}))
	keep(export.Render(format, apiclient.WhatLeftResponse{
		Title: "T " + text, Unobserved: []apiclient.Unobserved{{Agent: agent, Tool: tool}},
		Flows: []apiclient.Flow{{Agent: agent, Tool: tool, Destinations: texts, Classes: texts, Sources: []record.Tool{tool}, Task: text}},
	}))
	keep(export.Render(format, apiclient.LookupResponse{Matches: []apiclient.Match{{At: at, Agent: agent, Tool: tool, Task: text,
		User: text}}}))
	return files
}

var tag = regexp.MustCompile(`<[^>]*>`)

// toHTML renders as a forge does, but lets raw HTML through. It drops the code spans' tags.
func toHTML(t *testing.T, markdown string) string {
	t.Helper()
	var b bytes.Buffer
	forge := goldmark.New(goldmark.WithExtensions(extension.GFM, extension.Footnote), goldmark.WithRendererOptions(renderer.WithUnsafe()))
	require.NoError(t, forge.Convert([]byte(markdown), &b))
	return strings.NewReplacer("<code>", "", "</code>", "").Replace(b.String())
}

func TestMarkdownKeepsItsShapeAndItsWords(t *testing.T) {
	plain := renderAll(t, "markdown", "plain")
	for _, text := range hostile() {
		if strings.TrimSpace(text) == "" {
			text += "x"
		}
		for i, file := range renderAll(t, "markdown", text) {
			page := toHTML(t, file)
			require.Equal(t, tag.FindAllString(toHTML(t, plain[i]), -1), tag.FindAllString(page, -1), "%q:\n%s", text, file)
			require.Equal(t, strings.Count(plain[i], "|"), strings.Count(file, "|"), "%q", text)
			require.Contains(t, html.UnescapeString(page), strings.TrimSpace(safetext.Visible(text)))
		}
	}
}

func TestMarkdownLinksOnlyToATraceViewer(t *testing.T) {
	for url, links := range map[string]int{"https://traces.example/a b)[x](y": 1, "javascript:alert(1)": 0, "": 0} {
		file, err := export.Render("markdown", apiclient.TimelineResponse{Events: []apiclient.Event{{Span: &apiclient.SpanLink{URL: url}}}})
		require.NoError(t, err)
		assert.Equal(t, links, strings.Count(toHTML(t, string(file)), "<a "), url)
	}
}

func TestCSVHasNoFormulas(t *testing.T) {
	plain := renderAll(t, "csv", "plain")
	for _, text := range hostile() {
		for i, file := range renderAll(t, "csv", text) {
			require.Equal(t, strings.Count(plain[i], "\n"), strings.Count(file, "\n"), "%q", text)
			rows, err := csv.NewReader(strings.NewReader(file)).ReadAll()
			require.NoError(t, err, "every row is as wide as the header")
			for _, row := range rows {
				for part := range strings.SplitSeq(strings.Join(row, ";"), ";") {
					require.NotEqual(t, 0, strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@＝\t\r"), "%q in %q", part, text)
				}
			}
		}
	}
}

func TestNoFormatCanDriveATerminal(t *testing.T) {
	for _, format := range export.Formats {
		plain := renderAll(t, format.Name, "plain")
		for _, text := range fragments {
			for i, file := range renderAll(t, format.Name, text) {
				require.Equal(t, strings.Count(plain[i], "\n"), strings.Count(file, "\n"), "%s: %q", format.Name, text)
				oneLine := strings.ReplaceAll(file, "\n", "")
				require.Equal(t, safetext.Visible(oneLine), oneLine, "%s: %q", format.Name, text)
			}
		}
	}
}

func TestCollectJoinsPagesAndSaysWhenItStops(t *testing.T) {
	const rows = apiclient.MaxLimit + 10
	client := apiclient.Local(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, _ := strconv.Atoi(r.FormValue("cursor"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		var page apiclient.BlastRadiusResponse
		for i := from; i < min(from+limit, rows); i++ {
			page.Tasks = append(page.Tasks, apiclient.ExposedTask{Task: strconv.Itoa(i)})
		}
		if from+limit < rows {
			page.Next = strconv.Itoa(from + limit)
		}
		assert.NoError(t, json.NewEncoder(w).Encode(page))
	}))
	for limit, want := range map[int]int{export.MaxRows: rows, rows - 1: rows - 1} {
		var request apiclient.BlastRadiusRequest
		all, err := export.Collect(t.Context(), client, apiclient.BlastRadius, &request, &request.Page, limit)
		require.NoError(t, err)
		require.Len(t, all.Tasks, want)
		assert.Equal(t, strconv.Itoa(want-1), all.Tasks[want-1].Task)
		file, err := export.Render("csv", all)
		require.NoError(t, err)
		assert.Equal(t, want < rows, bytes.Contains(file, []byte("There are more rows")))
	}
}
