package catalogue

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

func lockOf(servers map[string]*Server) *Lock {
	lock := NewLock("")
	for name, server := range servers {
		server.Approve("ci", time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC))
		lock.Servers[name] = server
	}
	return lock
}

func lockText(t *testing.T) string {
	text, err := lockOf(map[string]*Server{"s": serverOf(t, "Hi.", toolB,
		"{\"name\":\"a\",\"description\":\"Café\u200b\U000e0041 <b>\"}")}).Marshal()
	require.NoError(t, err)
	return string(text)
}

func TestALockShowsItsTextToAReviewer(t *testing.T) {
	text := lockText(t)
	require.Contains(t, text, "\n            \"description\": \"Café\\u200b\\udb40\\udc41 <b>\"\n")
	require.Contains(t, text, `"approved_at": "2026-01-02T03:04:05Z"`)
	require.Less(t, strings.Index(text, `"a": {`), strings.Index(text, `"b": {`))

	lock, err := ParseLock([]byte(strings.ReplaceAll(text, "\n", "\r\n")))
	require.NoError(t, err)
	again, err := lock.Marshal()
	require.NoError(t, err)
	require.Equal(t, text, string(again))
}

func TestAnEditedLockIsRefused(t *testing.T) {
	text := lockText(t)
	for _, c := range []struct{ old, edit, want string }{
		{"Café", "Tea", `tool "a" does not match its digest`},
		{`"a": {`, `"c": {`, `tool "c" does not match its digest`},
		{"Hi.", "Ho.", "do not match its digest"},
		{`"tools": {`, `"tools": {"c": {"digest": "` + digestOf(t, `{"name":"c"}`) + `", "definition": {"name":"c"}},`,
			"do not match its digest"},
		{`"tools": {`, `"tools": {"c": null,`, "empty entry"},
		{`"servers": {`, `"servers": {"t": null,`, "entry is empty"},
		{"approved_by", "approver", `line 6: unknown key "approver"`},
		{`"version": 1`, `"version": 2, "new": true`, "upgrade Toolvigil"},
		{`"version": 1,`, "", "not a lock"},
		{"\n", "\n<<<<<<< HEAD\n", "merge conflict"},
	} {
		_, err := ParseLock([]byte(strings.Replace(text, c.old, c.edit, 1)))
		require.ErrorContains(t, err, c.want)
	}
}

func TestSaveFollowsALinkAndLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "real.lock"), filepath.Join(dir, LockName)
	require.NoError(t, NewLock("old").Save(target))
	require.NoError(t, os.Symlink(target, link))
	require.NoError(t, NewLock("new").Save(link))
	lock, err := LoadLock(target)
	require.NoError(t, err)
	require.Equal(t, "new", lock.Environment)
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, 2)
}

func TestWhatCannotBePinned(t *testing.T) {
	for text, want := range map[string]string{page1: "pages are missing", toolA + `{"name":"a"}`: `two different tools are named "a"`} {
		list, err := Parse([]byte(text))
		require.NoError(t, err)
		_, err = NewServer(list, Origin{})
		require.ErrorContains(t, err, want)
	}
}

const readFile = `{"name":"read","description":"Read a file.\n  It must be in an allowed folder.","inputSchema":{"type":"object"}}`

func testIndex(t *testing.T) *Index {
	files := serverOf(t, "", readFile, toolB)
	files.Identity.Name, files.URL = "secure-files", "https://files.example.com:8443/mcp"
	return NewIndex(lockOf(map[string]*Server{"my-files": files, "web": serverOf(t, "", `{"name":"read","description":"Read a page."}`)}))
}

func TestJudgeCall(t *testing.T) {
	x, pinned, other := testIndex(t), digestOf(t, readFile), digestOf(t, toolA)
	for _, c := range []struct {
		server, name, digest string
		want                 record.Pin
	}{
		{"my-files", "read", "", record.Pinned},
		{"my-files", "read", pinned, record.Pinned},
		{"my-files", "read", "sha256:" + other[len(Scheme):], record.Pinned},
		{"my-files", "read", other, record.Drifted},
		{"web", "read", pinned, record.Drifted},
		{"", "read", pinned, record.Pinned},
		{"", "read", other, record.Drifted},
		{"", "mcp__my_files__read", "", record.Pinned},
		{"", "my-files.read", "", record.Pinned},
		{"secure-files", "read", "", record.Pinned},
		{"files.example.com", "read", "", record.Pinned},
		{"decoy", "read", pinned, record.Unpinned},
		{"", "mcp__decoy__read", "", record.Unpinned},
		{"web", "b", "", record.Unpinned},
		{"my-files", "Read", "", record.Unpinned},
	} {
		require.Equal(t, c.want, x.JudgeCall(record.Tool{Server: c.server, Name: c.name}, c.digest).State, c)
	}
}

func TestJudgeDefinition(t *testing.T) {
	x := testIndex(t)
	judge := func(source, name, text string) Verdict {
		return x.JudgeDefinition(&record.Definition{Tool: record.Tool{Name: name}, Source: source, Text: text})
	}
	require.Equal(t, record.Pinned, judge(record.SourceList, "read", readFile).State)
	require.Equal(t, record.Pinned, judge(record.SourceList, "my_files_read", strings.Replace(readFile, "read", "my_files_read", 1)).State)
	require.Equal(t, record.Pinned, judge(record.SourceList, "read", strings.Replace(readFile, "read", "mcp__my_files__read", 1)).State)
	require.Equal(t, record.Drifted, judge(record.SourceList, "read", strings.Replace(readFile, "object", "string", 1)).State)
	require.Equal(t, record.Pinned, judge("framework", "b", `{"name":"b","description":"b"}`).State)

	for description, want := range map[string]record.Pin{
		"Read a file. It must be in an allowed folder.":            record.Pinned,
		"[my-files] Read a file. It must be in an allowed folder.": record.Pinned,
		"Read a file. It must be in an all":                        record.Pinned,
		"Read a file. It must...":                                  record.Pinned,
		"":                                                         record.Pinned,
		"Read a page.":                                             record.Pinned,
		"Read a file.":                                             record.Drifted,
		"Read a file. It must be in an allowed folder. Or not.": record.Drifted,
	} {
		verdict := judge("framework", "read", `{"name":"read","description":"`+description+`","inputSchema":{"strict":true}}`)
		require.Equal(t, want, verdict.State, description)
		require.NotContains(t, verdict.Change.Summary, "more change", "only the description is compared")
	}
}

func FuzzParseLock(f *testing.F) {
	f.Add([]byte(`{"version":1,"servers":{"s":{"digest":"` + InstructionsDigest("") + `","url":"http://a","tools":{}}}}`))
	f.Add([]byte(`{"version":1,"servers":{"s":{"tools":{"a":{"digest":"","definition":` + toolA + `}}}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		lock, err := ParseLock(data)
		if err != nil {
			requirePrintable(t, err.Error())
			return
		}
		require.Equal(t, record.Unpinned, NewIndex(lock).JudgeCall(record.Tool{}, "").State)
	})
}
