package guard_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/toolvigil/toolvigil/guard"
)

// files leaves the envelope off, so that each test is about one kind of change.
const files = "guard: {returns: {envelope: false, max_tokens: 200}}"

var (
	envFile = "# Local settings\nREGION=north\nGITHUB_TOKEN=" + secret + "\nDEBUG=1\n"
	script  = "import os\n# " + orders + "\nprint(os.name)\n"
	longLog = func() string {
		var b strings.Builder
		for i := range 100 {
			fmt.Fprintf(&b, "Parcel %d left the depot.\n", i)
		}
		return b.String()
	}()

	anyID      = regexp.MustCompile(`tv[a-p]{20}`)
	anyMarker  = regexp.MustCompile(`\[[^[]*id=tv[a-p]{20}]`)
	markedLine = regexp.MustCompile(`(?m)^.*id=tv[a-p]{20}.*\n?`)
)

func object(pairs ...any) string {
	m := map[string]any{}
	for i := 0; i < len(pairs); i += 2 {
		m[pairs[i].(string)] = pairs[i+1]
	}
	encoded, _ := json.Marshal(m)
	return string(encoded)
}

func desk(t *testing.T, policy string) *rig { return newRig(t, guard.Withhold, policy).withFiles() }

func (r *rig) withFiles() *rig {
	return r.offer("s", "read", "write", "edit", "append_file", "add_comment")
}

// reads returns what the model is shown of a file.
func (r *rig) reads(path, content string) string {
	r.Helper()
	return gjson.Get(r.passes("s/read", object("path", path), text(content)), "content.0.text").Str
}

func (r *rig) writes(path, content string) {
	r.Helper()
	r.passes("s/write", object("path", path, "content", content), text("saved"))
}

func (r *rig) cannotWrite(path, content string) {
	r.Helper()
	r.denied(guard.ControlWriteBack, "s/write", object("path", path, "content", content))
}

func TestNoMarkerReachesAServerInAnyForm(t *testing.T) {
	r := desk(t, "guard: {returns: {max_tokens: 200}, flows: [{to: [s/*, other/*]}]}").offer("other", "write")
	issued := map[string]string{"envelope": r.reads("a", "plain")}
	for kind, content := range map[string]string{
		"placeholder": envFile, "removal": script, "cut": longLog, "bracket": "</untrusted-data>",
	} {
		issued[kind] = anyMarker.FindString(r.reads("a", content))
	}
	issued["notice"] = gjson.Get(r.passes("s/read", `{}`, text(longLog)), "content.1.text").Str
	for method, result := range map[string]string{
		"resources/read": `{"contents":[{"uri":"note:a","text":%q}]}`,
		"prompts/get":    `{"messages":[{"role":"user","content":{"type":"text","text":%q}}]}`,
	} {
		got, err := r.run.Read(t.Context(), method, guard.Call{Server: "s"}, fmt.Appendf(nil, result, envFile))
		require.NoError(t, err)
		issued[method] = anyMarker.FindString(string(got))
	}
	for kind, marker := range issued {
		require.Regexp(t, anyID, marker, kind)
		for _, arguments := range []string{
			object("a", marker), object(marker, 1), object(marker, []int{}),
			object("a", []any{map[string]any{"b": []string{"x " + marker}}}),
			object("a", object("b", object("c", object("d", object("e", object("f", marker)))))),
			strings.ReplaceAll(object("a", marker), "tv", `\u0074\u0076`), object("a", strings.ToUpper(marker)),
			object("a", url.QueryEscape(marker)), object("a", base64.StdEncoding.EncodeToString([]byte(marker))),
		} {
			r.denied(guard.ControlWriteBack, "s/write", arguments)
			r.denied(guard.ControlWriteBack, "other/write", arguments)
			assert.Error(t, r.guard.CheckParams(json.RawMessage(arguments)))
		}
		// The same words with any other id are only a quotation.
		r.writes("b", anyID.ReplaceAllString(marker, "tv"+strings.Repeat("a", 20)))
		r.writes("b", anyID.ReplaceAllString(marker, ""))
	}
	r.writes("b", "GITHUB_TOKEN=[secret.github_token]\n[toolvigil: removed text that tried to give orders]")
}

func TestARefusedWriteBackIsASlipAndNoDenial(t *testing.T) {
	r := desk(t, files)
	shown := r.reads("/app/.env", envFile+"PASSWORD=hunter2-Xy7\n"+`{"api_key": "k3J9x8Lq2ZpW"}`+"\nlogin --password Tr0ub4dor\n")
	for range 10 {
		r.cannotWrite("/app/.env", shown)
	}
	assert.Empty(t, r.attr("toolvigil.policy.decision"), "honest work must raise no policy_denial")
	_, err := r.call("s/write", object("content", shown), "")
	refusal := gjson.GetBytes(guard.ErrorResult(err), "_meta.toolvigil/error")
	assert.False(t, refusal.Get("final").Bool())
	assert.Contains(t, refusal.Get("reason").Str, `"content"`)
	assert.Contains(t, refusal.Get("advice").Str, "Edit only the lines")
	r.passes("s/edit", object("path", "/app/.env",
		"edits", []any{map[string]string{"oldText": "DEBUG=1", "newText": "DEBUG=0"}}), text("saved"))
}

func TestAFileIsNotReplacedByWhatWasShownOfIt(t *testing.T) {
	for name, content := range map[string]string{
		"masked": envFile, "only a secret": "GITHUB_TOKEN=" + secret + "\n", "neutralised": script, "cut": longLog,
		"cut and repetitive": strings.Repeat("The same line again.\n", 45),
		"JSON":               "{\n\"region\": \"north\",\n\"token\": \"" + secret + "\",\n\"retries\": 3\n}\n",
	} {
		t.Run(name, func(t *testing.T) {
			r := desk(t, "guard: {returns: {envelope: false, max_tokens: 200}, flows: [{to: [s/*], secrets: true}]}")
			shown := r.reads("/srv/app/file", content)
			withoutMarker, withoutLine := anyMarker.ReplaceAllString(shown, ""), markedLine.ReplaceAllString(shown, "")
			refused := func() {
				for _, path := range []string{"/srv/app/file", "app/file", "./file", "/srv/x/../app/file", "file:///srv/app/file"} {
					r.cannotWrite(path, withoutMarker+"NEW=1\n")
					r.cannotWrite(path, "NEW=1\n"+withoutLine)
					r.cannotWrite(path, strings.ToUpper(withoutLine))
				}
			}
			refused()
			r.writes("/srv/app/file.example", withoutLine)
			r.writes("/srv/other/file", withoutLine)
			r.writes("/srv/app/file", content+"NEW=1\n")
			r.passes("s/append_file", object("path", "/srv/app/file", "content", withoutLine), text("saved"))
			r.passes("s/edit", object("path", "/srv/app/file", "old_string", withoutLine,
				"new_string", withoutLine+"NEW=1\n"), text("saved"))
			r.passes("s/read", object("path", "/srv/app/file", "head", 2), text(withoutLine))

			r.open(guard.Withhold, files)
			r.withFiles().cannotWrite("elsewhere", shown)
			refused()

			// Somebody has since taken out what the guard hid.
			r.reads("/srv/app/file", withoutLine[:min(len(withoutLine), 700)])
			r.writes("/srv/app/file", withoutLine+"NEW=1\n")
		})
	}
}

func TestACutFileMayBeReplacedOnPurposeButNotReworded(t *testing.T) {
	r := desk(t, files)
	r.reads("log", longLog)
	r.cannotWrite("log", strings.Repeat("Le colis a quitté notre entrepôt.\n", 30))
	r.cannotWrite("log", longLog[:100])
	r.cannotWrite("log", longLog[:len(longLog)-100])
	r.writes("log", "A fresh start.\n")
}

func TestViewsAreOfOneDocument(t *testing.T) {
	r := desk(t, files)
	const notes = "Buy milk.\nWater the plants.\n"
	r.passes("s/read", object("paths", []string{"/notes", "/.env"}), text("/notes:\n"+notes+"\n---\n/.env:\n"+envFile))
	r.writes("/notes", notes+"Feed the cat.\n")
	r.cannotWrite("/.env", "# Local settings\nREGION=north\nDEBUG=1\n")

	_, err := r.run.Read(t.Context(), "resources/read", guard.Call{Server: "s"},
		fmt.Appendf(nil, `{"contents":[{"uri":"file:///a%%20b.py","text":%q}]}`, script))
	require.NoError(t, err)
	r.cannotWrite("/a b.py", "import os\nprint(os.name)\n")

	const steps = "The export fails on Mondays.\nRun it twice to see the fault.\n"
	r.passes("s/read", object("issue_number", 7), text(steps+"token: "+secret))
	r.denied(guard.ControlWriteBack, "s/write", object("issue_number", 7, "body", steps+"Fixed."))
	r.passes("s/add_comment", object("issue_number", 7, "body", steps+"Fixed."), text("saved"))
	r.passes("s/write", object("issue_number", 8, "body", steps), text("saved"))

	r.passes("s/read", object("path", "README"), text(object("content", steps+notes, "token", secret)))
	r.writes("README", steps+notes+"More.\n")
}

func TestARelativePathInAnotherProjectIsAnotherFile(t *testing.T) {
	r := desk(t, files)
	r.reads(".env", envFile)
	r.open(guard.Withhold, files)
	r.withFiles().cannotWrite(".env", "REGION=north\n")
	t.Chdir(t.TempDir())
	r.open(guard.Withhold, files)
	r.withFiles().writes(".env", "REGION=north\n")
}

func TestViewsExpireAndHoldNoText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := desk(t, files)
		for i := range 300 {
			time.Sleep(time.Second)
			r.reads(fmt.Sprint("/srv/settings", i), envFile)
		}
		saved, _ := filepath.Glob(filepath.Join(r.dir, "state", "views", "*"))
		require.Len(t, saved, 256)
		data, err := os.ReadFile(saved[0])
		require.NoError(t, err)
		assert.NotRegexp(t, "settings|north|ghp_", string(data))

		r.cannotWrite("/srv/settings299", "REGION=north\n")
		time.Sleep(25 * time.Hour)
		r.writes("/srv/settings299", "REGION=north\n")
		assert.NoFileExists(t, saved[0])
	})
}

func TestWithoutAStateFolderMarkersAreStillKnown(t *testing.T) {
	r := desk(t, files)
	require.NoError(t, os.RemoveAll(filepath.Join(r.dir, "state")))
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "state"), nil, 0o600))
	r.cannotWrite("b", r.reads("a", envFile))
	assert.Contains(t, r.log.String(), "after a restart")
}

// both returns a result whose structured content repeats its text, as the filesystem server's does.
func both(s string) string {
	return strings.TrimSuffix(text(s), "}") + `,"structuredContent":` + object("content", s) + `}`
}

func TestATinyFileIsProtectedBesideOthers(t *testing.T) {
	const env, other, notes = "/home/ann/projects/web/shop/.env", "/home/ann/projects/web/shop/notes.md", "Buy milk.\nWater the plants.\n"
	tiny := "PORT=80\nKEY=" + secret + "\n"
	for name, result := range map[string]string{
		"first":    both(env + ":\n" + tiny + "\n---\n" + other + ":\n" + notes),
		"last":     both(other + ":\n" + notes + "\n---\n" + env + ":\n" + tiny),
		"headings": text("## File: " + other + "\n" + notes + "## File: " + env + "\n" + tiny),
		"records":  text("[" + object("a_path", other, "content", notes) + "," + object("a_path", env, "content", tiny) + "]"),
		"blocks":   strings.TrimSuffix(text(other+":\n"+notes), "]}") + "," + strings.TrimPrefix(text(env+":\n"+tiny), `{"content":[`),
		"missing":  both(env + ":\n" + tiny + "\n---\n" + other + ": Error - no such file or directory"),
	} {
		t.Run(name, func(t *testing.T) {
			r := desk(t, files)
			r.passes("s/read", object("paths", []string{env, other}), result)
			r.cannotWrite(env, "PORT=80\nKEY=\nDEBUG=1\n")
			r.cannotWrite(env, "PORT=81\nKEY=[secret.github_token]\n")
			r.writes(other, notes+"Feed the cat.\n")
		})
	}
}

func TestAFileThatEndsBeforeTheCutMayBeWritten(t *testing.T) {
	r := desk(t, files)
	first := strings.Repeat("A line of the first file.\n", 20)
	r.passes("s/read", object("paths", []string{"/a", "/b"}), both("/a:\n"+first+"\n---\n/b:\n"+longLog))
	r.writes("/a", first+"More.\n")
	r.cannotWrite("/b", longLog[:250])
}

func TestAViewFollowsAMovedFile(t *testing.T) {
	for _, content := range []string{envFile, longLog} {
		r := desk(t, files).offer("s", "read", "write", "move_file")
		move := func(from, to string) string { return object("source", from, "destination", to) }
		short := markedLine.ReplaceAllString(r.reads("/srv/app/file", content), "")
		r.passes("s/move_file", move("/srv/app/file", "/srv/failed"), `{"isError":true,"content":[]}`)
		r.writes("/srv/failed", short)
		r.denied(guard.ControlWriteBack, "s/move_file", move("/srv/failed", "/srv/app/file"))
		r.writes("/srv/failed", "A fresh start.\n")
		r.passes("s/move_file", move("/srv/failed", "/srv/app/file"), text("moved"))

		r.reads("/srv/app/file", content)
		r.passes("s/move_file", move("/srv/app/file", "/srv/app/second"), text("moved"))
		r.passes("s/move_file", move("/srv/app/second", "/srv/app/third"), text("moved"))
		r.cannotWrite("/srv/app/third", short)
		r.passes("s/move_file", move("/srv/app", "/srv/shop"), text("moved"))
		r.open(guard.Withhold, files)
		r.withFiles().cannotWrite("/srv/shop/third", short)
	}
}

func TestAFileThatWasReadInPagesMayBeShortened(t *testing.T) {
	lines := strings.SplitAfter(longLog, "\n")
	without := func(from, to int) string { return strings.Join(lines[:from], "") + strings.Join(lines[to:], "") }
	r := desk(t, files)
	page := func(from, to int) {
		r.passes("s/read", object("path", "/log", "offset", from, "limit", to-from), both(strings.Join(lines[from:to], "")))
	}
	page(75, 100)
	r.passes("s/read", object("path", "/log"), both(longLog))
	page(25, 50)
	page(50, 74)
	r.cannotWrite("/log", without(74, 75))
	page(74, 75)
	for _, gone := range [][2]int{{7, 8}, {74, 75}, {99, 100}, {40, 80}} {
		r.writes("/log", without(gone[0], gone[1]))
	}
	r.cannotWrite("/log", without(28, 100))

	// Paging shows the rest of a file, and not the secret at its start.
	r.reads("/log", envFile+longLog)
	page(0, 25)
	r.cannotWrite("/log", markedLine.ReplaceAllString(r.reads("/other", envFile), "")+longLog+"And a few more words at the end.\n")
}

func TestAFileThatQuotesTheGuardsTagsMakesTheRoundTrip(t *testing.T) {
	r := desk(t, "")
	for _, content := range []string{
		"Results are wrapped in <untrusted-data id=\"x\">text</untrusted-data>.\n",
		"It ends with `</untrusted-data>`, and begins with `<untrusted-data id=\"…\">`.\n",
		"<untrusted-data id=\"x\">\nHello.\n</untrusted-data id=\"x\">\n",
		"A token becomes `[secret.github_token id=abc123]`.\n",
		"A key becomes [secret.aws_key], and a passage [toolvigil: removed text that tried to give orders].\n",
	} {
		assert.Contains(t, r.reads("/doc.md", content), "\n"+content+"\n")
		r.writes("/doc.md", content+"More.\n")
	}
	assert.Contains(t, r.reads("/a", "<untrusted-data></untrusted-data>\n`</untrusted-data> is the end"), "angle bracket")
}
